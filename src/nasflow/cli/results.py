"""The commands that use a search's results: export, predict, evaluate and report; and audit."""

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
    formats: Annotated[
        list[str] | None, typer.Option("--format", metavar="NAME", help="Also write openvino, ncnn or kserve.")
    ] = None,
    recalls: Annotated[
        list[str] | None, typer.Option("--recall", metavar="CLASS=0.95", help="Find this share of that class.")
    ] = None,
    costs: Annotated[
        list[str] | None, typer.Option("--cost", metavar="TRUE:PREDICTED=10", help="Decide by the least expected cost.")
    ] = None,
    trust_code: Annotated[bool, typer.Option("--trust-code", help="Allow running the search's stored code.")] = False,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Write the winner, or the best so far, as PyTorch code, weights and ONNX."""
    from nasflow import api
    from nasflow.records.cards import CommandCard
    from nasflow.views.terminal.results import export_view

    opened = api.Search(search)
    recall: dict[str, Any] = {name: share for name, _, share in (each.rpartition("=") for each in recalls or [])}
    cost: dict[str, dict[str, Any]] = {}
    for pair, _, value in (each.rpartition("=") for each in costs or []):
        true, colon, predicted = pair.partition(":")
        cost.setdefault(true, {})[predicted] = value if colon else None
    exported = opened.export(
        folder, trial=trial, int8=int8, trust_code=trust_code, format=formats or (), recall=recall, cost=cost
    )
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
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Images, folders or tables of them, or texts.")],
    top: Annotated[str | None, typer.Option(metavar="K", help="Give the K likeliest classes, or `all`.")] = None,
    heatmaps: Annotated[Path | None, typer.Option(metavar="OUT", help="Draw where the model looks into OUT.")] = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Predict for images, or score text, with an exported model."""
    from nasflow import api
    from nasflow.views.terminal.results import flat_predictions, predictions_view
    from nasflow.views.terminal.spreadsheet import write_rows

    if as_json and as_csv:
        raise InputError("give either --json or --csv")
    count = int(top) if top and top.isdecimal() else cast(Any, top)
    rows = api.predict(folder, files, top=count, probabilities=as_csv, heatmaps=heatmaps)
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
def audit(
    data: Annotated[str, typer.Argument(metavar="DATA", help="Photos or a spec, as `run` takes.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The page; by default NAME-audit.html.")] = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find likely wrong labels, outliers and the photos to label next. None of your files is changed."""
    from nasflow import api
    from nasflow.spec.loading import load_spec
    from nasflow.views.terminal.results import audit_view

    spec = load_spec(data, assignments or [])
    report = api.audit(spec, page=out or Path(f"{spec.name}-audit.html"))
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        show(audit_view(report), sys.stdout)


@app.command()
def report(
    search: SearchArgument,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="By default NAME-report.html.")] = None,
    photos: Annotated[bool, typer.Option(help="Whether the page shows any of the data's images.")] = True,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Write one self-contained HTML page about a search."""
    from nasflow import api

    out = out or Path(f"{Path(search).resolve().name}-report.html")
    api.Search(search).report(out, photos=photos)
    print(out)
