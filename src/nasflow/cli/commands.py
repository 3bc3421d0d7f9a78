"""The main commands: run, train, status, trials, data, describe and presets."""

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from nasflow.cli.following import show_status
from nasflow.cli.options import (
    INTERRUPTED,
    ContextOption,
    CsvOption,
    JsonOption,
    KubeconfigOption,
    SearchArgument,
    SetOption,
    SpecArgument,
    WaitOption,
)
from nasflow.common.sigterm import sigterm_held
from nasflow.common.wording import show
from nasflow.errors import InputError

if TYPE_CHECKING:
    from nasflow.spec.model import Spec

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
    from importlib.metadata import version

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
    from nasflow.spec.loading import load_spec

    _run(load_spec(spec, assignments or []), store, None, dry_run, as_json)


@app.command()
def train(
    spec: SpecArgument,
    genotype: GenotypeOption = None,
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="SEARCH_OR_EXPORT", help="Go on from that model and its weights.")
    ] = None,
    store: StoreOption = "runs",
    assignments: SetOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train one architecture, or go on from an earlier model: the grid, if any, then the final training."""
    from nasflow.searches.here import for_training
    from nasflow.spec.loading import load_spec

    _run(for_training(load_spec(spec, assignments or []), genotype, start_from), store, genotype, dry_run, as_json)


@app.command()
def status(
    search: SearchArgument,
    as_json: JsonOption = False,
    wait: WaitOption = False,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Show a search's progress and its winner."""
    from nasflow.store import open_store

    show_status(open_store(search), wait, as_json)


@app.command()
def trials(
    search: SearchArgument,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """List every trial of a search."""
    from nasflow.search.journal.journal import Journal
    from nasflow.search.manifest import read_manifest
    from nasflow.search.status import trial_rows
    from nasflow.store import open_store
    from nasflow.views.terminal import status as views
    from nasflow.views.terminal.spreadsheet import write_csv

    if as_json and as_csv:
        raise InputError("give either --json or --csv")
    store = open_store(search)
    manifest, rows = read_manifest(store), trial_rows(Journal(store))
    if as_csv:
        write_csv(rows, sys.stdout)
    else:
        print(json.dumps(rows) if as_json else views.trials(rows, list(manifest.spec.grid), manifest.metric))


@app.command()
def data(spec: SpecArgument, assignments: SetOption = None, as_json: JsonOption = False) -> None:
    """Show what is read from the data and what is left out, without training or storing anything."""
    from nasflow import api
    from nasflow.spec.loading import load_spec
    from nasflow.views.terminal.results import data_view

    report = api.inspect_data(load_spec(spec, assignments or []))
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        show(data_view(report), sys.stdout)


@app.command()
def describe(
    spec: SpecArgument,
    genotype: GenotypeOption = None,
    assignments: SetOption = None,
    latency: Annotated[bool, typer.Option("--latency", help="Time it here, even if the spec has no latency.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Draw an architecture and count its size, without training it."""
    from nasflow.searches.description import described
    from nasflow.spec.loading import load_spec

    description, text = described(load_spec(spec, assignments or []), genotype, latency)
    print(json.dumps(description, indent=2) if as_json else text)


@app.command()
def presets(
    name: Annotated[str | None, typer.Argument(help="The preset to print.")] = None, as_json: JsonOption = False
) -> None:
    """List the presets, or print one to edit."""
    from nasflow import api
    from nasflow.common.settings import unknown
    from nasflow.spec.loading import PRESETS
    from nasflow.views.terminal import status as views

    if name is not None and name not in PRESETS:
        raise InputError(unknown("preset", name, sorted(PRESETS)))
    rows = [row for row in api.presets() if name in (None, row["name"])]
    if as_json:
        print(json.dumps(rows[0] if name else rows, indent=2))
    elif name:
        print(rows[0]["spec"], end="")
    else:
        print(views.table(["preset", "what it runs"], [[row["name"], row["description"]] for row in rows]))


def _run(spec: "Spec", location: str, genotype: str | None, dry_run: bool, as_json: bool) -> None:
    from nasflow.search.status import search_status
    from nasflow.searches.here import estimate, run_with_progress
    from nasflow.views.terminal import status as views

    if dry_run:
        report = estimate(spec, genotype)
        print(json.dumps(report, indent=2) if as_json else views.estimate(report))
        return
    with sigterm_held(interrupt=True):
        try:
            manifest, journal = run_with_progress(spec, location, genotype)
        except KeyboardInterrupt:
            print("\nStopped. Run the same command to resume.", file=sys.stderr, flush=True)
            raise typer.Exit(INTERRUPTED) from None
    views.print_ending(search_status(manifest, journal), as_json)
