"""What the report and the terminal say about a model that gives each image one class."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from nasflow.common.wording import counted
from nasflow.records.metric import Metric
from nasflow.records.trial import Result
from nasflow.targets.base import Chart, Section, Table, shown_share
from nasflow.targets.confusion import Confusion

MOST_PAIRS = 10


def class_section(names: list[str], result: Result) -> Section:
    """Return the report's sentences, tables and charts for a tested classifier."""
    if not result.confusion:
        return Section(tables=[_older_classes(names, result)] if result.classes else [])
    confusion, found = Confusion.from_cells(result.confusion, len(names)), result.findings or {}
    accuracy, sentences, charts = confusion.score("accuracy"), [], []
    if accuracy != result.test:
        sentences.append(f"It has {Metric().show_tested(accuracy, found.get('interval'))}.")
    if "positive" in found:
        sentences.append(operating_point(found))
    if "curve" in found:
        recall = 1 - found["misses"] / max(1, found["positives"])
        point = found["false_alarms"] / max(1, confusion.counts.sum() - found["positives"]), recall
        caption = "The dot is the model's operating point. `export --recall` and `--cost` move it along the curve."
        axes = "false alarms, of the other images", f"recall of {found['positive']}"
        charts.append(
            Chart("Recall against false alarms", caption, axes, found["curve"], marks=[point], has_shares=True)
        )
    present = sorted(
        (each for each in confusion.by_class(names) if each["examples"]), key=lambda each: each["recall"] or 0
    )
    rows = [
        [each["name"], f"{each['examples']:,}", shown_share(each["precision"]), shown_share(each["recall"])]
        for each in present
    ]
    classes = Table("classes", "Every class, the worst recall first", ["class", "images", "precision", "recall"], rows)
    return Section(sentences, [*_pairs(names, result.confusion), classes], charts, result.confusion)


def _pairs(names: list[str], cells: Sequence[tuple[int, int, int]]) -> list[Table]:
    examples = Counter[int]()
    for label, _, count in cells:
        examples[label] += count
    rows = [
        [names[label], names[predicted], f"{count:,} of {examples[label]:,}"]
        for label, predicted, count in sorted(cells, key=lambda cell: -cell[2])
        if label != predicted
    ]
    table = Table("pairs", "The commonest mistakes", ["class", "taken for", "images"], rows[:MOST_PAIRS], named=2)
    return [table] if rows else []


def _older_classes(names: list[str], result: Result) -> Table:
    """Return each class's recall from a result of store format 3, which has no confusion matrix."""
    errors = [(name, each) for name, each in zip(names, result.classes or [], strict=False) if each.count]
    rows = [
        [
            name,
            "" if each.mistaken_for is None else names[each.mistaken_for],
            f"{each.count:,}",
            shown_share(1 - each.wrong / each.count),
        ]
        for name, each in sorted(errors, key=lambda pair: -pair[1].wrong / pair[1].count)
    ]
    header = ["class", "most often taken for", "images", "recall"]
    return Table("classes", "Every class, the worst recall first", header, rows, named=2)


def operating_point(found: Mapping[str, Any], subject: str = "It") -> str:
    """Say what a classifier's findings tell of its misses, its false alarms and their cost."""
    cost = f" Its mistakes cost {found['cost']:.3f} for each image." if "cost" in found else ""
    misses = f"{found['misses']:,} of {counted(found['positives'], 'image')} of {found['positive']}"
    return f"{subject} misses {misses}, and gives {counted(found['false_alarms'], 'false alarm')}.{cost}"
