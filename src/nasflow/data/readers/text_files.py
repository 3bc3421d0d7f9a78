"""Reading plain text from one file, or from a folder with train, valid and test files."""

import re
from collections.abc import Mapping
from pathlib import Path

from nasflow.data.images import Split
from nasflow.data.readers.annotations import start_of
from nasflow.data.readers.sheet import JSON_START
from nasflow.data.sources.files import SPLIT_NAMES, decode, matching, read_start
from nasflow.data.sources.walk import IMAGE_SUFFIX
from nasflow.data.text import Corpus, Unit
from nasflow.errors import InputError

MAX_TEXT_BYTES = 2**30
LISTED_IMAGE = re.compile(rf"\s*(\S+\s+){{0,3}}\S*{IMAGE_SUFFIX}\b", re.IGNORECASE)
# The Penn Treebank's character-level files put a space between characters, and write a real space as _.
PTB_CHARACTER_FILE = re.compile(r"ptb\.char\.", re.IGNORECASE)


def holds(folder: Path) -> bool:
    """Return whether the folder holds a file of training text."""
    return bool(_files(folder, "train"))


def split_files(folder: Path, unit: Unit) -> dict[Split, Path]:
    """Return the folder's train file, and its valid and test files if it has them."""
    return {split: path for split in SPLIT_NAMES if (path := _only_file(folder, split, unit))}


def read(paths: Mapping[Split, Path], encoding: str | None) -> Corpus:
    if is_table(paths["train"]):
        raise InputError(f"{paths['train']} is JSON or a list of images, and not a text; put the images beside it")
    warnings: list[str] = []
    lines = {split: read_lines(path, encoding, warnings) for split, path in paths.items()}
    return Corpus(lines["train"], lines.get("validation"), lines.get("test"), tuple(warnings))


def is_table(path: Path) -> bool:
    """Check whether a file starts as JSON does, or as a list in which most lines name an image."""
    start = start_of(path)
    named = [bool(LISTED_IMAGE.match(line)) for line in start.splitlines() if line.strip()]
    return bool(JSON_START.match(start)) or sum(named) > len(named) / 2


def may_be_list(path: Path) -> bool:
    """Check whether a file's first lines are all short and start with different words, as a list of image ids does."""
    rows = [line.split() for line in read_start(path, 4096).splitlines()[:-1] if line.strip() and line[:1] != b"#"]
    return len(rows) > 2 and all(1 < len(row) <= 5 for row in rows) and len({row[0] for row in rows}) == len(rows)


def read_lines(path: Path, encoding: str | None = None, warnings: list[str] | None = None) -> list[str]:
    """Read a text file as lines, undoing the extra spacing of Penn Treebank files."""
    too_large = path.stat().st_size > MAX_TEXT_BYTES
    if too_large or len(content := read_start(path, MAX_TEXT_BYTES + 1)) > MAX_TEXT_BYTES:
        raise InputError(f"{path} holds more than the limit of {MAX_TEXT_BYTES / 2**30:g} GiB of text")
    text = decode(content, path, encoding, warnings)
    del content
    if not (text := text.rstrip("\x1a").lstrip("\r\n").rstrip()):  # \x1a is DOS's end-of-file mark.
        raise InputError(f"{path} has no text")
    lines = re.split(r"\r\n|\r|\n", text)
    if PTB_CHARACTER_FILE.match(path.name):
        return ["".join(line.split()).replace("_", " ") for line in lines]
    return [line.strip() for line in lines] if path.name.lower().startswith("ptb.") else lines


def _files(folder: Path, split: Split) -> list[Path]:
    return matching(
        folder, rf"(.*[-_. ])?({SPLIT_NAMES[split]})\.(txt|text|tokens|raw)|{SPLIT_NAMES[split]}", only_readable=True
    )


def _only_file(folder: Path, split: Split, unit: Unit) -> Path | None:
    paths = _files(folder, split)
    spaced = [path for path in paths if PTB_CHARACTER_FILE.match(path.name)]
    if spaced and unit == "word" and spaced == paths:
        raise InputError(f"{spaced[0]} is split into characters; set data.unit: character")
    paths = spaced if spaced and unit == "character" else [path for path in paths if path not in spaced]
    if len(paths) > 1:
        raise InputError(f"{folder} has several {split} files ({', '.join(path.name for path in paths[:5])}); keep one")
    return paths[0] if paths else None
