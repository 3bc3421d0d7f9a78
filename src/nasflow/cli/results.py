"""The commands that use a search's results: export, predict, evaluate and report."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from nasflow.cli.options import ContextOption, CsvOption, JsonOption, KubeconfigOption, SearchArgument, SetOption
from nasflow.common.wording import counted, show
from nasflow.errors import InputError

if TYPE_CHECKING:
    from nasflow.records.cards import CommandCard

app = typer.Typer()

FolderArgument = Annotated[Path, typer.Argument(metavar="DIR", help="The exported model's folder.")]


@app.command()
def export(
    search: SearchArgument,
    folder: FolderArgument,
    trial: Annotated[int | None, typer.Option(metavar="ID", help="Another of the winners that `status` lists.")] = None,
    int8: Annotated[bool, typer.Option("--int8", help="Also write and measure model.int8.onnx.")] = False,
    trust_code: Annotated[bool, typer.Option("--trust-code", help="Allow running the search's stored code.")] = False,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Write the winner, or the best so far, as PyTorch code, weights and ONNX."""
    from nasflow import api
    from nasflow.records.cards import CommandCard
    from nasflow.views.terminal.results import export_view

    opened = api.Search(search)
    exported = opened.export(folder, trial=trial, int8=int8, trust_code=trust_code)
    if "files" in exported:
        _print_output(cast(CommandCard, exported), folder, is_early=trial is None and not opened.status()["winner"])
        return
    source = exported["provenance"]
    if source["stage"] != "final" and trial is None:
        print(f"there is no final model yet, so this is trial {source['trial']}, the best so far", file=sys.stderr)
    elif trial is None and not opened.status()["winner"]:
        print(f"the search has not finished, so this is trial {source['trial']}, the best so far", file=sys.stderr)
    show(export_view(exported, str(folder)), sys.stdout)


def _print_output(card: "CommandCard", folder: Path, is_early: bool) -> None:
    from nasflow.spaces.choices.text import choices_text

    if is_early:
        print(f"the search has not finished, so this is trial {card['trial']}, the best so far", file=sys.stderr)
    if not card["files"]:
        print("warning: the command left nothing in NASFLOW_OUTPUT", file=sys.stderr)
    trial = f"trial {card['trial']} ({choices_text(card['choices'])})"
    print(f"{folder}: the output of {trial}, {card['metric']} {card['score']:.5g}")


@app.command()
def predict(
    folder: FolderArgument,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Images, folders of them, or text files.")],
    top: Annotated[str | None, typer.Option(metavar="K", help="Give the K likeliest classes, or `all`.")] = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Label images, or score text, with an exported model."""
    from nasflow import api
    from nasflow.views.terminal.results import flat_predictions, predictions_view
    from nasflow.views.terminal.spreadsheet import write_rows

    if as_json and as_csv:
        raise InputError("give either --json or --csv")
    rows = api.predict(folder, files, top=int(top) if top and top.isdecimal() else cast(Any, top))
    if as_csv:
        write_rows(flat_predictions(rows), sys.stdout)
    else:
        print(json.dumps(rows, indent=2) if as_json else predictions_view(rows))


@app.command()
def evaluate(
    folder: FolderArgument,
    data: Annotated[str, typer.Argument(metavar="DATA", help="Labelled data or a spec, as `run` takes.")],
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="train, validation, test or all. By default, what is held out.")
    ] = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score an exported model on labelled data, without the images that it has seen."""
    from nasflow import api
    from nasflow.spec.loading import load_spec
    from nasflow.views.terminal.results import evaluation_view

    report = api.evaluate(folder, load_spec(data, assignments or []), split=cast(Any, split))
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        if report["seen"]:
            print(f"left out {counted(report['seen'], 'image')} that the model was trained or selected on")
        show(evaluation_view(report), sys.stdout)


@app.command()
def report(
    search: SearchArgument,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="By default NAME-report.html.")] = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Write one self-contained HTML page about a search."""
    from nasflow import api

    out = out or Path(f"{Path(search).resolve().name}-report.html")
    api.Search(search).report(out)
    print(out)
