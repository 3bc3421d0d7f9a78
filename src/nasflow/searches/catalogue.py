"""Listing the searches in a store."""

import os
from pathlib import PurePath
from typing import Any, cast

from nasflow.errors import DamagedError, InputError, NasflowError, UpgradeError
from nasflow.records.searches import SearchRow
from nasflow.records.storage import TOMBSTONE, half_deleted
from nasflow.search.journal.gaps import steps_named
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import MANIFEST, Manifest, read_manifest
from nasflow.search.status import search_status
from nasflow.searches.deletion import shows_life
from nasflow.store import open_store
from nasflow.store.base import Store, in_parallel
from nasflow.store.nested import folders_in, store_inside


def searches_in(store: Store) -> list[str]:
    """Return the sorted names of the searches directly in a store, including any that are damaged or only begun."""

    def is_search(name: str) -> bool:
        try:
            return store.get(f"{name}/{MANIFEST}") is not None or bool(
                steps_named(store_inside(store, name), "snapshots")
            )
        except InputError:  # The folder is someone else's, as lost+found is.
            return False

    return [name for name, is_one in in_parallel(is_search, folders_in(store)).items() if is_one]


def list_searches(store: str | os.PathLike[str] = "runs") -> list[SearchRow]:
    """Return a row for each search in a store, as `nasflow list --json` prints them."""
    opened = open_store(os.fspath(store))
    if not (names := searches_in(opened)) and opened.get(MANIFEST) is not None:
        raise InputError(f"{opened.location} is one search; give the store that holds it, or use `nasflow status`")
    return list(in_parallel(lambda name: _row_or_problem(store_inside(opened, name)), names).values())


def search_row(store: Store, manifest: Manifest) -> SearchRow:
    """Summarise a search's progress and its result."""
    status, metric = search_status(manifest, Journal(store)), manifest.metric
    best: dict[str, Any] = dict(status["winner"] or status["best"] or {})
    return _row(
        store,
        status["state"],
        status["error"],
        trials_done=status["trials"]["done"],
        trials_planned=status["trials"]["planned"],
        train_seconds=status["train_seconds"],
        metric=metric.name,
        goal=metric.goal,
        by_character=metric.by_character,
        **{key: best.get(key) for key in ("genotype", "validation", "test", "test_interval", "params", "latency_ms")},
    )


def _row_or_problem(store: Store) -> SearchRow:
    try:
        if (content := store.get(MANIFEST)) == TOMBSTONE:
            return _row(store, "half-deleted", half_deleted(store.location))
        if content is None:
            return _row_without_manifest(store)
        return search_row(store, read_manifest(store))
    except UpgradeError as error:
        return _row(store, "needs-upgrade", str(error))
    except NasflowError as error:
        return _row(store, "damaged" if isinstance(error, DamagedError) else "unreadable", str(error))
    except Exception as error:  # Format 3 has no checksums, so its damage may show as any error.
        return _row(store, "damaged", f"{store.location} cannot be read: {error!r}")


def _row_without_manifest(store: Store) -> SearchRow:
    """Describe a search that was claimed but has no manifest, which a start writes after the data."""
    if shows_life(store):
        return _row(store, "running", None)
    cure = "run the command that began it, or `nasflow delete` it"
    if steps_named(store, "journal"):
        return _row(store, "damaged", f"{store.location}/{MANIFEST} is missing; {cure}")
    return _row(store, "interrupted", f"{store.location} stopped while its data was being stored; {cure}")


def _row(store: Store, state: str, error: str | None, **values: Any) -> SearchRow:
    name = PurePath(os.path.abspath(store.location)).name  # noqa: PTH100
    known = {"name": name, "state": state, "location": store.location, "error": error, "by_character": False}
    return cast(SearchRow, dict.fromkeys(SearchRow.__annotations__) | known | values)
