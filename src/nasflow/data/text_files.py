"""Plain text: one file, or a folder with train, valid and test files."""

import codecs
import re
from pathlib import Path

from nasflow.data.files import matching, read_start
from nasflow.data.text import Corpus, Unit
from nasflow.errors import InputError

MAX_TEXT_BYTES = 2**30
SPLITS = {"train": "train|training", "validation": "valid|val|validation|dev", "test": "test|testing"}
# Mikolov's files by character have a space between symbols and _ for a space.
SPACED = re.compile(r"ptb\.char\.", re.IGNORECASE)
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def holds(folder: Path) -> bool:
    return bool(_files(folder, "train"))


def read(folder: Path, unit: Unit) -> Corpus:
    paths = {split: _only_file(folder, split, unit) for split in SPLITS}
    return Corpus(**{split: read_lines(path) for split, path in paths.items() if path})


def read_lines(path: Path) -> list[str]:
    too_large = path.stat().st_size > MAX_TEXT_BYTES
    if too_large or len(content := read_start(path, MAX_TEXT_BYTES + 1)) > MAX_TEXT_BYTES:
        raise InputError(f"{path} holds more than the limit of {MAX_TEXT_BYTES / 2**30:g} GiB of text")
    text = decode(bytes(content), path).rstrip("\x1a")
    lines = re.split(r"\r\n|\r|\n", text.lstrip("\r\n").rstrip())
    if not text.strip():
        raise InputError(f"{path} has no text")
    if SPACED.match(path.name):
        return ["".join(line.split()).replace("_", " ") for line in lines]
    return [line.strip() for line in lines] if path.name.lower().startswith("ptb.") else lines


def decode(content: bytes, path: Path) -> str:
    """UTF-8, UTF-16 or UTF-32 with a byte-order mark, or else what Windows saves in Western Europe."""
    marked = next((name for mark, name in MARKS.items() if content.startswith(mark)), None)
    try:
        text = content.decode(marked or "utf-8-sig")
    except UnicodeDecodeError as error:
        if marked or re.search(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}", content):
            raise InputError(f"{path} is damaged at byte {error.start:,}, or not text; save it as UTF-8") from None
        text = content.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not plain text; give a UTF-8 file, or a folder of CIFAR, IDX or text files")
    return text


def _files(folder: Path, split: str) -> list[Path]:
    return matching(folder, rf"(.*[-_. ])?({SPLITS[split]})\.(txt|text|tokens|raw)|{SPLITS[split]}", only_readable=True)


def _only_file(folder: Path, split: str, unit: Unit) -> Path | None:
    paths = _files(folder, split)
    spaced = [path for path in paths if SPACED.match(path.name)]
    if spaced and unit == "word" and spaced == paths:
        raise InputError(f"{spaced[0]} is split into characters; set data.unit: character")
    paths = spaced if spaced and unit == "character" else [path for path in paths if path not in spaced]
    if len(paths) > 1:
        raise InputError(f"{folder} has several {split} files ({', '.join(path.name for path in paths[:5])}); keep one")
    return paths[0] if paths else None
