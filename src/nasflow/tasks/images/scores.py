"""A classifier's confusion matrix, and the scores and intervals that follow from it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nasflow.records.intervals import Interval, wilson_interval
from nasflow.records.outputs import ClassScores
from nasflow.tasks.images.mistake_costs import MistakeCosts

Labels = NDArray[np.int64]

DRAWS = 2000  # An interval comes from this many reweightings of the examples.
# This many imagined right answers, and as many wrong ones, are spread over the classes when an interval is drawn.
# Without them, a class with no mistakes would count as certain to have none.
PRIOR_EXAMPLES = 1.0
PRIOR_COSTLY = 0.5  # Each costly confusion gets this much of an imagined mistake too.


@dataclass(frozen=True)
class Confusion:
    """A confusion matrix, kept as a list of its cells that are not 0, since there may be thousands of classes."""

    labels: Labels
    predicted: Labels
    counts: NDArray[Any]
    classes: int

    @classmethod
    def of(cls, labels: Labels, predicted: Labels, classes: int) -> Self:
        cells, counts = np.unique(labels * classes + predicted, return_counts=True)
        return cls(cells // classes, cells % classes, counts, classes)

    @classmethod
    def from_cells(cls, cells: list[tuple[int, int, int]], classes: int) -> Self:
        labels, predicted, counts = np.array(cells).T
        return cls(labels, predicted, counts, classes)

    def cells(self) -> list[tuple[int, int, int]]:
        return list(zip(self.labels.tolist(), self.predicted.tolist(), self.counts.tolist(), strict=True))

    def matrix(self) -> NDArray[np.int64]:
        """Return the whole matrix, with a row for each true class and a column for each predicted class."""
        matrix = np.zeros((self.classes, self.classes), np.int64)
        matrix[self.labels, self.predicted] = self.counts
        return matrix

    def score(self, metric: str, costs: MistakeCosts | None = None) -> float:
        examples, guesses, right = self._totals()
        if metric == "balanced_accuracy":
            return float(np.mean(right[examples > 0] / examples[examples > 0]))
        if metric == "macro_f1":
            occurs = examples + guesses > 0
            return float(np.mean(2 * right[occurs] / (examples + guesses)[occurs]))
        if metric == "accuracy" or not costs:
            return float(right.sum() / examples.sum())
        paid = examples - right
        for label, predicted, cost in costs.confusions:
            paid[label] += (cost - 1) * self.counts[(self.labels == label) & (self.predicted == predicted)].sum()
        weights = costs.class_weights(examples)
        return float(1 - weights @ paid / (weights @ examples))

    def interval(self, metric: str, costs: MistakeCosts | None = None) -> Interval:
        """Return the score's 95% interval: Wilson's for accuracy, and a Bayesian bootstrap's for the other metrics."""
        score = self.score(metric, costs)
        if metric == "accuracy":
            return wilson_interval(score, int(self.counts.sum()))
        present = np.unique(self.labels)
        others = np.roll(present, 1) if len(present) > 1 else (present + 1) % self.classes
        costly = [each[:2] for each in costs.confusions if each[0] in present] if costs else []
        true, rivals = np.array(costly if metric == "weighted_accuracy" else [], np.int64).reshape(-1, 2).T
        padded = replace(
            self,
            labels=np.r_[self.labels, present, present, true],
            predicted=np.r_[self.predicted, present, others, rivals],
        )
        counts = np.r_[
            self.counts, np.full(2 * len(present), PRIOR_EXAMPLES / len(present)), np.full(len(true), PRIOR_COSTLY)
        ]
        rng = np.random.RandomState(0)
        scores = [
            replace(padded, counts=rng.gamma(counts, size=len(counts))).score(metric, costs) for _ in range(DRAWS)
        ]
        low, high = np.quantile(scores, [0.025, 0.975]).tolist()
        return min(low, score), max(high, score)

    def by_class(self, names: list[str]) -> list[ClassScores]:
        """Return each class's precision and recall. Either is None if it would divide by 0."""
        return [
            ClassScores(
                name=name,
                examples=round(examples),
                precision=right / guesses if guesses else None,
                recall=right / examples if examples else None,
            )
            for name, (examples, guesses, right) in zip(names, np.transpose(self._totals()).tolist(), strict=True)
        ]

    def _totals(self) -> list[NDArray[Any]]:
        """Count each class's examples, the predictions of that class, and those of them that are right."""
        right = self.counts * (self.labels == self.predicted)
        parts = [(self.labels, self.counts), (self.predicted, self.counts), (self.labels, right)]
        return [np.bincount(classes, counts, self.classes) for classes, counts in parts]
