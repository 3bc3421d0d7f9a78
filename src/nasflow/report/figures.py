"""The report's charts."""

from bisect import insort
from collections.abc import Iterator
from itertools import cycle
from math import log2
from statistics import fmean
from typing import Any, NamedTuple

from markupsafe import Markup

from nasflow.records.outputs import Status
from nasflow.records.trial import Trial
from nasflow.report.chart import COLOURS, Axis, Series, chart
from nasflow.search.front import front_of
from nasflow.search.journal.ledger import Ledger
from nasflow.search.manifest import Manifest
from nasflow.search.ranking import Ranked, ranked_architectures
from nasflow.search.standings import TOPS

HIGHLIGHT_COLOUR, FAINT_COLOUR = "#1f2933", "#9aa5b1"
CURVES_SHOWN = 30  # At most this many children's learning curves are drawn, besides the best child's.
MAX_ENTROPY_POINTS = 400


class Figure(NamedTuple):
    """A chart with its title and caption."""

    title: str
    caption: str
    svg: Markup


class Figures:
    """Builds the report's charts for one search."""

    def __init__(self, manifest: Manifest, ledger: Ledger, status: Status) -> None:
        self.manifest, self.ledger, self.metric, self.status = manifest, ledger, manifest.metric, status
        self.colours = dict(zip((each.label for each in manifest.strategies), cycle(COLOURS), strict=False))
        self.children = {name: [t for t in ledger.trials if t.is_child and t.strategy == name] for name in self.colours}
        if self.metric.name != "perplexity":
            self.score_axis = Axis(f"validation {self.metric.title}", lambda value: f"{100 * value:.4g}%")
        elif self.metric.by_character:
            self.score_axis = Axis(
                "validation bits per character", lambda value: f"{log2(value):.2f}" if value > 0 else "", log=True
            )
        else:
            self.score_axis = Axis("validation perplexity", log=True)

    def of_search(self) -> list[Figure]:
        """Return the charts of the search stage, leaving out any that have no data."""
        figures = [self._top(count) for count in TOPS]
        figures += [self._sizes(), *self._generations(), self._entropy(), self._children_curves()]
        return [figure for figure in figures if figure.svg]

    def of_front(self) -> list[Figure]:
        """Return the chart of score against latency or against the objective's cost, if the search has either."""
        spec, ledger = self.manifest.spec, self.ledger
        if not (spec.objective or spec.is_timed):
            return []
        name = spec.objective or "latency_ms"

        def cost(trial: Trial) -> float:
            if name == "latency_ms":
                return trial.latency_ms or 0
            return trial.cost or (ledger.results[trial.id].params if name == "params" else 0) or 0

        def series(label: str, ranked: list[Ranked], colour: str, style: Any) -> Series:
            shown = [each for each in ranked if cost(each.trial)]
            return Series(label, [cost(each.trial) for each in shown], [each.score for each in shown], colour, style)

        children = [
            Ranked(trial.model_copy(update={"cost": cost(trial)}), score)
            for trial, score in ranked_architectures(ledger, self.metric)
        ]
        finals = [Ranked(t, score) for t in ledger.trials if t.is_final and (score := ledger.score(t)) is not None]
        stock = sorted((c for c in children if spec.space.is_stock(c.trial.canonical)), key=lambda c: cost(c.trial))
        lines = [
            series("children", children, FAINT_COLOUR, "dots"),
            series("their front", front_of(children, self.metric), HIGHLIGHT_COLOUR, "steps"),
            series("stock networks", stock, COLOURS[4], "marks"),
            series("trained winners", [each for each in finals if not each.trial.is_baseline], COLOURS[0], "marks"),
            series(
                f"trained {self.manifest.task.baseline_title}",
                [f for f in finals if f.trial.is_baseline],
                COLOURS[1],
                "marks",
            ),
        ]
        title = {"latency_ms": "latency", "params": "parameters"}.get(name, "multiply-adds")
        axis = Axis("milliseconds", log=True) if name == "latency_ms" else Axis(title, _abbreviated_count, log=True)
        scored_by = "Children and stock networks are scored by a probe. " if spec.space.shortlisted else ""
        names = ", ".join(each.trial.canonical.rpartition(":")[0] for each in stock)
        named = f"From the left, the stock networks are {names}. " if stock else ""
        timed_on = f"Timed on {self.status['timed_on']}." if self.status["timed_on"] else ""
        figure = _figure(f"Score against {title}", scored_by + named + timed_on, lines, axis, self.score_axis)
        return [figure] if figure.svg else []

    def of_training(self) -> list[Figure]:
        """Return the score and loss curves of the final trainings of the winner and the baseline."""
        finals = [t for t in self.ledger.trials if t.is_final and t.id in self.ledger.results]
        latest = {"baseline" if trial.is_baseline else "winner": trial for trial in finals}
        latest |= {"winner": self.ledger.winner} if self.ledger.winner else {}
        figures = [
            _figure(
                title,
                "",
                [self._curve(t, key, name, c) for (name, t), c in zip(latest.items(), COLOURS, strict=False)],
                Axis("epoch", whole=True),
                axis,
            )
            for title, key, axis in [
                ("Final training: score", "validation", self.score_axis),
                ("Final training: loss", "loss", Axis("training loss")),
            ]
        ]
        return [figure for figure in figures if figure.svg]

    def _top(self, count: int) -> Figure:
        series = [
            Series(name, *self._top_so_far(children, count), self.colours[name], "steps")
            for name, children in self.children.items()
        ]
        title = "Best so far" if count == 1 else f"Mean of the top {count} so far"
        return _figure(
            title, "Of distinct networks, by their first score.", series, Axis("children", whole=True), self.score_axis
        )

    def _top_so_far(self, trials: list[Trial], count: int) -> tuple[list[int], list[float]]:
        """Return the points of a step chart: the children so far, against the mean of their `count` best scores."""
        seen, top, xs, ys = set[str](), list[float](), list[int](), list[float]()
        for trial in trials:
            if (score := self.ledger.score(trial)) is None or trial.canonical in seen:
                continue
            seen.add(trial.canonical)
            insort(top, score, key=lambda each: -self.metric.fitness(each))
            del top[count:]
            if len(top) == count and fmean(top) not in ys[-1:]:
                xs.append(trial.child + 1)
                ys.append(fmean(top))
        return ([*xs, len(trials)], [*ys, ys[-1]]) if xs else ([], [])

    def _sizes(self) -> Figure:
        """Chart each network's score against its size, or against its child number if all sizes are equal."""
        ranked = ranked_architectures(self.ledger, self.metric)
        points = [(self.ledger.results[trial.id].params or 0, score, trial.strategy) for trial, score in ranked]
        front: list[tuple[int, float]] = []
        for params, score, _ in points:
            if not front or params < front[0][0]:
                front.insert(0, (params, score))
        if len({params for params, _, _ in points}) == 1:
            children = [(trial.child + 1, score, trial.strategy) for trial, score in ranked]
            return _figure(
                "Every network",
                "They all have the same size.",
                self._dots(children),
                Axis("child", whole=True),
                self.score_axis,
            )
        series = [
            *self._dots(points),
            Series("Pareto front", [x for x, _ in front], [y for _, y in front], HIGHLIGHT_COLOUR, "steps"),
        ]
        caption = "No network is both smaller and better than one on the front."
        return _figure(
            "Score against size", caption, series, Axis("parameters", _abbreviated_count, log=True), self.score_axis
        )

    def _dots(self, points: list[tuple[int, float, str]]) -> list[Series]:
        by_strategy = {name: [point for point in points if point[2] == name] for name in self.colours}
        return [
            Series(name, [p[0] for p in by_strategy[name]], [p[1] for p in by_strategy[name]], colour, "dots")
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
                Series("", xs + xs[::-1], column["max"] + column["min"][::-1], colour, "band"),
                Series("", xs, column["mean"], colour),
            ]
            yield _figure(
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
        return _figure("The controller's entropy", caption, series, Axis("children", whole=True), Axis("nats a child"))

    def _children_curves(self) -> Figure:
        results = self.ledger.results
        trained = [
            t
            for children in self.children.values()
            for t in children
            if t.id in results and len(results[t.id].curve) > 1
        ]
        series = [
            self._curve(trial, "loss", "", self.colours[trial.strategy], faint=True)
            for trial in trained[:: len(trained) // CURVES_SHOWN + 1]
        ]
        if best := max(
            trained, key=lambda t: self.metric.fitness(self.ledger.score(t) or self.metric.worst), default=None
        ):
            series.append(self._curve(best, "loss", "the best score", HIGHLIGHT_COLOUR))
        return _figure(
            "Children's learning curves",
            f"Up to {CURVES_SHOWN}, spread over the search.",
            series,
            Axis("epoch", whole=True),
            Axis("training loss", log=True),
        )

    def _curve(self, trial: Trial, key: str, label: str, colour: str, faint: bool = False) -> Series:
        points = [point for point in self.ledger.results[trial.id].curve if getattr(point, key) is not None]
        return Series(
            label,
            [at.epoch for at in points],
            [getattr(at, key) for at in points],
            colour,
            "faint" if faint else "line",
        )


def _figure(title: str, caption: str, series: list[Series], x: Axis, y: Axis) -> Figure:
    return Figure(title, caption, chart(title, series, x, y))


def _abbreviated_count(count: float) -> str:
    return f"{count / 1e6:g}M" if count >= 1e6 else f"{count / 1e3:g}k" if count >= 1e3 else f"{count:g}"
