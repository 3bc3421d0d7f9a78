"""How well scores rank the images that have a label above those that lack it, and where to draw the threshold."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nasflow.errors import InputError

MAX_POINTS = 200


class Ranking(NamedTuple):
    """The hits and the false alarms that each distinct score gives as a threshold, from the highest down."""

    thresholds: NDArray[Any]
    hits: NDArray[Any]
    alarms: NDArray[Any]

    @classmethod
    def of(cls, scores: NDArray[Any], holds: NDArray[Any], weights: NDArray[Any] | None = None) -> Self:
        order, weights = np.argsort(-scores), np.ones(len(scores)) if weights is None else weights
        is_last = np.r_[scores[order][1:] != scores[order][:-1], True]
        hits, alarms = (np.cumsum((weights * each)[order])[is_last] for each in (holds > 0, holds <= 0))
        return cls(scores[order][is_last], hits, alarms)

    def average_precision(self) -> float | None:
        if not self.hits[-1]:
            return None
        precisions = self.hits / (self.hits + self.alarms).clip(1e-300)
        return float(np.diff(self.hits, prepend=0) @ precisions / self.hits[-1])

    def auc(self) -> float | None:
        """Return the area under the curve of recall against false alarms, or None if the label never varies."""
        if not (self.hits[-1] and self.alarms[-1]):
            return None
        heights = self.hits - np.diff(self.hits, prepend=0) / 2
        return float(np.diff(self.alarms, prepend=0) @ heights / (self.hits[-1] * self.alarms[-1]))

    def best_threshold(self) -> float:
        """Return the threshold with the highest F1, halfway to the next score. Without a hit or a miss, return 0."""
        if not (self.hits[-1] and self.alarms[-1]):
            return 0.0
        best = int((self.hits / (self.hits + self.alarms + self.hits[-1])).argmax())
        return float(np.r_[self.thresholds, self.thresholds[-1] - 1][best : best + 2].mean())

    def curve(self) -> list[list[float]]:
        """Return points of the share of false alarms and the recall."""
        points = np.c_[np.r_[0, self.alarms] / max(self.alarms[-1], 1), np.r_[0, self.hits] / max(self.hits[-1], 1)]
        is_flat = np.diff(points[:, 1]) == 0
        corners = points[np.r_[True, ~(is_flat[1:] & is_flat[:-1]), True]]
        kept = np.unique(np.linspace(0, len(corners) - 1, MAX_POINTS).round().astype(int))
        return corners[kept].round(4).tolist()  # type: ignore[no-any-return]


def mean_of_known(scores: list[float | None], otherwise: float) -> float:
    known = [score for score in scores if score is not None]
    return float(np.mean(known)) if known else otherwise


def threshold_for_recall(name: str, scores: NDArray[Any], recall: float) -> tuple[float, list[str]]:
    """Return the threshold that new images of a label pass with this probability, given validation images' scores.

    The quantile's method allows for their number. If they are too few to show such a recall, a warning says so.
    """
    if not len(scores):
        raise InputError(f"--recall: the validation split has no image of {name}")
    count, enough = len(scores), int(np.ceil(round(recall / (1 - recall), 6)))
    warning = (
        f"the validation split has only {count:,} images of {name}, so expect a recall of about "
        f"{count / (count + 1):.2f} and not {recall:g}, which needs {enough:,}"
    )
    return float(np.quantile(scores, 1 - recall, method="weibull")), [warning] * (count < enough)
