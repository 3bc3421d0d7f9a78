"""Deleting a search, and nothing else.

A tombstone replaces the manifest first and is deleted last. A deletion that is cut short therefore leaves something
that no command takes for a search, and that the next deletion recognises.
"""

import json
import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from nasflow.errors import DamagedError, InputError, NasflowError, StoreError, UpgradeError
from nasflow.records.migrations import FORMAT
from nasflow.records.searches import Deletion
from nasflow.records.storage import TOMBSTONE
from nasflow.search.journal.gaps import STEP_NAME, steps_named
from nasflow.search.journal.heartbeat import LEASE_SECONDS, read_heartbeat
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import MANIFEST, read_manifest
from nasflow.search.status import search_status
from nasflow.store.base import Store, in_parallel
from nasflow.store.folder import PARTIAL_FILE_PREFIX, FolderStore

EPOCH, TRIAL, MODEL = r"\d{6}-[0-9a-f]{8}", r"\d{6,}", r"model-[0-9a-f]{8}"
# This maps each folder of a search to the names of nasflow's files in it. docs/reference/store.md says what they hold.
OWN_FILES = {
    "": r"(search|heartbeat|submission)\.json|inputs\.zip",
    "data/": r"(train|validation|test|test-\d+x\d+)\.safetensors|files\.json|[0-9a-f]{64}\.tar",
    "backbones/": r"[0-9a-f]{64}\.safetensors",
    "code/": r"(source|submitted)\.zip",
    "features/": r"[0-9a-f]{64}\.safetensors",
    "teacher/": r"model\.onnx",
    "start/": r"weights\.safetensors",
    "timings/": r"[0-9a-f]{20}\.json|reference\.onnx",
    "timing-requests/": r"[0-9a-f]{20}\.onnx",
    "snapshots/": rf"{STEP_NAME}\.json",
    "journal/": rf"{STEP_NAME}\.json",
    "strategies/": rf"({STEP_NAME}|{EPOCH}-\d+\.[^/]+)\.safetensors",
    f"trials/{TRIAL}/{STEP_NAME}/": r"(result|loss|log)\.json",
    f"weights/{TRIAL}/": rf"{STEP_NAME}-((checkpoint|{MODEL})\.(safetensors|zip)|progress\.json)",
}
UNFINISHED_WRITE = rf"{re.escape(PARTIAL_FILE_PREFIX)}[0-9a-f]{{32}}"
OWN_KEY = re.compile("|".join(f"{folder}({names}|{UNFINISHED_WRITE})" for folder, names in OWN_FILES.items()))
OWN_FOLDER = re.compile("|".join([*OWN_FILES, f"trials/({TRIAL}/)?", "weights/"]))


def own_keys(keys: Collection[str]) -> list[str]:
    """Return the keys that nasflow wrote for the search itself."""
    # The user may have exported a model into a folder whose name nasflow uses too.
    exported = tuple(key.removesuffix("json") for key in keys if key.endswith("/model.json"))
    return [key for key in keys if OWN_KEY.fullmatch(key) and not key.startswith(exported)]


def check_deletable(store: Store) -> None:
    """Raise InputError unless the store holds a search, or the remains of one, that is not running."""
    if isinstance(store, FolderStore) and store.root.is_symlink():
        raise InputError(f"{store.location} is a symbolic link; to delete the search, give {store.root.resolve()}")
    if (content := store.get(MANIFEST)) == TOMBSTONE:
        return
    try:
        is_running = search_status(read_manifest(store), Journal(store))["state"] == "running"
    except (InputError, DamagedError) as error:
        if isinstance(error, UpgradeError) and _is_later_format(content):
            raise
        # Another program's search.json has no journal beside it.
        if not (steps_named(store, "snapshots") or steps_named(store, "journal") or _is_manifest(content)):
            raise InputError(f"there is no search at {store.location}; give STORE/NAME, such as runs/demo") from None
        is_running = shows_life(store)
    if is_running:
        raise InputError(f"{store.location} is running; wait for it, or `nasflow cancel` it first")


def delete_search(store: Store) -> Deletion:
    """Delete a search that is not running, and return how many objects went and what was left in its folder."""
    check_deletable(store)
    try:
        store.put(MANIFEST, TOMBSTONE)
    except StoreError:  # A full disk is a usual reason to delete. A search can prepare its data again.
        in_parallel(store.delete, [key for key in own_keys(_files(store)) if re.match(r"data/(train\.|.*tar$)", key)])
        store.put(MANIFEST, TOMBSTONE)
    doomed = [key for key in own_keys(_files(store)) if key != MANIFEST]
    in_parallel(store.delete, doomed)
    left = _tidied(store.root) if isinstance(store, FolderStore) else store.keys("")
    store.delete(MANIFEST)
    if isinstance(store, FolderStore):
        with suppress(OSError):
            store.root.rmdir()
    return Deletion(location=store.location, deleted=len(doomed) + 1, left=[key for key in left if key != MANIFEST])


def _is_manifest(content: bytes | None) -> bool:
    with suppress(ValueError, TypeError):
        return {"format", "spec", "given"} <= set(json.loads(content or b""))
    return False


def _is_later_format(content: bytes | None) -> bool:
    """Check whether a search may hold objects whose names this release does not know."""
    with suppress(ValueError, LookupError, TypeError):
        return bool(json.loads(content or b"")["format"] > FORMAT)
    return False


def shows_life(store: Store) -> bool:
    """Check whether a search that has no readable status, as while its data is written, is being run."""
    with suppress(NasflowError):
        journal = Journal(store)
        if journal.ledger.ending:
            return False
        if (is_alive := journal.owner_is_alive()) is not None:
            return is_alive
    heartbeat = read_heartbeat(store)
    return bool(heartbeat and heartbeat.age < LEASE_SECONDS)


def _files(store: Store) -> list[str]:
    """Return a store's keys. In a folder, include unfinished writes, and leave out links and what lies behind them."""
    if not isinstance(store, FolderStore):
        return store.keys("")
    paths = (Path(parent, name) for parent, _, names in os.walk(store.root) for name in names)
    return [path.relative_to(store.root).as_posix() for path in paths if not path.is_symlink()]


def _tidied(root: Path) -> list[str]:
    """Remove nasflow's own empty folders, and return every file, link and empty folder that is left."""
    left = []
    for parent, folders, files in os.walk(root, topdown=False):
        for path in (Path(parent, name) for name in [*folders, *files]):
            key = path.relative_to(root).as_posix()
            if path.is_symlink() or not path.is_dir():
                left.append(key)
            elif OWN_FOLDER.fullmatch(f"{key}/"):
                with suppress(OSError):
                    path.rmdir()
            elif not os.access(path, os.R_OK) or not any(path.iterdir()):
                left.append(f"{key}/")
    return sorted(left)
