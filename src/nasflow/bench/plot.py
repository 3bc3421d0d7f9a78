"""An SVG plot of regret against the number of children."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from nasflow.records.outputs import BenchRow
from nasflow.report.chart import COLOURS, Axis, Series, chart

MAX_POINTS = 500  # Each curve is thinned to at most this many points.
SMALLEST_SHARE = 1e-3  # The logarithmic axis stops at this fraction of the largest regret.


def regret_plot(results: Sequence[BenchRow], label: str) -> str:
    """Return an SVG of each strategy's mean regret, with a band of one standard error."""
    floor = SMALLEST_SHARE * max(max(row["curve_mean"]) for row in results)
    series = []
    for row, colour in zip(results, cycle(COLOURS)):
        shown = np.unique(np.linspace(0, len(row["curve_mean"]) - 1, MAX_POINTS).astype(int))
        mean, error, xs = np.take(row["curve_mean"], shown), np.take(row["curve_stderr"], shown), (shown + 1).tolist()
        high, middle, low = (np.maximum(mean + side * error, floor).tolist() for side in (1, 0, -1))
        series += [
            Series("", xs + xs[::-1], high + low[::-1], colour, "band"),
            Series(row["strategy"], xs, middle, colour),
        ]
    return str(chart("Regret", series, Axis("children", whole=True), Axis(label, log=True)))
