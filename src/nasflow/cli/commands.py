"""The main commands: run, train, status, trials, describe and presets."""

import json
import sys
from importlib.metadata import version
from typing import Annotated, cast

import typer

from nasflow.api import run_with_progress
from nasflow.cli.following import show_status
from nasflow.cli.options import (
    INTERRUPTED,
    ContextOption,
    JsonOption,
    KubeconfigOption,
    SearchArgument,
    SetOption,
    SpecArgument,
    WaitOption,
)
from nasflow.common.settings import unknown
from nasflow.common.sigterm import sigterm_held
from nasflow.errors import InputError
from nasflow.records.outputs import Description, Preset
from nasflow.report import views
from nasflow.report.drawing import architecture
from nasflow.report.spreadsheet import write_csv
from nasflow.search.costs import time_here
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import read_manifest
from nasflow.search.planning import plan_description, plan_search
from nasflow.search.status import search_status, trial_rows
from nasflow.spec.loading import PRESETS, load_spec
from nasflow.spec.model import Spec
from nasflow.store import open_store

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

StoreOption = Annotated[str, typer.Option("--store", help="A folder or an s3://bucket/prefix address.")]
GenotypeOption = Annotated[
    str | None,
    typer.Option("--genotype", help="Such as '1-01|0-01-100', a name such as nascell, or a search for its winner."),
]
DryRunOption = Annotated[
    bool, typer.Option("--dry-run", help="Time a few steps and estimate the hours. Nothing is stored.")
]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("nasflow"))
        raise typer.Exit


@app.callback()
def nasflow(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Neural architecture search, from images or text to a trained model."""


@app.command()
def run(
    spec: SpecArgument,
    store: StoreOption = "runs",
    assignments: SetOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run or resume a search on this machine."""
    _run(load_spec(spec, assignments or []), store, None, dry_run, as_json)


@app.command()
def train(
    spec: SpecArgument,
    genotype: GenotypeOption = None,
    store: StoreOption = "runs",
    assignments: SetOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train one architecture: the grid, if any, then the final training."""
    loaded = load_spec(spec, assignments or [])
    _run(loaded, store, _given_genotype(loaded, genotype), dry_run, as_json)


@app.command()
def status(
    search: SearchArgument,
    as_json: JsonOption = False,
    wait: WaitOption = False,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Show a search's progress and its winner."""
    show_status(open_store(search), wait, as_json)


@app.command()
def trials(
    search: SearchArgument,
    as_json: JsonOption = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """List every trial of a search."""
    if as_json and as_csv:
        raise InputError("give either --json or --csv")
    store = open_store(search)
    manifest, rows = read_manifest(store), trial_rows(Journal(store))
    if as_csv:
        write_csv(rows, sys.stdout)
    else:
        print(json.dumps(rows) if as_json else views.trials(rows, list(manifest.spec.grid), manifest.metric))


@app.command()
def describe(
    spec: SpecArgument,
    genotype: GenotypeOption = None,
    assignments: SetOption = None,
    latency: Annotated[bool, typer.Option("--latency", help="Time it here, even if the spec has no latency.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Draw an architecture and count its size, without training it."""
    loaded = load_spec(spec, assignments or [])
    loaded, spelled, dimensions = plan_description(loaded, _given_genotype(loaded, genotype))
    canonical, size = loaded.space.canonical(spelled), loaded.space.size(spelled, dimensions)
    description = cast(Description, {"genotype": spelled, "canonical": canonical, **size})
    lines = [architecture(loaded.space.blueprint(spelled, dimensions), size, canonical)]
    if latency or (loaded.is_timed and not loaded.latency.agent):
        timing = time_here(loaded, dimensions, canonical)
        description["latency_ms"], description["timed_on"] = timing.ms, timing.machine
        lines.append(f"latency: {views.latency(timing.ms)} on {timing.machine}")
    print(json.dumps(description, indent=2) if as_json else "\n".join(lines))


@app.command()
def presets(
    name: Annotated[str | None, typer.Argument(help="The preset to print.")] = None, as_json: JsonOption = False
) -> None:
    """List the presets, or print one to edit."""
    if name is not None and name not in PRESETS:
        raise InputError(unknown("preset", name, sorted(PRESETS)))
    texts = {each: PRESETS[each].read_text(encoding="utf-8") for each in ([name] if name else sorted(PRESETS))}
    rows = [Preset(name=each, description=text.splitlines()[0].lstrip("# "), spec=text) for each, text in texts.items()]
    if as_json:
        print(json.dumps(rows[0] if name else rows, indent=2))
    elif name:
        print(texts[name], end="")
    else:
        print(views.table(["preset", "what it runs"], [[row["name"], row["description"]] for row in rows]))


def _given_genotype(spec: Spec, option: str | None) -> str:
    if (genotype := spec.genotype if option is None else option) is None:
        raise InputError("give --genotype, since the spec names none")
    return genotype


def _run(spec: Spec, location: str, genotype: str | None, dry_run: bool, as_json: bool) -> None:
    if dry_run:
        from nasflow.worker.estimate import estimate

        contents = plan_search(spec, genotype)
        for warning in contents.manifest.task.warnings:
            print(f"warning: {warning}", file=sys.stderr)
        report = estimate(contents.manifest, contents.splits, contents.files)
        print(json.dumps(report, indent=2) if as_json else views.estimate(report))
        return
    with sigterm_held(interrupt=True):
        try:
            manifest, journal = run_with_progress(spec, location, genotype)
        except KeyboardInterrupt:
            print("\nStopped. Run the same command to resume.", file=sys.stderr, flush=True)
            raise typer.Exit(INTERRUPTED) from None
    views.print_ending(search_status(manifest, journal), as_json)
