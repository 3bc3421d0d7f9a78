"""The Python interface. docs/model.md is its manual."""

import json
import os
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from nasflow.client.observe import statuses
from nasflow.engines.local import run_locally
from nasflow.errors import InputError, NasflowError
from nasflow.records.outputs import Label, ModelCard, Preview, Status, Submitted, TextScore, TrialRow
from nasflow.report.progress import progress_display
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import CANCELLED, Owner
from nasflow.search.manifest import Manifest, read_manifest
from nasflow.search.start import search_store, start_search
from nasflow.search.status import search_status, trial_rows
from nasflow.spec.loading import load_spec, parse_spec
from nasflow.spec.model import Spec
from nasflow.store import open_store
from nasflow.store.base import Store

if TYPE_CHECKING:
    from torch import nn

PathLike = str | os.PathLike[str]


class Search:
    """A search in a store. Each method reads the store afresh, so the search may still be running."""

    def __init__(self, location: PathLike) -> None:
        self._store = open_store(os.fspath(location))
        read_manifest(self._store)

    def __repr__(self) -> str:
        return f"Search({self._store.location!r})"

    def status(self) -> Status:
        """Return what `nasflow status --json` prints."""
        return search_status(read_manifest(self._store), Journal(self._store))

    def wait(self, *, host: str | None = None) -> Status:
        """Wait until the search is no longer running, and return its status.

        Give KFP's `host` for a pipeline's run, or the wait cannot notice that the run has died.
        """
        from nasflow.engines.kubeflow.client import kfp_at

        return deque(statuses(self._store, kfp_at(host)), maxlen=1).pop()

    def cancel(self, *, host: str | None = None) -> None:
        """Stop the search and free its workers. The search can be resumed later.

        KFP's credentials are sent only to a `host` that the caller names.
        """
        from nasflow.client.cancel import cancel_search
        from nasflow.engines.kubeflow.client import kfp_at

        cancel_search(self._store, kfp_at(host))

    def trials(self) -> list[TrialRow]:
        """Return one row for each trial, as `nasflow trials --json` prints them."""
        return trial_rows(Journal(self._store))

    def load_model(self, *, trial: int | None = None) -> "nn.Module":
        """Return the model that `export` would write, as the module that its model.py defines."""
        from nasflow.export.write import write_module
        from nasflow.search.trained_model import TrainedModel

        with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            return write_module(TrainedModel(self._store, trial), Path(scratch))

    def export(self, folder: PathLike, *, trial: int | None = None, int8: bool = False) -> ModelCard:
        """Export a model to `folder`, and return the contents of its model.json.

        The model is that of `trial`, or else the winner, or else the best so far. `int8` adds a quantised ONNX file.
        """
        from nasflow.export.write import export_model

        return export_model(self._store, Path(folder), trial, int8)

    def report(self, file: PathLike) -> None:
        """Write the search's HTML report to `file`."""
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
    """Run or resume a search on this machine, and return the search when it has finished."""
    loaded = _load_with_changes(spec, changes)
    try:
        _, journal = run_with_progress(loaded, os.fspath(store), None)
    except BaseException:
        with suppress(NasflowError):
            _give_up_claim(search_store(os.fspath(store), loaded.name))
        raise
    if journal.ledger.ending and journal.ledger.ending.error:
        raise NasflowError(journal.ledger.ending.error)
    return Search(journal.store.location)


def submit(
    spec: PathLike | Mapping[str, Any],
    *,
    host: str | None = None,
    changes: Mapping[str, Any] | None = None,
    store: str | None = None,
    image: str | None = None,
    gpus: int | None = None,
    pod_template: PathLike | None = None,
    service_account: str | None = None,
    namespace: str | None = None,
    release: str | None = None,
    experiment: str = "nasflow",
    dry_run: bool = False,
) -> Submitted | Preview:
    """Start or resume a search on Kubeflow Pipelines at `host`, or else as Kubernetes Jobs."""
    from nasflow.client.preview import preview
    from nasflow.client.submit import KfpRun, submit_search
    from nasflow.client.target import find_target
    from nasflow.engines.kubeflow.client import kfp_at

    loaded, kfp = _load_with_changes(spec, changes), kfp_at(host)
    target = find_target(
        loaded.name,
        needs_chart=not kfp,
        store=store,
        image=image,
        gpus=gpus,
        pod_template=Path(pod_template) if pod_template else None,
        service_account=service_account,
        namespace=namespace,
        release=release,
    )
    run = KfpRun(kfp, namespace, experiment, service_account) if kfp else None
    return preview(loaded, target, run) if dry_run else submit_search(loaded, target, run)


def predict(folder: PathLike, files: PathLike | Sequence[PathLike]) -> list[Label] | list[TextScore]:
    """Label images, or score texts, with the model that was exported to `folder`."""
    from nasflow.export import predict as predicting

    listed = [files] if isinstance(files, str | os.PathLike) else files
    return predicting.predict(Path(folder), [os.fspath(file) for file in listed])


def run_agent(
    search: PathLike,
    *,
    job: bool = False,
    node_selector: Mapping[str, str] | None = None,
    pod_template: PathLike | None = None,
) -> None:
    """Time a search's networks on this machine until the search ends.

    With `job`, `node_selector` or `pod_template`, start a Job that does so on the search's cluster, and return at once.
    """
    if job or node_selector or pod_template:
        from nasflow.client.agent_job import start_agent_job

        start_agent_job(os.fspath(search), node_selector or {}, Path(pod_template) if pod_template else None)
    else:
        from nasflow.worker.agent import serve_timings

        serve_timings(open_store(os.fspath(search)))


def run_with_progress(spec: Spec, location: str, genotype: str | None) -> tuple[Manifest, Journal]:
    """Run a search on this machine, with its progress on standard error. Both `run` and the CLI call this."""
    manifest, journal = start_search(search_store(location, spec.name), spec, genotype, Owner.this_process())
    with progress_display(manifest, journal) as display:
        run_locally(manifest, journal, display)
    return manifest, journal


def _load_with_changes(spec: PathLike | Mapping[str, Any], changes: Mapping[str, Any] | None) -> Spec:
    assignments = [f"{key}={_as_yaml(value)}" for key, value in (changes or {}).items()]
    if isinstance(spec, Mapping):
        return parse_spec(_as_yaml(dict(spec)).encode(), assignments)
    return load_spec(os.fspath(spec), assignments)


def _give_up_claim(store: Store) -> None:
    """Mark the search as cancelled if the journal still names this process as its owner.

    The caller's process outlives the run. It would otherwise seem to be running the search, and `cancel` would kill it.
    """
    owner = (journal := Journal(store)).head.owner
    if owner and owner.pid == os.getpid() and owner.is_alive() and not journal.ledger.ending:
        journal.claim(Owner(engine=CANCELLED, pid=owner.pid))


def _as_yaml(value: Any) -> str:
    """Serialise a value as JSON, which is valid YAML. NumPy values and paths are accepted too."""
    return json.dumps(
        value, ensure_ascii=False, default=lambda each: each.tolist() if hasattr(each, "tolist") else str(each)
    )
