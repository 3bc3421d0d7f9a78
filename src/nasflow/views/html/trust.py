"""The report's section on how far the winner can be trusted: its interval, its leads and its mistakes."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from nasflow.records.storage import read_intact_record
from nasflow.records.trial import ShownImage
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import Manifest
from nasflow.search.selection.certainty import interval_of, leads
from nasflow.search.setup import data_changes
from nasflow.targets.base import Chart, Section
from nasflow.views.html.plots import COLOURS, FAINT_COLOUR, Axis, Figure, Series, Style
from nasflow.views.terminal.status import lead_sentence

MOST_IN_MATRIX = 12  # With more classes, the matrix has those of the commonest mistakes. It then fits a phone.


def trust_section(manifest: Manifest, journal: Journal, photos: bool) -> dict[str, Any] | None:
    """Return the values for trust.html.jinja, or None unless the search has a winner with a test score."""
    ledger, metric, names = journal.ledger, manifest.metric, manifest.task.labels
    if not (winner := ledger.standing_winner) or (result := ledger.results[winner.id]).test is None:
        return None
    section = target.section(result) if (target := manifest.task.target) else Section()
    listed = read_intact_record(journal.store, data_changes.KEY, data_changes.FileList) if photos else None
    files = dict(enumerate(listed.splits.get("test", []))) if listed else {}

    def shown(image: ShownImage) -> dict[str, Any]:
        answers = {key: names[own] for key in ("label", "predicted") if isinstance(own := getattr(image, key), int)}
        return vars(image) | answers | {"file": files.get(image.row, f"test image {image.row}")}

    return {
        "score": metric.show_tested(result.test, interval_of(manifest, result)),
        "leads": [lead_sentence(each, metric) for each in leads(manifest, ledger)],
        "section": section,
        "figures": [*map(_figure, section.charts)],
        "matrix": _matrix(section.confusion, names) if section.confusion else None,
        "mistakes": [*map(shown, result.mistakes or [])] * photos,
        "right": [*map(shown, result.right or [])] * photos,
    }


def _figure(chart: Chart) -> Figure:
    parts: list[tuple[Sequence[Sequence[float]], str, Style]] = [
        (chart.line, FAINT_COLOUR if chart.dots else COLOURS[0], "line"),
        (chart.dots, COLOURS[0], "dots"),
        (chart.marks, COLOURS[1], "marks"),
    ]
    series = [Series("", [x for x, _ in own], [y for _, y in own], colour, style) for own, colour, style in parts]
    x, y = (Axis(title, "format({}, '.1~%')") if chart.has_shares else Axis(title) for title in chart.axes)
    return Figure(chart.title, chart.caption, series, x, y)


def _matrix(cells: Sequence[tuple[int, int, int]], names: list[str]) -> dict[str, Any]:
    """Return the shown classes' names, and for each a row of counts with their shares of the class."""
    counts, examples, shown = {}, Counter[int](), set[int]()
    for label, predicted, count in sorted(cells, key=lambda cell: (cell[0] == cell[1], -cell[2])):
        counts[label, predicted] = count
        examples[label] += count
        if len(shown | {label, predicted}) <= MOST_IN_MATRIX:
            shown |= {label, predicted}
    order = sorted(shown)
    rows = [
        [(count := counts.get((row, column), 0), count / (examples[row] or 1)) for column in order] for row in order
    ]
    return {
        "names": [names[number] for number in order],
        "rows": rows,
        "of": len({each for pair in counts for each in pair}),
    }
