"""The commands that use a search's results: export, predict and report."""

import json
import sys
from pathlib import Path
from typing import Annotated, cast

import typer

from nasflow import api
from nasflow.cli.options import ContextOption, JsonOption, KubeconfigOption, SearchArgument
from nasflow.records.metric import Metric, MetricName
from nasflow.report import views

app = typer.Typer()

FolderArgument = Annotated[Path, typer.Argument(metavar="DIR", help="The exported model's folder.")]


@app.command()
def export(
    search: SearchArgument,
    folder: FolderArgument,
    trial: Annotated[int | None, typer.Option(metavar="ID", help="Another of the winners that `status` lists.")] = None,
    int8: Annotated[bool, typer.Option("--int8", help="Also write and measure model.int8.onnx.")] = False,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Write the winner, or the best so far, as PyTorch code, weights and ONNX."""
    opened = api.Search(search)
    card = opened.export(folder, trial=trial, int8=int8)
    scores, source = card["scores"], card["provenance"]
    metric = Metric(cast(MetricName, scores["metric"]), by_character=card["preprocessing"].get("unit") == "character")
    if source["stage"] != "final" and trial is None:
        print(f"there is no final model yet, so this is trial {source['trial']}, the best so far", file=sys.stderr)
    elif trial is None and not opened.status()["winner"]:
        print(f"the search has not finished, so this is trial {source['trial']}, the best so far", file=sys.stderr)
    shown = ", ".join(
        f"{split} {metric.show(score)}"
        for split, score in [("validation", scores["validation"]), ("test", scores["test"])]
    )
    print(f"{folder}: {card['params']:,} parameters, {shown}")
    print("model.py and model.onnx give the trained model's outputs")
    if "latency_ms" in card:
        print(f"model.onnx takes {views.latency(card['latency_ms'])} on {card['timed_on']}")
    if quantised := card.get("int8"):
        print(
            f"model.int8.onnx: validation {metric.show(quantised['validation'])}, "
            f"test {metric.show(quantised['test'])}, "
            f"{views.latency(quantised['latency_ms'])} against {views.latency(quantised['float_latency_ms'])} here"
        )


@app.command()
def predict(
    folder: FolderArgument,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Images, folders of them, or text files.")],
    as_json: JsonOption = False,
) -> None:
    """Label images, or score text, with an exported model."""
    rows = api.predict(folder, files)
    cells = [[f"{value:.4f}" if isinstance(value, float) else value for value in row.values()] for row in rows]
    print(json.dumps(rows, indent=2) if as_json else views.table(list(rows[0]), cells))


@app.command()
def report(
    search: SearchArgument,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="By default NAME-report.html.")] = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Write one self-contained HTML page about a search."""
    out = out or Path(f"{Path(search).resolve().name}-report.html")
    api.Search(search).report(out)
    print(out)
