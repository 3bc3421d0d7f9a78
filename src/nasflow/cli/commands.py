"""The commands that people type."""

import json
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from nasflow.cli import views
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
from nasflow.cli.progress import progress_display
from nasflow.data.sources import shape_and_classes
from nasflow.engines.local import run_locally
from nasflow.search.journal import Journal
from nasflow.search.ledger import Owner
from nasflow.search.records import read_manifest
from nasflow.search.start import search_store, start_search
from nasflow.search.status import search_status, trial_rows
from nasflow.spec import Spec
from nasflow.specfile import load_spec
from nasflow.store import open_store

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

StoreOption = Annotated[str, typer.Option("--store", help="A folder or an s3://bucket/prefix address.")]
GenotypeOption = Annotated[str, typer.Option("--genotype", help="An architecture, such as '1-01|0-01-100'.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("nasflow"))
        raise typer.Exit


@app.callback()
def nasflow(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Neural architecture search, from images to a trained model."""


@app.command()
def run(spec: SpecArgument, store: StoreOption = "runs", assignments: SetOption = None) -> None:
    """Run or resume a search on this machine."""
    _run(load_spec(spec, assignments or []), store, None)


@app.command()
def train(
    spec: SpecArgument, genotype: GenotypeOption, store: StoreOption = "runs", assignments: SetOption = None
) -> None:
    """Train one architecture: the grid, if any, then the final training."""
    _run(load_spec(spec, assignments or []), store, genotype)


@app.command()
def status(
    search: SearchArgument,
    as_json: JsonOption = False,
    wait: WaitOption = False,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Show how far a search is, and its winner."""
    show_status(open_store(search), wait, as_json)


@app.command()
def trials(
    search: SearchArgument,
    as_json: JsonOption = False,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """List every trial of a search."""
    store = open_store(search)
    manifest, rows = read_manifest(store), trial_rows(Journal(store))
    print(json.dumps(rows) if as_json else views.trials(rows, list(manifest.spec.grid)))


@app.command()
def describe(
    spec: SpecArgument, genotype: GenotypeOption, assignments: SetOption = None, as_json: JsonOption = False
) -> None:
    """Draw an architecture and count its size, without training it."""
    loaded = load_spec(spec, assignments or [])
    canonical = loaded.space.canonical(genotype)
    blueprint = loaded.space.blueprint(genotype, *shape_and_classes(loaded.data.source))
    report = {"genotype": "".join(genotype.split()), "canonical": canonical, **blueprint.size()}
    print(json.dumps(report, indent=2) if as_json else views.architecture(blueprint, canonical))


def _run(spec: Spec, location: str, genotype: str | None) -> None:
    try:
        manifest, journal = start_search(search_store(location, spec.name), spec, genotype, Owner.this_process())
        with progress_display(manifest, journal) as display:
            run_locally(manifest, journal, display)
    except KeyboardInterrupt:
        print("\nStopped. Run the same command to resume.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    views.print_ending(search_status(manifest, journal))
