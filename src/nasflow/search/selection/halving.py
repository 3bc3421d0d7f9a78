"""Asynchronous successive halving, in the form that stops children rather than pausing them (Li and others, 2020).

A rung is an epoch at which children are compared and the weaker children are stopped. A child's trial carries the
score that it must reach at each rung, so a worker never has to ask the controller.
"""

from bisect import insort
from statistics import fmean, median

from nasflow.records.metric import Metric
from nasflow.records.trial import Result
from nasflow.spec.budget import EarlyStopping

MAX_REPORTS = 1_000_000  # A command's rungs go up to this many reports of its metric.


class SuccessiveHalving:
    """The children's scores at each rung, from which the cutoffs for new children are computed."""

    def __init__(self, settings: EarlyStopping, epochs: int | None, metric: Metric) -> None:
        """Set out the rungs below `epochs`, which is None if the children's command decides how long they train."""
        self.longest = epochs or 0  # No child is known to train for more epochs than this.
        self.factor, self.metric = settings.factor, metric
        self.scores: dict[int, list[tuple[float, float]]] = {}  # Each rung's scores and costs, best score first.
        rung = settings.first_epoch
        while rung < (epochs or MAX_REPORTS):
            self.scores[rung] = []
            rung *= settings.factor
        # Each child that trained to the end adds its final fitness and its fitness at each rung.
        self.finishers: list[tuple[float, dict[int, float]]] = []

    def add(self, result: Result, cost: float | None = None) -> None:
        """Record the scores of a child that was trained rather than reused."""
        if result.score is None:
            return
        self.longest = max(self.longest, len(result.curve))
        scores = {rung: result.curve[rung - 1].validation for rung in self.scores if rung <= len(result.curve)}
        reached = {rung: score for rung, score in scores.items() if score is not None}
        for rung, score in reached.items():
            insort(self.scores[rung], (score, cost or 0), key=lambda entry: -self.metric.fitness(entry[0]))
        if result.state == "succeeded":
            fitnesses = {rung: self.metric.fitness(score) for rung, score in reached.items()}
            self.finishers.append((self.metric.fitness(result.score), fitnesses))

    def cutoffs(self, cost: float | None = None, epochs: int | None = None) -> dict[int, float | None]:
        """Return the score that a new child must reach at each rung, or None where too few children have reached it.

        To go on, a child must be among the best 1 / factor of the children that reached the rung, itself included.
        A child that has a `cost` is compared only with children that cost no more, so that cheap ones survive.
        """
        cutoffs = {}
        for rung, entries in self.scores.items():
            if rung >= (epochs or self.longest):
                break
            rivals = entries if cost is None else [entry for entry in entries if entry[1] <= cost]
            cutoffs[rung] = rivals[place - 1][0] if (place := (len(rivals) + 1) // self.factor) else None
        return cutoffs

    def expected_fitness(self, stopped: Result) -> float:
        """Estimate the final fitness of a stopped child.

        The estimate assumes that the child would have improved by the same ratio as the children that finished, and is
        capped at their median fitness. If the fitnesses differ in sign, the child gains the same amount instead.
        """
        assert stopped.score is not None
        rung, fitness = len(stopped.curve), self.metric.fitness(stopped.score)
        if not (pairs := [(final, by_rung[rung]) for final, by_rung in self.finishers if rung in by_rung]):
            return fitness
        finals, at_rung = zip(*pairs, strict=True)
        if min(fitness, *finals, *at_rung) < 0 < max(fitness, *finals, *at_rung):
            return float(min(fitness + fmean(finals) - fmean(at_rung), median(finals)))
        gain = fmean(finals) / fmean(at_rung) if fmean(at_rung) else 1
        return float(min(gain * fitness, median(finals)))
