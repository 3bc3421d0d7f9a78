"""Reading an export's files only if they match the SHA-256s that its model.json records.

An export's predict.py holds a copy of this code. Exports of earlier releases record no digests, and are not checked.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nasflow.errors import InputError, UpgradeError
from nasflow.records.cards import CARD_FILE, EXPORT_FORMAT, INT8_FILE, ONNX_FILE


def checked_card(folder: Path) -> dict[str, Any]:
    """Return the contents of an export's model.json, unless a value in it has changed."""
    try:
        card: dict[str, Any] = json.loads((folder / CARD_FILE).read_bytes())
        if card["format"] > EXPORT_FORMAT:
            raise UpgradeError(f"{folder} was exported by a later nasflow; upgrade this one")
        if "sha256" in card and card["sha256"][CARD_FILE] != card_digest(card):
            raise _changed(folder / CARD_FILE)
    except (LookupError, TypeError) as error:
        raise incomplete(folder, f"{CARD_FILE} has a missing or wrong key") from error
    except (OSError, ValueError, RecursionError) as error:
        raise incomplete(folder, error) from error
    return card


def checked_file(folder: Path, name: str, digests: Mapping[str, str] | None) -> bytes:
    """Return the bytes of one of an export's files, unless they have changed. `digests` is the card's `sha256`."""
    try:
        content = (folder / name).read_bytes()
    except OSError as error:
        raise incomplete(folder, error) from error
    # The int8 file is put to use by renaming it.
    names = (ONNX_FILE, INT8_FILE) if name == ONNX_FILE else (name,)
    if digests is not None and hashlib.sha256(content).hexdigest() not in map(digests.get, names):
        raise _changed(folder / name)
    return content


def card_digest(card: Mapping[str, Any]) -> str:
    """Return the SHA-256 of a card's values without its digests. The file's layout and the keys' order do not count."""
    values = json.loads(json.dumps({**card, "sha256": None}))  # Keys that are numbers sort differently once stored.
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def incomplete(folder: Path, reason: object) -> InputError:
    """Return the error for an export that lacks a file, or has a damaged one."""
    return InputError(
        f"{folder} is not a complete export ({' '.join(str(reason).split())[:200]}); make it with `nasflow export`"
    )


def _changed(path: Path) -> InputError:
    return incomplete(path.parent, f"{path.name} was damaged or changed after it was exported")
