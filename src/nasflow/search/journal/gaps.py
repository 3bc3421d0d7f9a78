"""Finding out from the names of a store's objects how far a search got, when part of its journal may be missing.

A step is named EPOCH-STEP, and these names sort in the order in which readers follow them.
"""

import re

from nasflow.errors import DamagedError
from nasflow.store.base import Store

STEP_NAME = r"\d{6}-[0-9a-f]{8}-\d{8}"
STEP_IN_KEY = re.compile(rf"/({STEP_NAME})(?:\.json$|\.safetensors$|/|-model-|-checkpoint\.)")
CURE = (
    "restore it from a backup or, if this is a copy of a running search, stop that search and copy it again. "
    "Nothing was changed, and --set name=NEW starts afresh"
)


def steps_named(store: Store, folder: str) -> list[str]:
    """Return, in order, the steps that the objects in a folder are named after."""
    return sorted(_keys_by_step(store, folder))


def latest_step(store: Store) -> str:
    """Return the name that the search's latest snapshot would have, or "" if the journal has no entry."""
    if not (entries := steps_named(store, "journal")):
        return ""
    last = entries[-1]
    # A later claim that took no step left no entry, but it moved the strategies' state to its own epoch.
    state = next((name for name in steps_named(store, "strategies") if name >= last), last)
    return state if state[-8:] <= last[-8:] else last


def key_beyond(store: Store, reached: str, following: str) -> str | None:
    """Return a key which shows that a step after `reached` was committed, if there is one."""
    entries = _keys_by_step(store, "journal")
    # A step's state is written before its commit, so it shows a commit only once the state before it is deleted.
    states = {name: key for name, key in _keys_by_step(store, "strategies").items() if name >= reached}
    if reached in states or int(reached[-8:]) == 0:
        states = {}
    for keys in (entries, states, _keys_by_step(store, "trials"), _keys_by_step(store, "weights")):
        for name, key in reversed(keys.items()):
            # If the following entry exists, a crash cut it short, and its step is taken again.
            if name > reached and not (name == following and name in entries):
                return key
    return None


def hidden_steps(store: Store, evidence: str, epoch: str, next_entry: str) -> DamagedError:
    """Return the error for a store in which the key `evidence` lies beyond the steps that can be read in `epoch`."""
    missing = next_entry if epoch and epoch in evidence else "snapshots/" if epoch else "journal/"
    fault = "is out of date" if missing == "snapshots/" else "is missing"
    return DamagedError(f"{store.location}/{missing} {fault}, as {evidence} shows that the search went on; {CURE}")


def _keys_by_step(store: Store, folder: str) -> dict[str, str]:
    return {match[1]: key for key in store.keys(folder) if (match := STEP_IN_KEY.search(key))}
