"""Regret against children as an SVG, which needs no plotting library."""

from collections.abc import Mapping
from html import escape
from itertools import cycle
from math import ceil, floor, log10

import numpy as np
from numpy.typing import ArrayLike

from nasflow.bench.regret import Regret

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]  # Okabe and Ito's
LEFT, TOP, WIDTH, HEIGHT, LEGEND = 80, 20, 520, 340, 220
MAX_POINTS = 500
MAX_DECADES = 4


def regret_plot(results: Mapping[str, Regret], label: str) -> str:
    """On a logarithmic scale, with a band of one standard error. What is too small to show lies on the axis."""
    children = max(len(each.curve_mean) for each in results.values())
    positive = [value for each in results.values() for value in each.curve_mean if value > 0] or [1.0]
    high = ceil(log10(max(positive)))
    low = min(high - 1, max(high - MAX_DECADES, floor(log10(min(positive)))))

    def across(count: ArrayLike) -> np.ndarray:
        return np.asarray(LEFT + np.multiply(count, WIDTH / children))

    def down(regret: ArrayLike) -> np.ndarray:
        return np.asarray(TOP + HEIGHT * (high - np.log10(np.clip(regret, 10.0**low, 10.0**high))) / (high - low))

    marks = [
        _text(LEFT + WIDTH / 2, TOP + HEIGHT + 42, "children", "middle"),
        f'<g transform="rotate(-90)">{_text(-TOP - HEIGHT / 2, 20, label, "middle")}</g>',
    ]
    for power in range(low, high + 1):
        y = float(down(10.0**power))
        marks.append(f'<path d="M{LEFT} {y:.1f}h{WIDTH}" stroke="#ddd"/>')
        marks.append(_text(LEFT - 8, y + 4, f"{'≤ ' * (power == low)}{10.0**power:g}", "end"))
    for count in sorted({round(children * fifth / 5) for fifth in range(6)}):
        marks.append(_text(float(across(count)), TOP + HEIGHT + 20, f"{count:,}", "middle"))
    for place, ((name, each), colour) in enumerate(zip(results.items(), cycle(COLOURS))):
        shown = np.unique(np.linspace(0, len(each.curve_mean) - 1, MAX_POINTS).astype(int))
        x, mean, error = across(shown + 1), np.take(each.curve_mean, shown), np.take(each.curve_stderr, shown)
        band = f"{_points(x, down(mean + error))} {_points(x[::-1], down(mean - error)[::-1])}"
        marks.append(f'<polygon points="{band}" fill="{colour}" opacity="0.2"/>')
        marks.append(f'<polyline points="{_points(x, down(mean))}" fill="none" stroke="{colour}" stroke-width="2"/>')
        marks.append(f'<g fill="{colour}">{_text(LEFT + WIDTH + 16, TOP + 10 + 20 * place, name, "start")}</g>')
    size = f'width="{LEFT + WIDTH + LEGEND}" height="{TOP + HEIGHT + 56}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *marks, "</svg>\n"])


def _text(x: float, y: float, words: str, anchor: str) -> str:
    printable = "".join(filter(str.isprintable, words))
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(printable)}</text>'


def _points(xs: np.ndarray, ys: np.ndarray) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
