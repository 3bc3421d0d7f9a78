"""The text that `data`, `export`, `predict` and `evaluate` print."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from nasflow.common.wording import counted
from nasflow.data.labels import some
from nasflow.errors import printable
from nasflow.records.cards import ModelCard
from nasflow.records.metric import Metric
from nasflow.records.outputs import DataReport, Evaluation
from nasflow.views.terminal.status import latency, table

MAX_CLASSES = 50
MOST_ROWS = 30  # Only this many classes are listed, the worst first.
MOST_COLUMNS = 12  # A confusion matrix of more classes is too wide for a terminal.
MOST_WRONG = 10


def data_view(report: DataReport) -> str:
    counts = f"{report['train']:,} train, {report['validation']:,} validation, {report['test']:,} test"
    lines = [f"{report['description']}: {counts}"]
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
        lines.append(f"model.onnx takes {latency(card['latency_ms'])} on {card['timed_on']}")
    if quantised := card.get("int8"):
        lines.append(
            f"model.int8.onnx: validation {metric.show(quantised['validation'])}, "
            f"test {metric.show_tested(quantised['test'], quantised.get('test_interval'))}, "
            f"{latency(quantised['latency_ms'])} against {latency(quantised['float_latency_ms'])} here"
        )
    return "\n".join([*lines, *(f"warning: {each}" for each in card.get("warnings", []))])


def flat_predictions(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Turn each row's further guesses into the columns label_2, probability_2, label_3 and so on."""
    return [
        {key: value for key, value in row.items() if key != "top"}
        | {
            f"{key}_{rank}": value
            for rank, guess in enumerate(row.get("top", [])[1:], 2)
            for key, value in guess.items()
        }
        for row in rows
    ]


def predictions_view(rows: Sequence[Mapping[str, Any]]) -> str:
    flat = flat_predictions(rows)
    cells = [[f"{value:.4f}" if isinstance(value, float) else value for value in row.values()] for row in flat]
    return printable(table([*flat[0]], cells))


def evaluation_view(report: Evaluation) -> str:
    examples = counted(report["examples"], "image" if "accuracy" in report else "token")
    lines = [examples if report["split"] == "all" else f"{examples} of the data's {report['split']} split"]
    lines.append(Metric(report["metric"]).show_tested(report["score"], report["score_interval"]))
    if "accuracy" in report:
        lines += [Metric().show_tested(report["accuracy"], report["interval"])] * (report["metric"] != "accuracy")
        lines += [f"the probabilities are off by {100 * report['calibration_error']:.1f} points on average", ""]
        lines += _class_lines(report)
    return printable("\n".join([*lines, *(f"warning: {each}" for each in report["warnings"])]))


def _class_lines(report: Evaluation) -> list[str]:
    show, classes, wrong = Metric().show, report["classes"], report["wrong"]
    present = sorted((each for each in report["by_class"] if each["examples"]), key=lambda each: each["recall"] or 0)
    rows = [[each["name"], f"{each['examples']:,}", show(each["precision"]), show(each["recall"])] for each in present]
    lines = [table(["class", "images", "precision", "recall"], rows[:MOST_ROWS])]
    lines += [f"and {len(rows) - MOST_ROWS:,} more, which --json lists"] * (len(rows) > MOST_ROWS)
    if len(classes) <= MOST_COLUMNS:
        matrix = [[name, *row] for name, row in zip(classes, report["confusion"], strict=True) if any(row)]
        lines += ["", table(["taken for:", *classes], matrix)]
    if wrong:
        rows = [[each["file"], each["label"], each["predicted"], f"{each['probability']:.2f}"] for each in wrong]
        lines += ["", table(["most confidently wrong", "label", "taken for", "probability"], rows[:MOST_WRONG])]
        lines += [f"and {len(rows) - MOST_WRONG:,} more, which --json lists"] * (len(rows) > MOST_WRONG)
    return lines
