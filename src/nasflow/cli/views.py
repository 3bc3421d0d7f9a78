"""Plain text for people. No markup is interpreted, so names and errors come out as they are."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from nasflow.errors import NasflowError
from nasflow.search.journal import Journal
from nasflow.search.records import Manifest
from nasflow.spaces.blueprint import Blueprint, Layer
from nasflow.trial import CurvePoint, Result


def heading(manifest: Manifest, journal: Journal) -> str:
    data, done = manifest.data, len(journal.ledger.results)
    counts = ", ".join(f"{count:,} {split}" for split, count in data.counts.items())
    counts += " (held out, as the source has no test split)" if data.test_held_out else ""
    resumed = f"; {done:,} trials already done" if done else ""
    return f"{journal.store.location}: {data.shape} images in {len(data.classes)} classes, {counts}{resumed}"


def epoch(point: CurvePoint) -> str:
    validation = "" if point.validation is None else f", validation {percent(point.validation)}"
    return f"epoch {point.epoch}: loss {point.loss:.4f}{validation}"


def outcome(result: Result) -> str:
    if result.score is None:
        return f"failed ({result.error})"
    return f"{percent(result.score)} in {result.train_seconds:.1f} s"


def status(report: dict[str, Any]) -> str:
    counts = report["trials"]
    stage = f" in the {report['stage']} stage" if report["state"] != "finished" and report["stage"] else ""
    lines = [
        f"{report['name']}: {report['state']}{stage}, {counts['succeeded'] + counts['failed']:,} of "
        f"{counts['planned']:,} trials done, {counts['failed']:,} failed, {clock(report['train_seconds'])} of training"
    ]
    lines += _waiting(report)
    if report["strategies"]:
        bests = [(row, row["best"] or {}) for row in report["strategies"]]
        rows = [[row["name"], row["children"], percent(b.get("validation")), b.get("genotype", "")] for row, b in bests]
        lines += ["", table(["strategy", "children", "best", "genotype"], rows)]
    if winner := report["winner"]:
        settings = ", ".join(f"{key} {winner['training'][key]:g}" for key in ("epochs", "lr", "weight_decay"))
        lines += [
            "",
            f"winner      {winner['genotype']} ({winner['params']:,} parameters)",
            f"training    {settings}",
            f"validation  {percent(winner['validation'])}",
            f"test        {percent(winner['test'])}",
            f"weights     {winner['model']}",
        ]
    if report["error"]:
        lines += ["", report["error"]]
    if report["state"] in ("interrupted", "cancelled"):
        lines += ["", "Run the same command to resume."]
    return "\n".join(lines)


def progress(report: dict[str, Any]) -> list[str]:
    counts, best = report["trials"], (report["best"] or {}).get("validation")
    done = f"{counts['succeeded'] + counts['failed']:,} of {counts['planned']:,} trials done"
    return [f"{done}, {counts['failed']:,} failed, best {percent(best)}", *_waiting(report)]


def print_ending(report: dict[str, Any]) -> None:
    if report["error"]:
        raise NasflowError(report["error"])
    print(f"\n{status(report)}")


def trials(rows: list[dict[str, Any]], grid_keys: list[str]) -> str:
    cells = []
    for row in rows:
        notes = [] if row["stage"] == "search" else [f"{key}={row['training'][key]}" for key in grid_keys]
        notes += [f"reuses {row['reuses']}"] if row["reuses"] is not None else []
        notes += [f"test {percent(row['test'])}"] if row["test"] is not None else []
        notes += [row["error"]] if row["error"] else []
        seconds = "-" if row["train_seconds"] is None else f"{row['train_seconds']:.1f}"
        cells.append(
            [
                row["id"],
                row["strategy"],
                row["state"],
                percent(row["score"]),
                seconds,
                row["genotype"],
                ", ".join(notes),
            ]
        )
    return table(["id", "strategy", "state", "score", "seconds", "genotype", "notes"], cells)


def architecture(blueprint: Blueprint, canonical: str) -> str:
    layers = blueprint.layers
    rows = []
    for wires, layer in zip(_wiring(layers), layers, strict=True):
        inputs = (" + " if layer.merge == "sum" else ", ").join(layers[index].name for index in layer.inputs)
        rows.append([wires, layer.name, _operation(layer), layer.writes, f"{layer.params:,}", inputs])
    size = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in blueprint.size().items())
    return f"{table(['', 'layer', 'does', 'output', 'params', 'reads'], rows)}\n\n{size}\ncanonical form: {canonical}"


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    cells = [[str(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.2%}"


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def _waiting(report: dict[str, Any]) -> list[str]:
    return [f"waiting: {reason}" for reason in report["waiting"]]


def _operation(layer: Layer) -> str:
    if layer.op not in ("conv", "pool"):
        return layer.op
    stride = "" if layer.stride == (1, 1) else f" stride {layer.stride[0]}x{layer.stride[1]}"
    return f"{layer.op} {layer.kernel[0]}x{layer.kernel[1]}{stride}"


def _wiring(layers: list[Layer]) -> list[str]:
    """A column for each live output: `o` starts it, `|` carries it down and `+` is where a layer reads it."""
    last_reader = {source: index for index, layer in enumerate(layers) for source in layer.inputs}
    lanes: list[int | None] = []
    rows = []
    for index, layer in enumerate(layers):
        marks = ["+" if lane in layer.inputs else " " if lane is None else "|" for lane in lanes]
        lanes = [None if lane is None or last_reader[lane] == index else lane for lane in lanes]
        if None not in lanes:
            lanes.append(None)
            marks.append(" ")
        own = lanes.index(None)
        lanes[own], marks[own] = index, "o"
        joined = [column for column, mark in enumerate(marks) if mark in "+o"]
        left, right = (" ".join(marks)[: 2 * joined[0]], " ".join(marks)[2 * joined[-1] + 1 :])
        rows.append(left + "-".join(marks[joined[0] : joined[-1] + 1]).replace(" ", "-") + right)
    return rows
