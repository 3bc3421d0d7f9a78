"""Finding and reading the files of a data set, compressed or not."""

import gzip
import io
import logging
import lzma
import re
import zlib
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from nasflow.data.images import Split
from nasflow.errors import InputError

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 4 * 2**30
CHUNK_BYTES = 2**24
SPLIT_NAMES: dict[Split, str] = {
    "train": "train|training",
    "validation": "valid|val|validation|dev",
    "test": "test|testing",
}


def split_named(name: str) -> Split | None:
    """Return the split that a name such as `val` or `test_set` stands for as a whole, or None."""
    word = name.strip().lower()
    return next((split for split, names in SPLIT_NAMES.items() if re.fullmatch(rf"({names})([-_ ]?set)?", word)), None)


@lru_cache(maxsize=4096)
def split_in(name: str) -> Split | None:
    """Return the split that any word of the name stands for, as in `seg_train` or `ValImages`, or None."""
    return next(filter(None, map(split_named, re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))), None)


def matching(folder: Path, pattern: str, only_readable: bool = False) -> list[Path]:
    """Return the folder's files whose names match the pattern, ignoring case.

    A file that is present both plain and compressed counts once. A file that is present only with an unknown extra
    suffix, such as .bz2 or .part, is an error, or is skipped if `only_readable` is set.
    """
    readable: dict[str, Path] = {}
    unreadable: dict[str, Path] = {}
    for path in sorted(folder.iterdir(), key=lambda path: path.name.lower()):
        match = re.fullmatch(rf"(?P<name>{pattern})(?P<suffix>\.\w+)?", path.name.lower())
        if match and not path.name.startswith(".") and not path.is_dir():
            (readable if match["suffix"] in (None, ".gz", ".xz") else unreadable).setdefault(match["name"], path)
    for name, path in unreadable.items():
        if name not in readable and not only_readable:  # skipping the file would silently change the data
            raise InputError(f"cannot read {path}: only .gz and .xz are unpacked; unpack it, or finish its download")
    return list(readable.values())


def read_start(path: Path, size: int) -> bytes:
    """Return at most the first `size` bytes of the file, decompressed if necessary."""
    content = io.BytesIO()
    try:
        with _open(path) as file:
            while chunk := file.read(min(CHUNK_BYTES, size - content.tell())):
                content.write(chunk)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"cannot read {path}: {error}; get a fresh copy of it") from error
    return content.getvalue()


def read_whole(path: Path) -> bytes:
    """Return the file's content, decompressed if necessary. Refuse a file over the size limit."""
    check_size(path, path.stat().st_size)
    content = read_start(path, MAX_FILE_BYTES + 1)
    check_size(path, len(content))
    return content


def decode(content: bytes, path: Path, encoding: str | None = None, warnings: list[str] | None = None) -> str:
    """Decode text in the given encoding, or else as Unicode or as Windows-1252, which gets a warning."""
    from bs4.dammit import UnicodeDammit

    try:
        guess = None if encoding else UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
        text = guess.unicode_markup or "" if guess else content.decode(encoding or "").removeprefix("\ufeff")
    except UnicodeError as error:
        raise InputError(f"{path} is not {encoding} text: {error}; correct data.encoding") from None
    if "\0" in text:
        raise InputError(f"{path} is not plain text; unpack it, or save it as UTF-8")
    if guess and content and not str(guess.original_encoding).startswith("utf"):
        warning = f"{path.name} is not Unicode, so it was read as {guess.original_encoding}; if that is wrong, "
        if warnings is None:
            log.warning("warning: %ssave it as UTF-8", warning)
        else:
            warnings.append(f"{warning}set data.encoding")
    return text


def check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path} holds more than the limit of {MAX_FILE_BYTES / 2**30:g} GiB for one file")


def refuse_pipe(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a pipe or a device, which cannot be read twice; save its contents as a file")


def _open(path: Path) -> IO[Any] | gzip.GzipFile:
    refuse_pipe(path)
    # Browsers often unpack a download and keep its .gz name, so a suffix counts only if the content agrees.
    with path.open("rb") as file:
        magic = file.read(6)
    if path.suffix.lower() == ".gz" and magic.startswith(b"\x1f\x8b"):
        return gzip.open(path)
    if path.suffix.lower() == ".xz" and magic == b"\xfd7zXZ\x00":
        return lzma.open(path)
    return path.open("rb")
