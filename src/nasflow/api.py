"""The Python interface. docs/model.md is its manual."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from nasflow.cli.progress import run_with_progress
from nasflow.errors import InputError, NasflowError
from nasflow.search.journal import Journal
from nasflow.search.ledger import CANCELLED, Owner
from nasflow.search.records import read_manifest
from nasflow.search.start import search_store
from nasflow.search.status import search_status, trial_rows
from nasflow.specfile import load_spec, parse_spec
from nasflow.store import open_store
from nasflow.store.base import Store

if TYPE_CHECKING:
    from torch import nn

PathLike = str | os.PathLike[str]


class Search:
    """A search in a store. Each call reads it afresh, so it may still be running."""

    def __init__(self, location: PathLike) -> None:
        self._store = open_store(os.fspath(location))
        read_manifest(self._store)

    def __repr__(self) -> str:
        return f"Search({self._store.location!r})"

    def status(self) -> dict[str, Any]:
        return search_status(read_manifest(self._store), Journal(self._store))

    def trials(self) -> list[dict[str, Any]]:
        return trial_rows(Journal(self._store))

    def load_model(self) -> "nn.Module":
        """The winner, or the best so far, as the module that an export's model.py defines."""
        from nasflow.export.write import Trained

        with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            return Trained(self._store).write_module(Path(scratch))

    def export(self, folder: PathLike) -> dict[str, Any]:
        """Returns what model.json holds."""
        from nasflow.export.write import export_model

        return export_model(self._store, Path(folder))

    def report(self, file: PathLike) -> None:
        from nasflow.report.page import report_page

        page, path = report_page(read_manifest(self._store), Journal(self._store)), Path(file)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(page, encoding="utf-8", errors="replace")
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}; give another file") from error


def run(
    spec: PathLike | Mapping[str, Any], *, store: PathLike = "runs", changes: Mapping[str, Any] | None = None
) -> Search:
    """Runs or resumes a search on this machine, to its end."""
    assignments = [f"{key}={_as_yaml(value)}" for key, value in (changes or {}).items()]
    if isinstance(spec, Mapping):
        loaded = parse_spec(_as_yaml(dict(spec)).encode(), assignments)
    else:
        loaded = load_spec(os.fspath(spec), assignments)
    try:
        _, journal = run_with_progress(loaded, os.fspath(store), None)
    except BaseException:
        with suppress(NasflowError):
            _release(search_store(os.fspath(store), loaded.name))
        raise
    if journal.ledger.ending and journal.ledger.ending.error:
        raise NasflowError(journal.ledger.ending.error)
    return Search(journal.store.location)


def predict(folder: PathLike, files: PathLike | Sequence[PathLike]) -> list[dict[str, Any]]:
    from nasflow.export import predict as predicting

    listed = [files] if isinstance(files, str | os.PathLike) else files
    return predicting.predict(Path(folder), [os.fspath(file) for file in listed])


def _release(store: Store) -> None:
    """This process lives on, so it would still seem to be running the search, and `cancel` would end it."""
    owner = (journal := Journal(store)).head.owner
    if owner and owner.pid == os.getpid() and owner.is_alive() and not journal.ledger.ending:
        journal.claim(Owner(engine=CANCELLED, pid=owner.pid))


def _as_yaml(value: Any) -> str:
    """NumPy's numbers and arrays, and paths, are what a notebook is likely to hold."""
    return json.dumps(
        value, ensure_ascii=False, default=lambda each: each.tolist() if hasattr(each, "tolist") else str(each)
    )
