"""Line and scatter charts as SVG."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from typing import Literal

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

# All but the last are from the Okabe-Ito palette, which suits colour-blind readers.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195"]
# These are the plot area's size and margins, in pixels.
LEFT, TOP, WIDTH, HEIGHT, RIGHT, BOTTOM = 66, 10, 440, 230, 24, 46
LEGEND_ROW, LETTER = 18, 7  # These are a legend row's height and a letter's width, in pixels.
MAX_TICK_INTERVALS = 6  # This limit applies only to a linear axis.
MANY_DOTS = 500  # A series with at least this many dots draws them smaller and fainter.


@dataclass(frozen=True)
class Series:
    """One set of points in a chart, and the style in which to draw it."""

    label: str  # A series with an empty label is left out of the legend.
    xs: Sequence[float]
    ys: Sequence[float]
    colour: str
    style: Literal["line", "dashed", "faint", "steps", "dots", "marks", "band"] = "line"


@dataclass(frozen=True)
class Axis:
    """The title, tick format and scale of a chart's axis."""

    title: str
    show: Callable[[float], str] = "{:,g}".format
    log: bool = False  # A logarithmic scale is used only if the values are positive and span a wide range.
    whole: bool = False  # If this is set, the ticks of a linear axis fall on whole numbers.


class _Scale:
    """The mapping from an axis's values to pixels, with the values at which ticks are drawn."""

    def __init__(self, axis: Axis, values: Sequence[float], start: float, length: float) -> None:
        low, high = min(values), max(values)
        self.log = axis.log and low > 0 and high > 4 * low
        if low == high:
            low, high = low - (abs(low) / 20 or 1), high + (abs(high) / 20 or 1)
        self.start, self.length = start, length
        self.low, self.high = self._transformed([low, high])
        margin = 0.03 * (self.high - self.low)
        self.low, self.high = self.low - margin, self.high + margin
        if self.log:
            multiples = (1, 2, 5) if high < 300 * low else (1,)
            ticks = [factor * 10.0**power for power in range(floor(self.low), ceil(self.high)) for factor in multiples]
        else:
            min_step = (high - low) / MAX_TICK_INTERVALS
            power = 10.0 ** floor(log10(min_step))
            round_step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= min_step)
            step = max(1, round_step) if axis.whole else round_step
            ticks = [number * step for number in range(floor(low / step), ceil(high / step) + 1)]
        self.ticks = [tick for tick in ticks if self.low <= self._transformed([tick])[0] <= self.high]

    def pixels(self, values: Sequence[float]) -> list[float]:
        shares = (self._transformed(values) - self.low) / (self.high - self.low)
        return list((self.start + self.length * shares).round(1).tolist())

    def _transformed(self, values: Sequence[float]) -> NDArray[np.float64]:
        return np.log10(values) if self.log else np.asarray(values, np.float64)


def chart(title: str, series: Sequence[Series], x: Axis, y: Axis) -> Markup:
    """Return an SVG chart of the series, or empty markup if there is nothing to draw."""
    if not (series := [line for line in series if len(line.xs)]):
        return Markup()
    x_scale = _Scale(x, [value for line in series for value in line.xs], LEFT, WIDTH)
    y_scale = _Scale(y, [value for line in series for value in line.ys], TOP + HEIGHT, -HEIGHT)
    marks = [text(LEFT + WIDTH / 2, TOP + HEIGHT + 36, x.title)]
    marks.append(Markup('<g transform="rotate(-90)">{}</g>').format(text(-TOP - HEIGHT / 2, 13, y.title)))
    for tick, pixel in zip(y_scale.ticks, y_scale.pixels(y_scale.ticks), strict=True):
        marks += [
            Markup(f'<path d="M{LEFT} {pixel}h{WIDTH}" stroke="#e4e7eb"/>'),
            text(LEFT - 6, pixel + 4, y.show(tick), "end"),
        ]
    for tick, pixel in zip(x_scale.ticks, x_scale.pixels(x_scale.ticks), strict=True):
        marks += [
            Markup(f'<path d="M{pixel} {TOP}v{HEIGHT}" stroke="#f1f3f5"/>'),
            text(pixel, TOP + HEIGHT + 17, x.show(tick)),
        ]
    marks += [_marks(line, x_scale.pixels(line.xs), y_scale.pixels(line.ys)) for line in series]
    legend = list(_legend([line for line in series if line.label]))
    height = max((row for row, _ in legend), default=TOP + HEIGHT + BOTTOM - 10) + 10
    return svg(title, LEFT + WIDTH + RIGHT, height, [*marks, *(mark for _, mark in legend)])


def svg(title: str, width: float, height: float, marks: Sequence[Markup]) -> Markup:
    """Wrap the marks in an `<svg>` element."""
    head = '<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="{0}" viewBox="0 0 {1} {2}" width="{1}" '
    head += 'font-family="system-ui, sans-serif" font-size="12" fill="#3e4c59" style="background: white">{3}</svg>'
    return Markup(head).format(title, width, height, Markup("\n").join(marks))


def text(x: float, y: float, words: str, anchor: str = "middle") -> Markup:
    """Return an SVG `<text>` element, with the words escaped and unprintable characters dropped."""
    printable = "".join(filter(str.isprintable, words))
    return Markup(f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{{}}</text>').format(printable)


def _marks(series: Series, xs: list[float], ys: list[float]) -> Markup:
    """Return the SVG path that draws a series through the given pixel coordinates."""
    points = list(dict.fromkeys(zip(xs, ys, strict=True))) if series.style == "dots" else list(zip(xs, ys, strict=True))
    pen = f'fill="none" stroke="{series.colour}" stroke-linecap="round" stroke-linejoin="round"'
    if series.style in ("dots", "marks") or len(points) == 1:
        width, opacity = (10, 1) if series.style == "marks" else (6, 0.75) if len(points) < MANY_DOTS else (2.5, 0.35)
        dots = "".join(f"M{x} {y}h0" for x, y in points)
        return Markup(f'<path d="{dots}" {pen} stroke-width="{width}" stroke-opacity="{opacity}"/>')
    step = "H{}V{}" if series.style == "steps" else "L{} {}"
    path = "M{} {}".format(*points[0]) + "".join(step.format(*point) for point in points[1:])
    if series.style == "band":
        return Markup(f'<path d="{path}" fill="{series.colour}" opacity="0.18"/>')
    strokes = {"dashed": 'stroke-width="1.5" stroke-dasharray="5 4"', "faint": 'stroke-width="1" stroke-opacity="0.35"'}
    return Markup(f'<path d="{path}" {pen} {strokes.get(series.style, _DEFAULT_STROKE)}/>')


_DEFAULT_STROKE = 'stroke-width="2"'


def _legend(series: Sequence[Series]) -> Iterator[tuple[int, Markup]]:
    """Yield the y coordinate and the markup of each legend entry, starting a new row when a row is full."""
    x, y = LEFT, TOP + HEIGHT + BOTTOM + 10
    for line in series:
        width = 40 + LETTER * len(line.label)
        if x > LEFT and x + width > LEFT + WIDTH + RIGHT:
            x, y = LEFT, y + LEGEND_ROW
        ends = [x + 10.0] if line.style in ("dots", "marks") else [x, x + 18.0]
        yield y, _marks(line, ends, [y - 4.0] * len(ends)) + text(x + 24, y, line.label, "start")
        x += width
