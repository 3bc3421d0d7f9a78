"""Asynchronous successive halving, in the form that stops children rather than pausing them (Li and others, 2020).

A rung is an epoch at which children are compared and the weaker children are stopped. A child's trial carries the
score that it must reach at each rung, so a worker never has to ask the controller.
"""

from bisect import insort
from statistics import fmean, median

from nasflow.records.metric import Metric
from nasflow.records.trial import Result
from nasflow.spec.budget import EarlyStopping


class SuccessiveHalving:
    """The children's scores at each rung, from which the cutoffs for new children are computed."""

    def __init__(self, settings: EarlyStopping, epochs: int, metric: Metric) -> None:
        self.factor, self.metric = settings.factor, metric
        self.scores: dict[int, list[tuple[float, float]]] = {}  # Each rung's scores and costs, best score first.
        rung = settings.first_epoch
        while rung < epochs:
            self.scores[rung] = []
            rung *= settings.factor
        # Each child that trained to the end adds its final fitness and its fitness at each rung.
        self.finishers: list[tuple[float, dict[int, float]]] = []

    def add(self, result: Result, cost: float | None = None) -> None:
        """Record the scores of a child that was trained rather than reused."""
        if result.score is None:
            return
        points = (result.curve[rung - 1] for rung in self.scores if rung <= len(result.curve))
        reached = {point.epoch: point.validation for point in points if point.validation is not None}
        for rung, score in reached.items():
            insort(self.scores[rung], (score, cost or 0), key=lambda entry: -self.metric.fitness(entry[0]))
        if result.state == "succeeded":
            fitnesses = {rung: self.metric.fitness(score) for rung, score in reached.items()}
            self.finishers.append((self.metric.fitness(result.score), fitnesses))

    def cutoffs(self, cost: float | None = None) -> dict[int, float | None]:
        """Return the score that a new child must reach at each rung, or None where too few children have reached it.

        To go on, a child must be among the best 1 / factor of the children that reached the rung, itself included.
        A child that has a `cost` is compared only with children that cost no more, so that cheap ones survive.
        """
        cutoffs = {}
        for rung, entries in self.scores.items():
            rivals = entries if cost is None else [entry for entry in entries if entry[1] <= cost]
            cutoffs[rung] = rivals[place - 1][0] if (place := (len(rivals) + 1) // self.factor) else None
        return cutoffs

    def expected_fitness(self, stopped: Result) -> float:
        """Estimate the final fitness of a stopped child.

        The estimate assumes that the child would have improved by the same ratio as the children that finished, and is
        capped at their median fitness.
        """
        assert stopped.score is not None
        rung = stopped.curve[-1].epoch
        final_fitnesses = [final for final, _ in self.finishers]
        mean_at_rung = fmean(by_rung[rung] for _, by_rung in self.finishers)
        gain = fmean(final_fitnesses) / mean_at_rung if mean_at_rung else 1
        return min(gain * self.metric.fitness(stopped.score), median(final_fitnesses))
