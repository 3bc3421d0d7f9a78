"""Line and scatter charts as SVG."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from typing import Literal

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195"]  # mostly Okabe-Ito
LEFT, TOP, WIDTH, HEIGHT, RIGHT, BOTTOM = 66, 10, 440, 230, 24, 46
LEGEND_ROW, LETTER = 18, 7  # pixels


@dataclass(frozen=True)
class Series:
    """One set of points in a chart, and the style in which to draw it."""

    label: str  # a series with an empty label is left out of the legend
    xs: Sequence[float]
    ys: Sequence[float]
    colour: str
    style: Literal["line", "dashed", "faint", "steps", "dots", "band"] = "line"


@dataclass(frozen=True)
class Axis:
    """The title, tick format and scale of a chart's axis."""

    title: str
    show: Callable[[float], str] = "{:,g}".format
    log: bool = False
    whole: bool = False


class _Scale:
    def __init__(self, axis: Axis, values: Sequence[float], start: float, length: float) -> None:
        low, high = min(values), max(values)
        self.log = axis.log and low > 0 and high > 4 * low
        if low == high:
            low, high = low - (abs(low) / 20 or 1), high + (abs(high) / 20 or 1)
        self.start, self.length = start, length
        self.low, self.high = self._stretched([low, high])
        margin = 0.03 * (self.high - self.low)
        self.low, self.high = self.low - margin, self.high + margin
        if self.log:
            multiples = (1, 2, 5) if high < 300 * low else (1,)
            ticks = [each * 10.0**power for power in range(floor(self.low), ceil(self.high)) for each in multiples]
        else:
            power = 10.0 ** floor(log10((high - low) / 6))
            step = max(axis.whole, next(each * power for each in (1, 2, 5, 10) if each * power >= (high - low) / 6))
            ticks = [number * step for number in range(floor(low / step), ceil(high / step) + 1)]
        self.ticks = [tick for tick in ticks if self.low <= self._stretched([tick])[0] <= self.high]

    def pixels(self, values: Sequence[float]) -> list[float]:
        shares = (self._stretched(values) - self.low) / (self.high - self.low)
        return list((self.start + self.length * shares).round(1).tolist())

    def _stretched(self, values: Sequence[float]) -> NDArray[np.float64]:
        return np.log10(values) if self.log else np.asarray(values, np.float64)


def chart(title: str, series: Sequence[Series], x: Axis, y: Axis) -> Markup:
    """Return an SVG chart of the series, or empty markup if there is nothing to draw."""
    if not (series := [each for each in series if len(each.xs)]):
        return Markup()
    across = _Scale(x, [value for each in series for value in each.xs], LEFT, WIDTH)
    down = _Scale(y, [value for each in series for value in each.ys], TOP + HEIGHT, -HEIGHT)
    marks = [text(LEFT + WIDTH / 2, TOP + HEIGHT + 36, x.title)]
    marks.append(Markup('<g transform="rotate(-90)">{}</g>').format(text(-TOP - HEIGHT / 2, 13, y.title)))
    for tick, at in zip(down.ticks, down.pixels(down.ticks), strict=True):
        marks += [
            Markup(f'<path d="M{LEFT} {at}h{WIDTH}" stroke="#e4e7eb"/>'),
            text(LEFT - 6, at + 4, y.show(tick), "end"),
        ]
    for tick, at in zip(across.ticks, across.pixels(across.ticks), strict=True):
        marks += [
            Markup(f'<path d="M{at} {TOP}v{HEIGHT}" stroke="#f1f3f5"/>'),
            text(at, TOP + HEIGHT + 17, x.show(tick)),
        ]
    marks += [_marks(each, across.pixels(each.xs), down.pixels(each.ys)) for each in series]
    legend = list(_legend([each for each in series if each.label]))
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
    points = list(dict.fromkeys(zip(xs, ys, strict=True))) if series.style == "dots" else list(zip(xs, ys, strict=True))
    pen = f'fill="none" stroke="{series.colour}" stroke-linecap="round" stroke-linejoin="round"'
    if series.style == "dots" or len(points) == 1:
        width, opacity = (6, 0.75) if len(points) < 500 else (2.5, 0.35)
        dots = "".join(f"M{x} {y}h0" for x, y in points)
        return Markup(f'<path d="{dots}" {pen} stroke-width="{width}" stroke-opacity="{opacity}"/>')
    step = "H{}V{}" if series.style == "steps" else "L{} {}"
    path = "M{} {}".format(*points[0]) + "".join(step.format(*point) for point in points[1:])
    if series.style == "band":
        return Markup(f'<path d="{path}" fill="{series.colour}" opacity="0.18"/>')
    look = {"dashed": 'stroke-width="1.5" stroke-dasharray="5 4"', "faint": 'stroke-width="1" stroke-opacity="0.35"'}
    return Markup(f'<path d="{path}" {pen} {look.get(series.style, _THICK)}/>')


_THICK = 'stroke-width="2"'


def _legend(series: Sequence[Series]) -> Iterator[tuple[int, Markup]]:
    x, y = LEFT, TOP + HEIGHT + BOTTOM + 10
    for each in series:
        width = 40 + LETTER * len(each.label)
        if x > LEFT and x + width > LEFT + WIDTH + RIGHT:
            x, y = LEFT, y + LEGEND_ROW
        ends = [x + 10.0] if each.style == "dots" else [x, x + 18.0]
        yield y, _marks(each, ends, [y - 4.0] * len(ends)) + text(x + 24, y, each.label, "start")
        x += width
