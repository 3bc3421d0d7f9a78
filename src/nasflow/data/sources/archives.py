"""Unpacking zip and tar archives, within limits and never outside the given folder."""

import lzma
import os
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from nasflow.errors import InputError
from nasflow.store.folder import NO_SPACE_ERRNOS

NAME = re.compile(r".*\.(zip|tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz))", re.IGNORECASE | re.DOTALL)
# An archive may unpack to this many times its own size, or to ALWAYS_ALLOWED_BYTES if that is more.
MAX_EXPANSION = 100
ALWAYS_ALLOWED_BYTES = 2**28
MAX_MEMBERS = 2_000_000
UTF8_FLAG = 0x800  # the bit of a zip entry's flags that marks its name as UTF-8


class ArchiveMember(NamedTuple):
    """An entry of a zip or tar archive: its name, its unpacked size and a function that opens it."""

    name: str
    size: int
    open: Callable[[], IO[bytes] | None]


def unpack(archive: Path, folder: Path, encoding: str | None) -> set[str]:
    """Unpack the archive's plain files into the folder. Links and devices are left out.

    A name that is not UTF-8 is read in `encoding`. Return the names of the folders and files that are in neither.
    """
    garbled = set[str]()

    def decoded(name: bytes) -> str:
        for each in filter(None, ["utf-8", encoding]):
            with suppress(UnicodeError):
                return name.decode(each)
        garbled.update(part for part in re.split(r"[/\\]", name.decode("cp437")) if not part.isascii())
        return name.decode("cp437")

    try:
        if archive.suffix.lower() == ".zip":
            with archive.open("rb") as file:  # Opening a zip file reads every entry, so the count is checked first.
                end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
            _check_limits(archive, end[zipfile._ECD_ENTRIES_TOTAL] if end else 0, 0)  # type: ignore[attr-defined]
            with zipfile.ZipFile(archive) as opened:
                listed = (
                    ArchiveMember(decoded(_zip_name(entry)), entry.file_size, partial(opened.open, entry))
                    for entry in opened.infolist()
                )
                for member in list(_checked(archive, listed)):  # check every member before writing any
                    _write(member, folder)
        else:
            with tarfile.open(archive, encoding="utf-8") as tar:
                listed = (
                    ArchiveMember(decoded(_tar_name(entry)), entry.size, partial(tar.extractfile, entry))
                    for entry in tar
                )
                for member in _checked(archive, listed):
                    _write(member, folder)
    except (
        zipfile.BadZipFile,
        tarfile.TarError,
        EOFError,
        zlib.error,
        lzma.LZMAError,
        OSError,
        RuntimeError,
        ValueError,
    ) as error:
        if getattr(error, "errno", None) in NO_SPACE_ERRNOS:
            raise
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"cannot unpack {archive}: {reason}; get a fresh copy, or unpack it yourself") from error
    return garbled


def _checked(archive: Path, members: Iterator[ArchiveMember]) -> Iterator[ArchiveMember]:
    """Yield the members that are files. Raise an error at a path outside the folder or once a limit is exceeded."""
    total = 0
    for count, member in enumerate(members, start=1):
        name, total = member.name.replace("\\", "/"), total + member.size
        _check_limits(archive, count, total)
        if ".." in name.split("/") or re.match(r"/|[a-zA-Z]:", name):
            raise InputError(f"{archive} holds {name[:100]!r}, which lies outside its folder; pack it again")
        if not name.endswith("/"):
            yield member._replace(name=name)


def _check_limits(archive: Path, count: int, size: int) -> None:
    if count > MAX_MEMBERS or (size > ALWAYS_ALLOWED_BYTES and size > MAX_EXPANSION * archive.stat().st_size):
        raise InputError(
            f"{archive} unpacks to over the limit of {MAX_EXPANSION} times its size or {MAX_MEMBERS:,} files; "
            "if that is right, unpack it yourself"
        )


def _write(member: ArchiveMember, folder: Path) -> None:
    path, source = folder / member.name, member.open()
    assert source
    path.parent.mkdir(parents=True, exist_ok=True)
    with source, path.open("wb") as file:
        shutil.copyfileobj(source, file)


def _tar_name(entry: tarfile.TarInfo) -> bytes:
    """Return the entry's name. Anything but a plain file gets a trailing slash, so that `_checked` skips it."""
    return entry.name.encode("utf-8", "surrogateescape") + b"/" * (not entry.isfile())


def _zip_name(entry: zipfile.ZipInfo) -> bytes:
    """Return the bytes of the entry's name. macOS and Info-ZIP write UTF-8 without setting the flag that says so."""
    # Python 3.12 takes the name from Info-ZIP's Unicode field, if the entry has one.
    is_unicode = entry.flag_bits & UTF8_FLAG or entry.filename != entry.orig_filename.replace(os.sep, "/")
    return entry.filename.encode("utf-8" if is_unicode else "cp437")
