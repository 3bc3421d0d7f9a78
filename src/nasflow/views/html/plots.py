"""Line and scatter plots as Vega-Lite specifications. Users' text goes only into data, never into an expression."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

# All but the last are from the Okabe-Ito palette, which suits colour-blind readers.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195"]
HIGHLIGHT_COLOUR, FAINT_COLOUR = "#1f2933", "#9aa5b1"
MANY_DOTS = 500  # A series with at least this many dots draws them smaller and fainter.
LOG_RATIO = 4  # An axis is logarithmic only if its largest value is over this many times its smallest.

# A plain wheel or touch is left to scroll the page.
ZOOM = {
    "name": "zoom",
    "bind": "scales",
    "select": {
        "type": "interval",
        "zoom": "wheel![event.ctrlKey || event.metaKey]",
        "translate": "[pointerdown[event.pointerType === 'mouse'], window:pointerup] > window:pointermove!",
    },
}
CONFIG = {
    "font": "system-ui, sans-serif",
    "aria": False,  # A label for each of thousands of dots would be slow, and of no use to a screen reader.
    "view": {"stroke": None},
    "axis": {
        "domain": False,
        "ticks": False,
        "gridColor": "#eef1f4",
        "labelColor": "#3e4c59",
        "labelFontSize": 12,
        "labelPadding": 6,
        "labelSeparation": 6,
        "titleColor": "#3e4c59",
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titleLimit": 240,
        "titlePadding": 8,
    },
}
MARKS = {
    "band": {"type": "area", "opacity": 0.18},
    "faint": {"type": "line", "strokeWidth": 1, "opacity": 0.35},
    "line": {"type": "line"},
    "steps": {"type": "line", "interpolate": "step-after"},
}
Style = Literal["line", "faint", "steps", "dots", "marks", "band"]


class Series(NamedTuple):
    """One set of points in a plot, and the style in which to draw it."""

    label: str  # A series with an empty label is left out of the legend.
    xs: Sequence[float]
    ys: Sequence[float]
    colour: str
    style: Style = "line"
    trials: Sequence[int] = ()  # These are the ids of the points' trials, which the tooltips name.
    lows: Sequence[float] = ()  # A band reaches from these values up to `ys`.


class Axis(NamedTuple):
    """The title, number format and scale of a plot's axis."""

    title: str
    show: str = "format({}, ',.6~g')"  # This Vega expression formats the value that replaces the braces.
    log: bool = False
    whole: bool = False  # If this is set, the ticks of a linear axis fall on whole numbers.
    names: Sequence[str] = ()  # If these are given, the values are positions in this list.


class Figure(NamedTuple):
    """A plot with its title and caption. A figure with no points is false."""

    title: str
    caption: str
    series: list[Series]
    x: Axis
    y: Axis

    def __bool__(self) -> bool:
        return any(each.xs for each in self.series)

    @property
    def legend(self) -> list[Series]:
        return [each for each in self.series if each.label and each.xs]

    def vega_lite(self) -> dict[str, Any]:
        """Return the specification. Its points are in the data set `series`, which a live page replaces."""
        series = [each for each in self.series if each.xs]
        layers: list[dict[str, Any]] = [
            {
                "transform": [{"filter": f"datum.style === '{style}'"}],
                "mark": mark,
                "encoding": {"detail": {"field": "number"}} | ({"y2": {"field": "low"}} if style == "band" else {}),
            }
            for style, mark in MARKS.items()
            if any(each.style == style for each in series)
        ]
        dots = {key: {"field": key, "type": "quantitative", "scale": None} for key in ("size", "opacity")}
        tooltip = {"tooltip": {"field": "tip"}}
        return {
            "datasets": {"series": [_columns(number, each) for number, each in enumerate(series)]},
            "data": {"name": "series"},
            "params": [
                {"name": f"{channel}Axis", "value": {"title": axis.title, "names": list(axis.names)}}
                for channel, axis in (("x", self.x), ("y", self.y))
            ],
            "transform": [{"flatten": ["x", "y", "low", "trial"]}, {"calculate": self._tooltip(), "as": "tip"}],
            "encoding": {
                "x": _channel("x", self.x, [x for each in series for x in each.xs]),
                "y": _channel("y", self.y, [y for each in series for y in (*each.ys, *each.lows)]),
                "color": {"field": "colour", "type": "nominal", "scale": None},
            },
            "layer": [*layers, {"mark": "circle", "encoding": dots | tooltip, "params": [ZOOM]}],
            "config": CONFIG,
        }

    def _tooltip(self) -> str:
        lines = [
            r"(datum.label ? datum.label + '\n' : '')",
            r"(isValid(datum.trial) ? 'trial ' + datum.trial + '\n' : '')",
            rf"xAxis.title + ': ' + {_shown('x', self.x, 'datum.x')} + '\n'",
            f"yAxis.title + ': ' + (isValid(datum.low) ? {_shown('y', self.y, 'datum.low')} + ' to ' : '')",
            _shown("y", self.y, "datum.y"),
        ]
        return " + ".join(lines)


def _columns(number: int, series: Series) -> dict[str, Any]:
    """Return a series as one row of lists. A line's points become invisible dots, which carry its tooltips."""
    size, opacity = 150, 0.0
    if series.style == "marks":
        size, opacity = 110, 1
    elif series.style == "dots" or len(series.xs) == 1:
        size, opacity = (40, 0.75) if len(series.xs) < MANY_DOTS else (10, 0.35)
    return {
        "number": number,
        "label": series.label,
        "colour": series.colour,
        "style": series.style,
        "size": size,
        "opacity": opacity,
        "x": series.xs,
        "y": series.ys,
        "low": series.lows,
        "trial": series.trials,
    }


def _channel(name: str, axis: Axis, values: list[float]) -> dict[str, Any]:
    scale: dict[str, Any] = {"zero": False}
    ticks: dict[str, Any] = {"tickCount": 5}
    is_labelled = "datum.label"  # Vega leaves the label of a crowded logarithmic tick empty.
    if axis.log and min(values) > 0 and max(values) > LOG_RATIO * min(values):
        scale = {"type": "log"}
    elif axis.names:
        scale["domain"] = [-0.5, len(axis.names) - 0.5]
        ticks |= {"values": list(range(len(axis.names))), "tickCount": len(axis.names), "labelLimit": 100}
    elif axis.whole:
        is_labelled, ticks["tickMinStep"] = "datum.value % 1 === 0", 1
    scale |= {"nice": False, "padding": 0 if axis.names else 10}
    ticks["labelExpr"] = f"{is_labelled} ? {_shown(name, axis, 'datum.value')} : ''"
    return {"field": name, "type": "quantitative", "title": axis.title, "scale": scale, "axis": ticks, "stack": None}


def _shown(channel: str, axis: Axis, value: str) -> str:
    return f"{channel}Axis.names[{value}]" if axis.names else axis.show.format(value)
