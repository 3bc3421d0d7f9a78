"""An SVG plot of regret against the number of children."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from nasflow.records.outputs import BenchRow
from nasflow.views.html.plots import COLOURS, Axis, Figure, Series

MAX_POINTS = 500  # Each curve is thinned to at most this many points.
SMALLEST_SHARE = 1e-3  # The logarithmic axis stops at this fraction of the largest regret.


def regret_plot(results: Sequence[BenchRow], label: str) -> str:
    """Return an SVG of each strategy's mean regret, with a band of one standard error."""
    import vl_convert  # Every command imports this module, and only this function needs the library.

    floor = SMALLEST_SHARE * max(max(row["curve_mean"]) for row in results)
    series = []
    for row, colour in zip(results, cycle(COLOURS)):
        shown = np.unique(np.linspace(0, len(row["curve_mean"]) - 1, MAX_POINTS).astype(int))
        mean, error, xs = np.take(row["curve_mean"], shown), np.take(row["curve_stderr"], shown), (shown + 1).tolist()
        high, middle, low = (np.maximum(mean + side * error, floor).tolist() for side in (1, 0, -1))
        name = _printable(row["strategy"])
        series += [Series("", xs, high, colour, "band", lows=low), Series(name, xs, middle, colour)]
    figure = Figure("Regret", "", series, Axis("children", whole=True), Axis(_printable(label), log=True))
    plot: dict[str, Any] = figure.vega_lite() | {
        "width": 440,
        "height": 260,
        "resolve": {"scale": {"color": "independent"}},
    }
    # The report's legends are HTML, so a file needs Vega's own.
    bands, lines, _ = plot["layer"]
    scale = {"domain": [each.label for each in figure.legend], "range": [each.colour for each in figure.legend]}
    lines["encoding"]["color"] = {"field": "label", "scale": scale, "legend": {"title": None, "labelFontSize": 12}}
    if any(len(each.xs) > 1 for each in series):  # A line's dots carry only its tooltips, which a file lacks.
        plot["layer"] = [bands, lines]
    return vl_convert.vegalite_to_svg(plot, allowed_base_urls=[])


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))
