"""The report's section on how far the winner can be trusted: its interval, its leads and its mistakes."""

from collections import Counter
from typing import Any

from nasflow.records.metric import Metric
from nasflow.records.storage import read_intact_record
from nasflow.records.trial import Result
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import Manifest
from nasflow.search.selection.certainty import interval_of, leads
from nasflow.search.setup import data_changes
from nasflow.tasks.images.scores import Confusion
from nasflow.tasks.images.task import ImageTask
from nasflow.views.terminal.status import lead_sentence

MOST_IN_MATRIX = 16  # With more classes, the matrix has only those that are most often in a mistake.


def trust_section(manifest: Manifest, journal: Journal) -> dict[str, Any] | None:
    """Return the values for trust.html.jinja, or None unless the search has a winner with a test score."""
    ledger, metric, names = journal.ledger, manifest.metric, manifest.task.labels
    if not (winner := ledger.standing_winner) or (result := ledger.results[winner.id]).test is None:
        return None
    scores = [metric.show_tested(result.test, interval_of(manifest, result))]
    section = {"scores": scores, "leads": [lead_sentence(each, metric) for each in leads(manifest, ledger)]}
    if not result.confusion:
        return section | {"classes": _older_class_rows(result, names), "matrix": None, "mistakes": []}
    confusion = Confusion.from_cells(result.confusion, len(names))
    if metric.name != "accuracy":
        # The stored matrix does not say which groups its mistakes are in, so it gives no interval for groups.
        has_groups = isinstance(manifest.task, ImageTask) and manifest.task.test_groups
        interval = None if has_groups else confusion.interval("accuracy")
        scores.append(Metric().show_tested(confusion.score("accuracy"), interval))
    present = [each for each in confusion.by_class(names) if each["examples"]]
    listed = read_intact_record(journal.store, data_changes.KEY, data_changes.FileList) if result.mistakes else None
    files = dict(enumerate(listed.splits.get("test", []))) if listed else {}
    return section | {
        "classes": sorted(present, key=lambda each: each["recall"] or 0),
        "matrix": _matrix(result.confusion, names),
        "mistakes": [
            vars(each)
            | {
                "file": files.get(each.row, f"test image {each.row}"),
                "label": names[each.label],
                "predicted": names[each.predicted],
            }
            for each in result.mistakes or []
        ],
    }


def _matrix(cells: list[tuple[int, int, int]], names: list[str]) -> dict[str, Any]:
    """Return the shown classes' names, and for each a row of counts with their shares of the class."""
    counts, examples, mistakes = {}, Counter[int](), Counter[int]()
    for label, predicted, count in cells:
        counts[label, predicted] = count
        examples[label] += count
        mistakes.update(dict.fromkeys((label, predicted), count * (label != predicted)))
    shown = sorted(number for number, _ in mistakes.most_common(MOST_IN_MATRIX))
    rows = [
        [(count := counts.get((row, column), 0), count / (examples[row] or 1)) for column in shown] for row in shown
    ]
    return {"names": [names[number] for number in shown], "rows": rows, "of": len(mistakes)}


def _older_class_rows(result: Result, names: list[str]) -> list[dict[str, Any]]:
    """Return each class's recall from a result of format 3, which has no confusion matrix."""
    rows: list[dict[str, Any]] = [
        {"name": name, "examples": errors.count, "precision": None, "recall": 1 - errors.wrong / errors.count}
        | {"mistaken_for": "" if errors.mistaken_for is None else names[errors.mistaken_for]}
        for name, errors in zip(names, result.classes or [], strict=False)
        if errors.count
    ]
    return sorted(rows, key=lambda row: row["recall"])
