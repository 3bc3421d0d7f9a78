"""Reading plain text from one file, or from a folder with train, valid and test files."""

import re
from pathlib import Path

from nasflow.data.files import SPLIT_NAMES, decode, matching, read_start
from nasflow.data.images import Split
from nasflow.data.text import Corpus, Unit
from nasflow.errors import InputError

MAX_TEXT_BYTES = 2**30
# The Penn Treebank's character-level files put a space between characters, and write a real space as _.
PTB_CHARACTER_FILE = re.compile(r"ptb\.char\.", re.IGNORECASE)


def holds(folder: Path) -> bool:
    """Return whether the folder holds a file of training text."""
    return bool(_files(folder, "train"))


def read(folder: Path, unit: Unit) -> Corpus:
    """Read a corpus from the folder's train file, and from its valid and test files if it has them."""
    paths = {split: _only_file(folder, split, unit) for split in SPLIT_NAMES}
    return Corpus(**{split: read_lines(path) for split, path in paths.items() if path})


def read_lines(path: Path) -> list[str]:
    """Read a text file as lines, undoing the extra spacing of Penn Treebank files."""
    too_large = path.stat().st_size > MAX_TEXT_BYTES
    if too_large or len(content := read_start(path, MAX_TEXT_BYTES + 1)) > MAX_TEXT_BYTES:
        raise InputError(f"{path} holds more than the limit of {MAX_TEXT_BYTES / 2**30:g} GiB of text")
    text = decode(bytes(content), path).rstrip("\x1a")  # DOS's end-of-file mark
    lines = re.split(r"\r\n|\r|\n", text.lstrip("\r\n").rstrip())
    if not text.strip():
        raise InputError(f"{path} has no text")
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
