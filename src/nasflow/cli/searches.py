"""The commands that work on a store's searches: list, compare and delete."""

import json
import sys
from typing import Annotated

import typer

from nasflow.cli.options import ContextOption, JsonOption, KubeconfigOption, SearchArgument
from nasflow.errors import InputError, NasflowError, printable

app = typer.Typer()


@app.command("list")
def list_searches(
    store: Annotated[str, typer.Argument(metavar="[STORE]", help="A folder, or an s3:// or k8s:// address.")] = "runs",
    as_json: JsonOption = False,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """List the searches in a store."""
    from nasflow.searches import catalogue
    from nasflow.views.terminal.searches import list_view

    rows = catalogue.list_searches(store)
    text = list_view(rows) if rows else f"there are no searches in {store}"
    print(json.dumps(rows, indent=2) if as_json else printable(text))


@app.command()
def compare(
    searches: Annotated[list[str], typer.Argument(metavar="SEARCH...", help="Two or more, such as runs/a runs/b.")],
    as_json: JsonOption = False,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Show searches side by side, with the keys in which their specs differ."""
    from nasflow.searches import comparison
    from nasflow.views.terminal.searches import comparison_view

    compared = comparison.compare(*searches)
    print(json.dumps(compared, indent=2) if as_json else printable(comparison_view(compared)))


@app.command()
def delete(
    search: SearchArgument,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    as_json: JsonOption = False,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Delete a search that is not running. Your own files in its folder stay."""
    from nasflow.searches import deletion
    from nasflow.store import open_store
    from nasflow.views.terminal.searches import deletion_view

    store = open_store(search)
    if not yes:
        deletion.check_deletable(store)
        _confirm(f"Delete {store.location}, with all its trials and weights? [y/N] ")
    deleted = deletion.delete_search(store)
    print(json.dumps(deleted, indent=2) if as_json else printable(deletion_view(deleted)))


def _confirm(question: str) -> None:
    print(printable(question), end="", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline() if sys.stdin else ""):
        print(file=sys.stderr)
        raise InputError("there was no answer, so nothing was deleted; give --yes to delete without being asked")
    if answer.strip().lower() not in ("y", "yes"):
        raise NasflowError("nothing was deleted")
