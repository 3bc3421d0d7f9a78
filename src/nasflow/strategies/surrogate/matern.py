"""The kernel for spaces with ranges, in which neighbouring options give similar scores."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from nasflow.spaces.decisions import Decision
from nasflow.strategies.history import Floats, Values
from nasflow.strategies.surrogate.gaussian_process import (
    FIT_BOUNDS,
    MEAN_VARIANCE,
    negative_log_likelihood,
    squared_distances,
)

# Each hyperparameter has a log-normal prior, given as its median and the standard deviation of its logarithm.
# `weight` is the squared distance between two points that lie at opposite ends of every range.
PRIORS = {"weight": (20.0, 0.7), "signal": (1.5, 1.0), "noise": (0.003, 2.0)}
DECISION_SPREAD = 1.3  # This is the prior's spread for each decision's weight, relative to the shared weight.
UNORDERED_SHARE = 0.25  # Two unequal options of a list count as half the length of a range apart.
MIN_NOISE = 1e-6
FIT_STEPS = 30


class MaternKernel:
    """A Matérn 5/2 kernel with a length scale for each decision.

    A decision that does not apply counts as the middle of its range, or as one more option of its list.
    Hyperparameters are kept as z-scores under their priors: the entries of PRIORS, then the decisions' weights.
    """

    def __init__(self, decisions: Sequence[Decision]) -> None:
        self.decisions = decisions
        self.is_ordered = np.array([decision.is_ordered for decision in decisions])
        self.spans = np.array([max(1, decision.options - 1) for decision in decisions])
        medians, spreads = zip(*PRIORS.values(), strict=True)
        self.medians = np.array([*medians, *np.where(self.is_ordered, 1, UNORDERED_SHARE) / len(decisions)])
        self.spreads = np.array([*spreads, *[DECISION_SPREAD] * len(decisions)])

    def fit(self, rows: Values, targets: Floats) -> Floats:
        """Return the maximum a posteriori hyperparameters, as z-scores."""
        points = self._points(rows)
        gaps = np.where(self.is_ordered, (points[:, None] - points) ** 2, points[:, None] != points)

        def cost(z_scores: Floats) -> tuple[float, Floats]:
            """Return the negative log posterior and its gradient."""
            weights, signal, noise = self._unpacked(z_scores)
            distance = np.sqrt(5 * gaps @ weights)
            shared = signal * _matern(distance)
            misfit, slope = negative_log_likelihood(
                shared + MEAN_VARIANCE + (noise + MIN_NOISE) * np.eye(len(rows)), targets
            )
            by_weight = weights * np.tensordot(slope * (-5 / 6 * signal) * (1 + distance) * np.exp(-distance), gaps)
            gradient = np.array([by_weight.sum(), np.vdot(slope, shared), noise * slope.trace(), *by_weight])
            return misfit + float(z_scores @ z_scores) / 2, gradient * self.spreads + z_scores

        start, limits = np.zeros(len(self.medians)), {"maxiter": FIT_STEPS, "ftol": 1e-4}
        return np.asarray(
            minimize(cost, start, jac=True, method="L-BFGS-B", bounds=[FIT_BOUNDS] * len(start), options=limits).x
        )

    def covariance(self, z_scores: Floats, first: Values, second: Values) -> Floats:
        weights, signal, _ = self._unpacked(z_scores)
        ones, others, scale = self._points(first), self._points(second), np.sqrt(weights * self.is_ordered)
        squared = squared_distances(ones * scale, others * scale).clip(min=0)
        for at in np.flatnonzero(~self.is_ordered):
            squared += weights[at] * (ones[:, None, at] != others[:, at])
        return signal * _matern(np.sqrt(5 * squared)) + MEAN_VARIANCE

    def noise(self, z_scores: Floats) -> float:
        return self._unpacked(z_scores)[-1] + MIN_NOISE

    def _unpacked(self, z_scores: Floats) -> tuple[Floats, float, float]:
        """Convert z-scores to the decisions' weights and the two variances."""
        values = self.medians * np.exp(self.spreads * z_scores)
        weight, signal, noise = values[: len(PRIORS)]
        return weight * values[len(PRIORS) :], signal, noise

    def _points(self, rows: Values) -> Floats:
        """Scale each range to run from 0 to 1, and hide the values of decisions that do not apply."""
        applies = np.ones(rows.shape, bool)
        for at, decision in enumerate(self.decisions):
            for other, options in decision.when:
                applies[:, at] &= applies[:, other] & np.isin(rows[:, other], options)
        return np.where(applies, rows / self.spans, np.where(self.is_ordered, 0.5, -2))


def _matern(distance: Floats) -> Floats:
    return np.asarray((1 + distance + distance**2 / 3) * np.exp(-distance))
