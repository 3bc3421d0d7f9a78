"""A classifier's confusion matrix, and the scores and intervals that follow from it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nasflow.records.metric import Interval, wilson_interval
from nasflow.records.outputs import ClassScores
from nasflow.targets.costs import MistakeCosts

Labels = NDArray[np.int64]

DRAWS = 2000  # An interval comes from this many reweightings of the examples.
# This many imagined right answers, and as many wrong ones, are spread over the classes when an interval is drawn.
# Without them, a class with no mistakes would count as certain to have none.
PRIOR_EXAMPLES = 1.0
PRIOR_COSTLY = 0.5  # Each costly confusion gets this much of an imagined mistake too.


def numbered_groups(names: Sequence[str]) -> list[int]:
    """Number each example's group, with -1 for an example that is alone. Return nothing if all of them are alone."""
    sizes = Counter(filter(None, names))
    numbers = {name: number for number, name in enumerate(sorted(name for name in sizes if sizes[name] > 1))}
    return [numbers.get(name, -1) for name in names] if numbers else []


@dataclass(frozen=True)
class Confusion:
    """A confusion matrix, kept as a list of its cells that are not 0, since there may be thousands of classes."""

    labels: Labels
    predicted: Labels
    counts: NDArray[Any]
    classes: int
    groups: Labels | None = None  # If the examples have groups, each has cells of its own. -1 stands for no group.

    @classmethod
    def of(cls, labels: Labels, predicted: Labels, classes: int, groups: Sequence[int] = ()) -> Self:
        """Count the examples. `groups` numbers their groups as `numbered_groups` does."""
        offsets = (np.array(groups) + 1) * classes**2 if groups else 0
        cells, counts = np.unique(offsets + labels * classes + predicted, return_counts=True)
        own, cells = np.divmod(cells, classes**2)
        return cls(cells // classes, cells % classes, counts, classes, own - 1 if groups else None)

    @classmethod
    def from_cells(cls, cells: list[tuple[int, int, int]], classes: int) -> Self:
        labels, predicted, counts = np.array(cells).T
        return cls(labels, predicted, counts, classes)

    def cells(self) -> list[tuple[int, int, int]]:
        totals = Counter[tuple[int, int]]()
        for label, predicted, count in np.c_[self.labels, self.predicted, self.counts].tolist():
            totals[label, predicted] += count
        return [(*cell, count) for cell, count in sorted(totals.items())]

    def matrix(self) -> NDArray[np.int64]:
        """Return the whole matrix, with a row for each true class and a column for each predicted class."""
        matrix = np.zeros((self.classes, self.classes), np.int64)
        np.add.at(matrix, (self.labels, self.predicted), self.counts)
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
        """Return the score's 95% interval, from a Bayesian bootstrap that reweights each group as a whole.

        The accuracy of examples without groups gets Wilson's interval.
        """
        score = self.score(metric, costs)
        if metric == "accuracy" and self.groups is None:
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
        imagined = np.r_[np.full(2 * len(present), PRIOR_EXAMPLES / len(present)), np.full(len(true), PRIOR_COSTLY)]
        groups = np.full(len(self.counts), -1) if self.groups is None else self.groups
        is_grouped, group_count, rng = groups >= 0, groups.max() + 1, np.random.RandomState(0)
        # An imagined answer stands for a group of the mean size, or a perfect score on four clips would look certain.
        mean_size = self.counts.sum() / (group_count + self.counts[~is_grouped].sum())

        def drawn() -> NDArray[Any]:
            counts = rng.gamma(self.counts)
            counts[is_grouped] = self.counts[is_grouped] * rng.gamma(1, size=group_count)[groups[is_grouped]]
            return np.concatenate([counts, mean_size * rng.gamma(imagined)])

        scores = [replace(padded, counts=drawn()).score(metric, costs) for _ in range(DRAWS)]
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
