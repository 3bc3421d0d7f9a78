"""The Python interface. docs/reference/python.md is its manual."""

import json
import os
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal, overload

from nasflow.common.files import write_whole
from nasflow.errors import InputError
from nasflow.records.cards import CommandCard, ModelCard
from nasflow.records.outputs import (
    Audit,
    BenchRow,
    DataReport,
    Description,
    Estimate,
    Evaluation,
    Label,
    Preset,
    Preview,
    Status,
    Submitted,
    TextScore,
    TrialRow,
)
from nasflow.records.searches import Comparison, Deletion, SearchRow
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import read_manifest
from nasflow.search.status import search_status, trial_rows
from nasflow.searches.description import described
from nasflow.searches.here import estimate, for_training, run_in_caller
from nasflow.searches.observe import statuses
from nasflow.spec.loading import PRESETS, load_spec, parse_spec
from nasflow.spec.model import Spec
from nasflow.store import open_store
from nasflow.tasks.inspection import data_report
from nasflow.views.server import DEFAULT_HOST, DEFAULT_PORT

if TYPE_CHECKING:
    from torch import nn

    from nasflow.views.server.server import Server

PathLike = str | os.PathLike[str]
GivenSpec = PathLike | Mapping[str, Any] | Spec
Changes = Mapping[str, Any] | None


class Search:
    """A search in a store. Each method reads the store afresh, so the search may still be running."""

    def __init__(self, location: PathLike) -> None:
        self._store = open_store(os.fspath(location))
        read_manifest(self._store)

    def __repr__(self) -> str:
        return f"Search({self._store.location!r})"

    def _repr_html_(self) -> str:
        from nasflow.views.html.summary import summary_html

        return summary_html(read_manifest(self._store), Journal(self._store))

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
        from nasflow.engines.kubeflow.client import kfp_at
        from nasflow.searches.cancel import cancel_search

        cancel_search(self._store, kfp_at(host))

    def delete(self) -> Deletion:
        """Delete the search without asking, unless it is running. Other files in its folder stay."""
        from nasflow.searches.deletion import delete_search

        return delete_search(self._store)

    def trials(self) -> list[TrialRow]:
        """Return one row for each trial, as `nasflow trials --json` prints them."""
        return trial_rows(Journal(self._store))

    def load_model(self, *, trial: int | None = None, trust_code: bool = False) -> "nn.Module":
        """Return the model that `export` would write, as the module that its model.py defines.

        A user's own network needs `trust_code`, which allows running the code that is stored with the search.
        """
        from nasflow.model.export.write import write_module
        from nasflow.search.trained.model import TrainedModel

        with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            return write_module(TrainedModel.read(self._store, trial, trust_code), Path(scratch))

    def export(
        self,
        folder: PathLike,
        *,
        trial: int | None = None,
        int8: bool = False,
        trust_code: bool = False,
        format: str | Sequence[str] = (),
        recall: Mapping[str, float] | None = None,
        cost: Mapping[str, Mapping[str, float]] | None = None,
    ) -> ModelCard | CommandCard:
        """Export a model to `folder`, and return the contents of its model.json.

        The model is that of `trial`, or else the winner, or else the best so far. `int8` adds a quantised ONNX file,
        and `format` adds openvino, ncnn or kserve. `recall` and `cost` move the operating point, as in
        `recall={"cracked": 0.95}` or `cost={"cracked": {"ok": 10}}`. `trust_code` allows running the code that is
        stored with the search. A command's model is its output folder.
        """
        if (manifest := read_manifest(self._store)).spec.space.is_command and not (int8 or format or recall or cost):
            from nasflow.model.export.command_output import export_output

            return export_output(self._store, manifest, Path(folder), trial)
        from nasflow.model.export.shipped import OperatingPoint
        from nasflow.model.export.write import Extras, export_model

        extras = Extras(int8, [format] if isinstance(format, str) else format, OperatingPoint.checked(recall, cost))
        return export_model(self._store, Path(folder), trial, trust_code, extras)

    def report(self, file: PathLike, *, photos: bool = True) -> None:
        """Write the search's HTML report to `file`. Without `photos`, it holds none of the data's images."""
        from nasflow.views.html.page import report_page

        page, path = report_page(read_manifest(self._store), Journal(self._store), photos), Path(file)
        _write_page(path, page)


@overload
def run(spec: GivenSpec, *, store: PathLike = ..., changes: Changes = ..., dry_run: Literal[False] = ...) -> Search: ...
@overload
def run(spec: GivenSpec, *, store: PathLike = ..., changes: Changes = ..., dry_run: Literal[True]) -> Estimate: ...
def run(
    spec: GivenSpec, *, store: PathLike = "runs", changes: Changes = None, dry_run: bool = False
) -> Search | Estimate:
    """Run or resume a search on this machine, and return the search when it has finished.

    With `dry_run`, store nothing and return an estimate of the hours.
    """
    loaded = _load_with_changes(spec, changes)
    return estimate(loaded, None) if dry_run else Search(run_in_caller(loaded, os.fspath(store), None))


@overload
def train(
    spec: GivenSpec,
    *,
    genotype: str | None = ...,
    start_from: PathLike | None = ...,
    store: PathLike = ...,
    changes: Changes = ...,
    dry_run: Literal[False] = ...,
) -> Search: ...
@overload
def train(
    spec: GivenSpec,
    *,
    genotype: str | None = ...,
    start_from: PathLike | None = ...,
    store: PathLike = ...,
    changes: Changes = ...,
    dry_run: Literal[True],
) -> Estimate: ...
def train(
    spec: GivenSpec,
    *,
    genotype: str | None = None,
    start_from: PathLike | None = None,
    store: PathLike = "runs",
    changes: Changes = None,
    dry_run: bool = False,
) -> Search | Estimate:
    """Train one architecture, or go on from the search or export that `start_from` names. The rest is as for `run`."""
    loaded = for_training(_load_with_changes(spec, changes), genotype, start_from)
    return estimate(loaded, genotype) if dry_run else Search(run_in_caller(loaded, os.fspath(store), genotype))


def submit(
    spec: GivenSpec,
    *,
    host: str | None = None,
    changes: Changes = None,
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
    from nasflow.engines.kubeflow.client import kfp_at
    from nasflow.searches.preview import preview
    from nasflow.searches.submit import KfpRun, submit_search
    from nasflow.searches.target import find_target

    loaded, kfp = _load_with_changes(spec, changes), kfp_at(host)
    target = find_target(
        loaded,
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


def list_searches(store: PathLike = "runs") -> list[SearchRow]:
    """Return a row for each search in a store, as `nasflow list --json` prints them."""
    from nasflow.searches import catalogue

    return catalogue.list_searches(store)


def compare(*searches: PathLike | Search) -> Comparison:
    """Return what `nasflow compare --json` prints for two or more searches."""
    from nasflow.searches import comparison

    return comparison.compare(*(each._store.location if isinstance(each, Search) else each for each in searches))


def serve(
    store: PathLike = "runs",
    *,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    allow_hosts: Sequence[str] = (),
    wait_for_store: bool = False,
) -> "Server":
    """Serve the pages of `nasflow ui` from a background thread, and return the server once it answers."""
    from nasflow.views.server import server

    return server.serve(store, host=host, port=port, allow_hosts=allow_hosts, wait_for_store=wait_for_store)


def compare_strategies(
    table: PathLike,
    *,
    decisions: Sequence[str],
    score: str,
    strategies: Sequence[str | Mapping[str, Any]],
    budget: int = 50,
    seeds: int = 20,
    first_seed: int = 0,
    parallel: int = 1,
    noisy: str | None = None,
    seconds: str | None = None,
    cost: str | None = None,
) -> list[BenchRow]:
    """Compare strategies on a table of results, and return what `nasflow bench --json` prints."""
    from nasflow.bench.regret import compared, contestants
    from nasflow.bench.table import read_table

    spec, numbers = contestants([*strategies], budget, parallel, bool(seconds), first_seed, seeds)
    return compared(read_table(Path(table), [*decisions], score, noisy, seconds, cost), spec, numbers)


def inspect_data(spec: GivenSpec, *, changes: Changes = None) -> DataReport:
    """Read a spec's data as a search would, and return what `nasflow data --json` prints."""
    loaded = _load_with_changes(spec, changes)
    return data_report(loaded.data, loaded.ignores_imbalance)


def audit(spec: GivenSpec, *, changes: Changes = None, page: PathLike | None = None) -> Audit:
    """Find likely wrong labels, outliers and the photos to label next, and return what `nasflow audit --json` prints.

    With `page`, also write one HTML page of those photos to that file.
    """
    from nasflow.searches.audit import audited
    from nasflow.views.html.audit import audit_page, refuse_to_replace

    if page:
        refuse_to_replace(Path(page))
    with audited(_load_with_changes(spec, changes)) as (report, shown):
        if page:
            _write_page(Path(page), audit_page(report, shown))
    return report | {"page": os.fspath(page) if page else None}


def describe(
    spec: GivenSpec, *, genotype: str | None = None, changes: Changes = None, latency: bool = False
) -> Description:
    """Count an architecture's size without training it, and return what `nasflow describe --json` prints."""
    return described(_load_with_changes(spec, changes), genotype, latency)[0]


def presets() -> list[Preset]:
    """Return each preset's name, description and YAML text."""
    texts = {name: PRESETS[name].read_text(encoding="utf-8") for name in sorted(PRESETS)}
    return [Preset(name=name, description=text.splitlines()[0].lstrip("# "), spec=text) for name, text in texts.items()]


def predict(
    folder: PathLike,
    files: Any,
    *,
    top: int | Literal["all"] | None = None,
    probabilities: bool = False,
    heatmaps: PathLike | None = None,
) -> list[Label] | list[TextScore]:
    """Predict for images, or score texts, with the model that was exported to `folder`.

    `files` is a path, a table of paths, a PIL image or an array, or several of them. `top` adds that many of the
    likeliest classes, and `probabilities` all of them in the model's order. `heatmaps` is a folder to draw them into.
    """
    from nasflow.model import predict as predicting

    files = files.tolist() if getattr(getattr(files, "dtype", None), "kind", None) in ("U", "O") else files
    is_several = isinstance(files, Iterable) and not isinstance(files, str | bytes) and not hasattr(files, "__array__")
    out = None if heatmaps is None else Path(heatmaps).expanduser()
    return predicting.predict(Path(folder).expanduser(), files if is_several else [files], top, probabilities, out)


def evaluate(
    folder: PathLike,
    data: GivenSpec,
    *,
    split: Literal["train", "validation", "test", "all"] | None = None,
    changes: Changes = None,
) -> Evaluation:
    """Score the model in `folder` on labelled data, and return what `nasflow evaluate --json` prints."""
    from nasflow.model import evaluate as evaluating

    return evaluating.evaluate(Path(folder).expanduser(), _load_with_changes(data, changes).data, split)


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
        from nasflow.searches.agent_job import start_agent_job

        start_agent_job(os.fspath(search), node_selector or {}, Path(pod_template) if pod_template else None)
    else:
        from nasflow.worker.agent import serve_timings

        serve_timings(open_store(os.fspath(search)))


def _write_page(path: Path, page: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, page.encode(errors="replace"))
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; give another file") from error


def _load_with_changes(spec: GivenSpec, changes: Changes) -> Spec:
    if isinstance(spec, Spec):  # The command line has loaded it already.
        return spec
    assignments = [f"{key}={_as_yaml(value)}" for key, value in (changes or {}).items()]
    if isinstance(spec, Mapping):
        return parse_spec(_as_yaml(dict(spec)).encode(), assignments)
    return load_spec(os.fspath(spec), assignments)


def _as_yaml(value: Any) -> str:
    """Serialise a value as JSON, which is valid YAML. NumPy values, ranges and paths are accepted too."""

    def plain(each: Any) -> Any:
        return each.tolist() if hasattr(each, "tolist") else list(each) if isinstance(each, range) else str(each)

    return json.dumps(value, ensure_ascii=False, default=plain)
