"""Moving an export into the user's folder without replacing anything of theirs.

An export's card records the SHA-256 of each of its files, so a later export can tell which files were edited.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from nasflow.common.files import file_digest
from nasflow.errors import InputError
from nasflow.search.trained.export_digests import card_digest

PARTIAL = ".partial-"


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """Make a temporary folder within `folder`, and delete any that a killed export left there."""
    folder.mkdir(parents=True, exist_ok=True)
    for left in folder.glob(f"{PARTIAL}*"):
        owner = left.name.removeprefix(PARTIAL).partition("-")[0]
        # In a container, the killed export may have had this process's own id.
        if not (owner.isdecimal() and int(owner) in set(psutil.pids()) - {os.getpid()}):
            shutil.rmtree(left, ignore_errors=True)
    with TemporaryDirectory(prefix=f"{PARTIAL}{os.getpid()}-", dir=folder) as name:
        yield Path(name)


def earlier_card(path: Path) -> dict[str, Any]:
    """Return the card of the export that is in a folder, or an empty mapping if there is none."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        card: dict[str, Any] = json.loads(path.read_bytes()) if path.is_file() else {}
        if isinstance(card, dict) and ("genotype" in card and ("provenance" in card or "files" in card)):
            return card
    return {}


def refuse_to_replace(folder: Path, card_name: str, files: Iterable[str], scratch: Path | None = None) -> None:
    """Raise InputError if one of the files, or the card, is in the folder and is not as an export left it.

    Earlier releases recorded no checksums, so their files are replaced only by equal files from `scratch`.
    """
    card = earlier_card(folder / card_name)
    digests = card["sha256"] if isinstance(card.get("sha256"), dict) else None
    for file in dict.fromkeys([*files, card_name]):
        if not os.path.lexists(path := folder / file):
            continue
        if not card or not (path.is_file() or path.is_symlink()) or (digests is not None and file not in digests):
            raise InputError(f"{path} is not from an earlier export; give another folder")
        if digests is not None:
            if digests[file] != (card_digest(card) if file == card_name else _digest(path)):
                raise InputError(f"{path} was changed after it was exported; move it away, or give another folder")
        elif scratch and file != card_name and not _are_equal(path, scratch / file):
            raise InputError(
                f"{path} is from an export by an earlier release, and may have been changed since; "
                "move that export away, or give another folder"
            )


def install(scratch: Path, folder: Path, card_name: str, card: Any, files: Collection[str]) -> None:
    """Add checksums to the card, and move it and the files from `scratch` into the folder.

    If `scratch` lacks one of the files, an earlier export's is deleted, so that it cannot pass for this export's.
    """
    refuse_to_replace(folder, card_name, files, scratch)
    written = [file for file in files if file != card_name and os.path.lexists(scratch / file)]
    card["sha256"] = {file: _digest(scratch / file) for file in written}
    card["sha256"][card_name] = card_digest(card)
    (scratch / card_name).write_text(json.dumps(card, indent=1), encoding="utf-8")
    # In this order, every file in the folder matches the card beside it, wherever a kill falls.
    for file in files:
        (folder / file).unlink(missing_ok=True)
    for file in [card_name, *written]:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (scratch / file).replace(folder / file)


def _digest(path: Path) -> str:
    """Return the SHA-256 of a file, or of the path that a link holds."""
    return hashlib.sha256(os.fsencode(path.readlink())).hexdigest() if path.is_symlink() else file_digest(path)


def _are_equal(path: Path, other: Path) -> bool:
    return other.is_file() and _digest(path) == _digest(other)
