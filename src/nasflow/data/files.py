"""Finding and reading the files of a data set, compressed or not."""

import codecs
import gzip
import lzma
import re
import zlib
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from nasflow.data.images import Split
from nasflow.errors import InputError

MAX_FILE_BYTES = 4 * 2**30
CHUNK_BYTES = 2**24
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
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
    """Return the split that any word of the name stands for, as in `seg_train` or `val2017`, or None."""
    return next(filter(None, map(split_named, re.findall("[a-z]+", name.lower()))), None)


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


def read_start(path: Path, size: int) -> bytearray:
    """Return at most the first `size` bytes of the file, decompressed if necessary."""
    content = bytearray()
    try:
        with _open(path) as file:
            while len(content) < size and (chunk := file.read(min(CHUNK_BYTES, size - len(content)))):
                content += chunk
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"cannot read {path}: {error}; get a fresh copy of it") from error
    return content


def read_whole(path: Path) -> bytearray:
    """Return the file's content, decompressed if necessary. Refuse a file over the size limit."""
    check_size(path, path.stat().st_size)
    content = read_start(path, MAX_FILE_BYTES + 1)
    check_size(path, len(content))
    return content


def decode(content: bytes, path: Path) -> str:
    """Decode text as UTF-8, as UTF-16 or UTF-32 if it has a byte-order mark, or else as Windows-1252."""
    marked_encoding = next((name for mark, name in BYTE_ORDER_MARKS.items() if content.startswith(mark)), None)
    try:
        text = content.decode(marked_encoding or "utf-8-sig")
    except UnicodeDecodeError as error:
        # Windows-1252 is seldom valid UTF-8 by chance, so text that mostly decodes is taken for damaged UTF-8.
        lenient = content.decode(errors="replace")
        undecodable = lenient.count("\N{REPLACEMENT CHARACTER}")
        non_ascii = len(lenient) - len(lenient.encode("ascii", "ignore"))
        if marked_encoding or 2 * undecodable <= non_ascii:
            raise InputError(f"{path} is damaged at byte {error.start:,}, or not text; save it as UTF-8") from None
        text = content.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not plain text; unpack it, or save it as UTF-8")
    return text


def check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path} holds more than the limit of {MAX_FILE_BYTES / 2**30:g} GiB for one file")


def _open(path: Path) -> IO[Any] | gzip.GzipFile:
    # Browsers often unpack a download and keep its .gz name, so a suffix counts only if the content agrees.
    with path.open("rb") as file:
        magic = file.read(6)
    if path.suffix.lower() == ".gz" and magic.startswith(b"\x1f\x8b"):
        return gzip.open(path)
    if path.suffix.lower() == ".xz" and magic == b"\xfd7zXZ\x00":
        return lzma.open(path)
    return path.open("rb")
