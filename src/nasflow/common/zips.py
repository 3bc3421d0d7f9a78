"""Packing files into one object for the store, as an uncompressed zip archive."""

import io
import os
import stat
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from nasflow.errors import DamagedError

EXECUTABLE = 0o111
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


class Link(NamedTuple):
    """A symbolic link to a relative path within the archive."""

    target: str


def zipped(files: Mapping[str, Path | Link | bytes]) -> bytes:
    """Return an archive that holds each file, link or string of bytes under its name."""
    write_zip(buffer := io.BytesIO(), files)
    return buffer.getvalue()


def write_zip(target: Path | io.BytesIO, files: Mapping[str, Path | Link | bytes]) -> None:
    with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
        for name, source in files.items():
            if isinstance(source, Link):
                (entry := zipfile.ZipInfo(name)).external_attr = stat.S_IFLNK << 16
                archive.writestr(entry, source.target)
            elif isinstance(source, bytes):
                archive.writestr(name, source)
            else:
                archive.write(source, name)


def is_intact(content: bytes) -> bool:
    """Check whether an archive can be read, and every file in it matches its checksum."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return archive.testzip() is None
    except DAMAGE:
        return False


def unzip(content: Path | bytes | None, folder: Path, address: str) -> list[str]:
    """Write an archive's files below the folder, and return their names. `address` names the archive in an error."""
    try:
        with zipfile.ZipFile(content if isinstance(content, Path) else io.BytesIO(content or b"")) as archive:
            # `extract` keeps every path within the folder, and writes a link as a file that holds its target.
            modes = {Path(archive.extract(entry, folder)): entry.external_attr >> 16 for entry in archive.infolist()}
        for path, mode in modes.items():
            if stat.S_ISLNK(mode):
                target = path.read_text(encoding="utf-8")
                path.unlink()
                path.symlink_to(target)
            else:
                path.chmod(path.stat().st_mode | (mode & EXECUTABLE))
        if not all(Path(os.path.realpath(path)).is_relative_to(folder.resolve()) for path in modes):
            raise ValueError("a link leads out of the folder")
        return [path.relative_to(folder).as_posix() for path in modes]
    except DAMAGE as error:
        raise DamagedError(f"{address} is missing or damaged") from error
