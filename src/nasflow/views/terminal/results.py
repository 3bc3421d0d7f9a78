"""The text that `data`, `export`, `predict` and `evaluate` print."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from nasflow.common.labels import some
from nasflow.common.wording import counted
from nasflow.errors import printable
from nasflow.records.cards import ModelCard
from nasflow.records.metric import Metric
from nasflow.records.outputs import Audit, DataReport, Evaluation
from nasflow.targets.class_report import operating_point
from nasflow.views.terminal.status import latency, table

MAX_CLASSES = 50
MOST_ROWS = 30  # Only this many classes are listed, the worst first.
MOST_COLUMNS = 12  # A confusion matrix of more classes is too wide for a terminal.
MOST_WRONG = 10


def data_view(report: DataReport) -> str:
    counts = f"{report['train']:,} train, {report['validation']:,} validation, {report['test']:,} test"
    lines = [f"{report['description']}: {counts}"]
    if kind := report.get("target"):
        lines.append(f"the labels are read as data.target: {kind}; set that key to read them otherwise")
    if rows := [[name, f"{count:,}"] for name, count in zip(report["classes"], report["class_counts"], strict=False)]:
        more = [[f"and {len(rows) - MAX_CLASSES:,} more", ""]] * (len(rows) > MAX_CLASSES)
        lines += ["", table(["class", "training images"], rows[:MAX_CLASSES] + more)]
    by_reason = defaultdict(list)
    for each in report["left_out"]:
        by_reason[each["reason"]].append(each["file"])
    lines += [""] * bool(by_reason or report["warnings"])
    lines += [f"{len(files):,} left out ({reason}): {some(files)}" for reason, files in by_reason.items()]
    # A warning of files that were left out would repeat the lines above.
    lines += [
        f"warning: {each}" for each in report["warnings"] if not any(f"({reason}): " in each for reason in by_reason)
    ]
    return printable("\n".join(lines))


def export_view(card: ModelCard, folder: str) -> str:
    scores = card["scores"]
    metric = Metric(scores["metric"], by_character=card["preprocessing"].get("unit") == "character")
    lines = [
        f"{folder}: {card['params']:,} parameters, validation {metric.show(scores['validation'])}, "
        f"test {metric.show_tested(scores['test'], scores.get('test_interval'))}",
        "model.py and model.onnx give the trained model's outputs",
    ]
    if "latency_ms" in card:
        lines.append(f"{card['runtime']['files'][0]} takes {latency(card['latency_ms'])} on {card['timed_on']}")
    if card.get("runtime", {}).get("precision") == "int8":
        lines.append(f"the scores are those of {card['runtime']['files'][0]} in int8, which `predict` runs")
    if "positive" in (point := scores.get("operating_point", {})):
        lines.append(operating_point(point, "on the test split it"))
    if quantised := card.get("int8"):
        lines.append(
            f"model.int8.onnx: validation {metric.show(quantised['validation'])}, "
            f"test {metric.show_tested(quantised['test'], quantised.get('test_interval'))}, "
            f"{latency(quantised['latency_ms'])} against {latency(quantised['float_latency_ms'])} here"
        )
    return "\n".join([*lines, *(f"warning: {each}" for each in card.get("warnings", []))])


def flat_predictions(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Give each class, label or number a column, and further guesses the columns label_2, probability_2 and so on."""

    def flat(row: Mapping[str, Any]) -> dict[str, Any]:
        cells = {key: row[key] for key in ("file", "label", "probability") if key in row}
        cells |= {
            f"{key}_{rank}": value
            for rank, guess in enumerate(row.get("top", [])[1:], 2)
            for key, value in guess.items()
        }
        cells |= {
            key: "; ".join(value) if key == "present" else value
            for key, value in row.items()
            if key != "top" and not isinstance(value, dict)
        }
        for key, named in ((key, value) for key, value in row.items() if isinstance(value, dict)):
            cells |= {f"{key}.{name}" if name in cells else name: value for name, value in named.items()}
        return cells

    return [*map(flat, rows)]


def predictions_view(rows: Sequence[Mapping[str, Any]]) -> str:
    flat = flat_predictions(
        [{key: value for key, value in row.items() if key != "labels" or len(value) <= MOST_COLUMNS} for row in rows]
    )
    return printable(table([*flat[0]], [[*map(_cell, row.values())] for row in flat]))


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else f"{value:.4f}" if isinstance(value, float) else value


def evaluation_view(report: Evaluation) -> str:
    examples = counted(report["examples"], "image" if "wrong" in report else "token")
    lines = [examples if report["split"] == "all" else f"{examples} of the data's {report['split']} split"]
    lines.append(Metric(report["metric"]).show_tested(report["score"], report["score_interval"]))
    if "accuracy" in report:
        lines += [Metric().show_tested(report["accuracy"], report["interval"])] * (report["metric"] != "accuracy")
        lines += [f"the probabilities are off by {100 * report['calibration_error']:.1f} points on average"]
    lines += [operating_point(report)] if "positive" in report else []
    if "unknown" in report:
        lines += [f"{report['unknown']:.1%} of the images are unknown to the model; well over 3% is a sign of drift"]
    if "by_class" in report:
        lines += ["", *_class_lines(report)]
    if values := report.get("by_value"):
        lines += ["", table([*values[0]], [[*map(_cell, each.values())] for each in values])]
    if wrong := report.get("wrong"):
        header = ["most confidently wrong", "label", "taken for", "probability"][: len(wrong[0])]
        lines += ["", *_first(header, [[*map(_cell, each.values())] for each in wrong], MOST_WRONG)]
    return printable("\n".join([*lines, *(f"warning: {each}" for each in report["warnings"])]))


def _class_lines(report: Evaluation) -> list[str]:
    show, classes = Metric().show, report["classes"]
    present = sorted((each for each in report["by_class"] if each["examples"]), key=lambda each: each["recall"] or 0)
    rows = [[each["name"], f"{each['examples']:,}", show(each["precision"]), show(each["recall"])] for each in present]
    lines = _first(["class", "images", "precision", "recall"], rows, MOST_ROWS)
    if "confusion" in report and len(classes) <= MOST_COLUMNS:
        matrix = [[name, *row] for name, row in zip(classes, report["confusion"], strict=True) if any(row)]
        lines += ["", table(["taken for:", *classes], matrix)]
    return lines


def audit_view(report: Audit) -> str:
    likely = [[each["file"], each["label"], each["suggested"]] for each in report["suspects"] if each["is_likely"]]
    lists = {
        ("likely wrong", "label", "suggested"): likely,
        ("outlier", "label"): [[each["file"], each["label"]] for each in report["outliers"]],
        ("label next", "suggested"): [[each["file"], each["suggested"]] for each in report["label_next"]],
    }
    lines = [f"{len(likely):,} of {counted(len(report['suspects']), 'label')} may be wrong"]
    for header, rows in lists.items():
        lines += ["", *_first(header, rows, MOST_WRONG)] if rows else []
    lines += ["", f"Judge the photos in {report['page']}", *(f"warning: {each}" for each in report["warnings"])]
    return printable("\n".join(lines))


def _first(header: Sequence[str], rows: Sequence[Sequence[object]], most: int) -> list[str]:
    return [table(header, rows[:most]), *[f"and {len(rows) - most:,} more, which --json lists"] * (len(rows) > most)]
