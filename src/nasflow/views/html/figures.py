"""The report's charts."""

from bisect import insort
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from math import isfinite
from statistics import fmean
from typing import Any

from nasflow.records.curve import Curve
from nasflow.records.metric import Metric
from nasflow.records.outputs import Status
from nasflow.records.trial import Trial
from nasflow.search.journal.ledger import Ledger
from nasflow.search.manifest import Manifest
from nasflow.search.selection.front import front_of
from nasflow.search.selection.ranking import Ranked, ranked_architectures
from nasflow.search.selection.standings import TOPS
from nasflow.spec.model import COSTS
from nasflow.views.html.plots import COLOURS, FAINT_COLOUR, HIGHLIGHT_COLOUR, Axis, Figure, Series, Style

CURVES_SHOWN = 30  # At most this many children's learning curves are drawn, besides the best child's.
MAX_ENTROPY_POINTS = MAX_CURVE_POINTS = 400
ABBREVIATED = "format({}, '.4~s')"
EPOCHS, CHILDREN = Axis("epoch", whole=True), Axis("children", whole=True)


def score_axis(metric: Metric) -> Axis:
    if metric.goal:
        return Axis(metric.name)
    if metric.is_error:
        return Axis(f"validation {metric.title}", "format({}, ',.4~g')")
    if metric.is_cost:
        return Axis(f"validation {metric.title}", "format(1 - {}, '.3f')")
    if not metric.is_perplexity:
        return Axis(f"validation {metric.title}", "format({}, '.2~%')")
    if metric.by_character:
        return Axis("validation bits per character", "format(log({}) / LN2, '.3f')", log=True)
    return Axis("validation perplexity", "format({}, ',.4~r')", log=True)


def curve_figures(title: str, curves: Sequence[tuple[str, Curve, str]], metric: Metric) -> list[Figure]:
    """Return the plots of score and of loss for curves that each have a label and a colour, if they have points."""
    figures = [
        Figure(f"{title}: {name}", "", [_curve(curve, key, label, c) for label, curve, c in curves], EPOCHS, axis)
        for name, key, axis in [("score", "validation", score_axis(metric)), ("loss", "loss", Axis("training loss"))]
    ]
    return [*filter(None, figures)]


def top_so_far(ledger: Ledger, metric: Metric, children: list[Trial], count: int) -> tuple[list[int], list[float]]:
    """Return the points of a step plot: the children so far, against the mean of their `count` best scores."""
    seen, top, xs, ys = set[str](), list[float](), list[int](), list[float]()
    for number, trial in enumerate(children, 1):
        if (score := ledger.score(trial)) is None or trial.canonical in seen:
            continue
        seen.add(trial.canonical)
        if len(top) < count or metric.beats(score, top[-1]):
            insort(top, score, key=lambda each: -metric.fitness(each))
            del top[count:]
            if len(top) == count:
                xs.append(number)
                ys.append(fmean(top))
    return ([*xs, len(children)], [*ys, ys[-1]]) if xs and xs[-1] < len(children) else (xs, ys)


class Figures:
    """Builds the report's charts for one search."""

    def __init__(self, manifest: Manifest, ledger: Ledger, status: Status) -> None:
        self.manifest, self.ledger, self.metric, self.status = manifest, ledger, manifest.metric, status
        self.colours = dict(zip((each.label for each in manifest.strategies), cycle(COLOURS), strict=False))
        self.children = {name: [t for t in ledger.trials if t.is_child and t.strategy == name] for name in self.colours}
        self.score_axis, self.ranked = score_axis(self.metric), ranked_architectures(ledger, self.metric)

    def of_search(self) -> list[Figure]:
        """Return the charts of the search stage, leaving out any that have no data."""
        figures = [self._top(count) for count in TOPS]
        figures += [self._sizes(), *self._generations(), self._entropy(), self._children_curves()]
        return [*filter(None, figures)]

    def of_front(self) -> list[Figure]:
        """Return the chart of score against latency or against the objective's cost, if the search has either."""
        spec, ledger = self.manifest.spec, self.ledger
        if not (spec.objective or spec.is_timed):
            return []
        name = spec.objective or "latency_ms"

        def cost(trial: Trial) -> float:
            if name == "latency_ms" and spec.is_timed:
                return trial.latency_ms or 0
            return trial.cost or (ledger.results[trial.id].params if name == "params" else 0) or 0

        def series(label: str, ranked: list[Ranked], colour: str, style: Style) -> Series:
            shown = [each for each in ranked if cost(each.trial) or name not in COSTS]
            return _networks(label, shown, cost, colour, style)

        children = [Ranked(trial.model_copy(update={"cost": cost(trial)}), score) for trial, score in self.ranked]
        trained = (t for t in ledger.trials if t.is_final and (not t.promotion or t == ledger.standing_winner))
        finals = [Ranked(t, score) for t in trained if (score := ledger.score(t)) is not None]
        stock = sorted((c for c in children if spec.space.is_stock(c.trial.canonical)), key=lambda c: cost(c.trial))
        lines = [
            series("children", children, FAINT_COLOUR, "dots"),
            series("their front", front_of(children, self.metric), HIGHLIGHT_COLOUR, "steps"),
            series("stock networks", stock, COLOURS[4], "marks"),
            series("trained winners", [each for each in finals if not each.trial.is_baseline], COLOURS[0], "marks"),
            series(
                f"trained {'stock network' if spec.space.baseline_recipe else self.manifest.task.baseline_title}",
                [f for f in finals if f.trial.is_baseline],
                COLOURS[1],
                "marks",
            ),
        ]
        title = {"latency_ms": "latency", "params": "parameters", "multiply_adds": "multiply-adds"}.get(name, name)
        axis = Axis("milliseconds", log=True) if name == "latency_ms" else Axis(title, ABBREVIATED, log=True)
        if name not in COSTS:  # A command's own cost may be 0 or negative.
            axis = Axis(title)
        scored_by = "Children and stock networks are scored by a probe. " if spec.space.shortlisted else ""
        names = ", ".join(each.trial.canonical.rpartition(":")[0] for each in stock)
        named = f"From the left, the stock networks are {names}. " if stock else ""
        timed_on = f"Timed on {self.status['timed_on']}." if self.status["timed_on"] else ""
        figure = Figure(f"Score against {title}", scored_by + named + timed_on, lines, axis, self.score_axis)
        return [figure] if figure else []

    def of_training(self) -> list[Figure]:
        """Return the score and loss curves of the final trainings of the winner and the baseline."""
        finals = [t for t in self.ledger.trials if t.is_final and not t.promotion and t.id in self.ledger.results]
        latest = {"baseline" if trial.is_baseline else "winner": trial for trial in finals}
        latest |= {"winner": winner} if (winner := self.ledger.standing_winner) and not winner.promotion else {}
        curves = [(name, self.ledger.results[t.id].curve, c) for (name, t), c in zip(latest.items(), cycle(COLOURS))]
        return curve_figures("Final training", curves, self.metric)

    def _top(self, count: int) -> Figure:
        series = [
            Series(name, *top_so_far(self.ledger, self.metric, children, count), self.colours[name], "steps")
            for name, children in self.children.items()
        ]
        title = "Best so far" if count == 1 else f"Mean of the top {count} so far"
        kind = "probes" if self.manifest.spec.space.shortlisted else "first score"
        return Figure(title, f"Of distinct networks, by their {kind}.", series, CHILDREN, self.score_axis)

    def _sizes(self) -> Figure:
        """Chart each network's score against its size, or against its child number if all sizes are equal."""
        results, front = self.ledger.results, list[Ranked]()

        def size(trial: Trial) -> int:
            return results[trial.id].params or 0

        if len({size(each.trial) for each in self.ranked}) == 1:
            caption = "" if self.metric.goal else "They all have the same size."
            dots = self._dots(lambda trial: trial.child + 1)
            return Figure("Every network", caption, dots, Axis("child", whole=True), self.score_axis)
        for each in self.ranked:
            if not front or size(each.trial) < size(front[0].trial):
                front.insert(0, each)
        series = [*self._dots(size), _networks("Pareto front", front, size, HIGHLIGHT_COLOUR, "steps")]
        caption = "No network is both smaller and better than one on the front."
        return Figure("Score against size", caption, series, Axis("parameters", ABBREVIATED, log=True), self.score_axis)

    def _dots(self, x: Callable[[Trial], float]) -> list[Series]:
        return [
            _networks(name, [each for each in self.ranked if each.trial.strategy == name], x, colour, "dots")
            for name, colour in self.colours.items()
        ]

    def _generations(self) -> Iterator[Figure]:
        for strategy in self.status["strategies"]:
            rows: list[Any] = [row for row in strategy["generations"] if row["best"]]
            colour = self.colours[strategy["name"]]
            xs, column = (
                [row["generation"] for row in rows],
                {key: [row[key] for row in rows] for key in ("max", "min", "mean")},
            )
            series = [
                Series("", xs, column["max"], colour, "band", lows=column["min"]),
                Series("", xs, column["mean"], colour),
            ]
            yield Figure(
                f"Generations of {strategy['name']}",
                "The mean score, and its range.",
                series,
                Axis("generation", whole=True),
                self.score_axis,
            )

    def _entropy(self) -> Figure:
        """Chart the entropy of the RL policy over the search, averaging neighbouring children in a long search."""
        series = []
        for name, children in self.children.items():
            values = [trial.notes["entropy"] for trial in children if "entropy" in trial.notes]
            starts = range(0, len(values), len(values) // MAX_ENTROPY_POINTS + 1)
            series.append(
                Series(
                    name,
                    [at + 1 for at in starts],
                    [fmean(values[at : at + starts.step]) for at in starts],
                    self.colours[name],
                )
            )
        caption = "It falls as the policy settles, and rises when the space grows."
        return Figure("The controller's entropy", caption, series, CHILDREN, Axis("nats a child"))

    def _children_curves(self) -> Figure:
        results = self.ledger.results
        trained = [
            t
            for children in self.children.values()
            for t in children
            if t.id in results and len(results[t.id].curve) > 1
        ]
        key = "validation" if self.metric.goal else "loss"
        series = [
            _curve(results[trial.id].curve, key, "", self.colours[trial.strategy], "faint", trial.id)
            for trial in trained[:: len(trained) // CURVES_SHOWN + 1]
        ]
        finished = [trial for trial in trained if self.ledger.score(trial) is not None]
        if best := max(finished, key=lambda t: self.metric.fitness(self.ledger.score(t) or 0), default=None):
            series.append(_curve(results[best.id].curve, key, "the best score", HIGHLIGHT_COLOUR, id=best.id))
        return Figure(
            "Children's learning curves",
            f"Up to {CURVES_SHOWN}, spread over the search.",
            series,
            EPOCHS,
            self.score_axis if self.metric.goal else Axis("training loss", log=True),
        )


def _networks(label: str, ranked: list[Ranked], x: Callable[[Trial], float], colour: str, style: Style) -> Series:
    trials = [each.trial for each in ranked]
    return Series(label, [*map(x, trials)], [each.score for each in ranked], colour, style, [t.id for t in trials])


def _curve(curve: Curve, key: str, label: str, colour: str, style: Style = "line", id: int | None = None) -> Series:
    points = [point for point in curve if (value := getattr(point, key)) is not None and isfinite(value)]
    points = points[:: -(len(points) // MAX_CURVE_POINTS + 1)][::-1]  # Thinning keeps the last point.
    trials = [] if id is None else [id] * len(points)
    return Series(label, [at.epoch for at in points], [getattr(at, key) for at in points], colour, style, trials)
