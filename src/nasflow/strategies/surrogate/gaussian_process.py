"""A Gaussian process over architectures. Each architecture is a row with one value for each decision."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular
from scipy.optimize import minimize

from nasflow.strategies.history import Floats, Values

# This is the prior standard deviation of the logarithm of each decision's weight, relative to the shared weight.
DECISION_SPREAD = 0.7
# Each hyperparameter has a log-normal prior, given as its median and the standard deviation of its logarithm.
PRIORS = {
    "differing": (0.5, 1.0),
    "order": (0.1, 1.5),
    "counts": (0.1, 1.5),
    "signal": (1.0, 1.0),
    "noise": (0.03, 1.5),
}
# The children of a front are spread over all costs, so broad trends matter more than the fine structure near one peak.
FRONT_PRIORS = PRIORS | {"differing": (0.2, 1.0), "counts": (0.3, 1.0), "signal": (2.0, 1.0), "noise": (0.12, 1.0)}
# This constant kernel term models an unknown mean. The children's own mean is biased, since they cluster at high
# scores.
MEAN_VARIANCE = 1.0
MIN_NOISE = 1e-4  # This is added to the noise variance to keep the covariance matrix positive definite.
FIT_STEPS = 15  # L-BFGS-B runs for at most this many iterations.
FIT_BOUNDS = (-4, 4)  # A hyperparameter stays within this many standard deviations of its prior's median.
BLOCK = 8  # Only this many rows are compared at once, so that hundreds of decisions still fit the CPU cache.


class Covariance(Protocol):
    """The part of a kernel that a posterior needs."""

    def covariance(self, z_scores: Floats, first: Values, second: Values) -> Floats: ...

    def noise(self, z_scores: Floats) -> float: ...


class Kernel:
    """A kernel exp(-distance) between two architectures, where the distance is a weighted sum of three terms.

    Each term is about 1 for a random pair:

    - `differing`: the decisions in which the architectures differ, with a separate weight for each decision.
    - `order`: how far apart their options are, which matters where options are sizes.
    - `counts`: how often each architecture takes each option, among decisions with the same number of options.
      This matters where layers offer the same choices.

    Hyperparameters are kept as z-scores under their priors: the entries of PRIORS, then the decisions' weights.
    """

    def __init__(self, options: Sequence[int], priors: Mapping[str, tuple[float, float]] = PRIORS) -> None:
        counts = np.array(options)
        self.differing_scale = 1 / max(float((1 - 1 / counts).sum()), 1)
        ordered = counts > 2
        # Two random options out of n have a mean squared difference of (n**2 - 1) / 6.
        self.order_scale = np.sqrt(ordered * 6 / np.maximum(counts**2 - 1, 1) / max(ordered.sum(), 1))
        sizes, family, members = np.unique(counts, return_inverse=True, return_counts=True)
        self.shares_option_count = members[family] > 1
        # Decisions with the same number of options share a range of histogram slots, whose first counts ABSENT values.
        self.slots = (np.cumsum(sizes + 1) - sizes)[family][self.shares_option_count]
        self.slot_count = int((sizes + 1).sum())
        self.counts_scale = 1 / max(2 * float((1 - 1 / counts[self.shares_option_count]).sum()), 1)
        medians, spreads = zip(*priors.values(), strict=True)
        self.medians = np.array([*medians, *[1.0] * len(counts)])
        self.spreads = np.array([*spreads, *[DECISION_SPREAD] * len(counts)])

    def fit(self, rows: Values, targets: Floats) -> Floats:
        """Return the maximum a posteriori hyperparameters, as z-scores."""
        differing = (rows[:, None] != rows).reshape(-1, rows.shape[1]).astype(np.float32)
        order, counts = self._order(rows, rows), self._counts(rows, rows)
        identity = np.eye(len(rows))

        def cost(z_scores: Floats) -> tuple[float, Floats]:
            """Return the negative log posterior and its gradient."""
            weights, order_weight, counts_weight, signal, noise = self._unpacked(z_scores)
            distance = (differing @ weights.astype(np.float32)).reshape(order.shape)
            signal_covariance = signal * np.exp(-distance - order_weight * order - counts_weight * counts)
            misfit, covariance_gradient = negative_log_likelihood(
                signal_covariance + MEAN_VARIANCE + (noise + MIN_NOISE) * identity, targets
            )
            log_signal_gradient = covariance_gradient * signal_covariance
            decision_gradients = -weights * (log_signal_gradient.ravel().astype(np.float32) @ differing)
            term_gradients = [
                decision_gradients.sum(),
                -order_weight * np.vdot(log_signal_gradient, order),
                -counts_weight * np.vdot(log_signal_gradient, counts),
            ]
            gradient = np.concatenate(
                [term_gradients, [log_signal_gradient.sum(), noise * covariance_gradient.trace()], decision_gradients]
            )
            return misfit + float(z_scores @ z_scores) / 2, gradient * self.spreads + z_scores

        start = np.zeros(len(self.medians))
        limits = {"maxiter": FIT_STEPS, "ftol": 1e-4}
        return np.asarray(
            minimize(cost, start, jac=True, method="L-BFGS-B", bounds=[FIT_BOUNDS] * len(start), options=limits).x
        )

    def covariance(self, z_scores: Floats, first: Values, second: Values) -> Floats:
        """Return the covariance between each row of `first` and each row of `second`, without noise."""
        weights, order_weight, counts_weight, signal, _ = self._unpacked(z_scores)
        blocks = (first[start : start + BLOCK, None] != second for start in range(0, len(first), BLOCK))
        distance = np.concatenate([block.astype(float) @ weights for block in blocks])
        distance += order_weight * self._order(first, second) + counts_weight * self._counts(first, second)
        return np.asarray(signal * np.exp(-distance) + MEAN_VARIANCE)

    def noise(self, z_scores: Floats) -> float:
        """Return the variance of the observation noise."""
        return self._unpacked(z_scores)[-1] + MIN_NOISE

    def _unpacked(self, z_scores: Floats) -> tuple[Floats, float, float, float, float]:
        """Convert z-scores to the decisions' weights, the `order` and `counts` weights, and the two variances."""
        values = self.medians * np.exp(self.spreads * z_scores)
        differing, order, counts, signal, noise = values[: len(PRIORS)]
        return differing * self.differing_scale * values[len(PRIORS) :], order, counts, signal, noise

    def _order(self, first: Values, second: Values) -> Floats:
        return squared_distances(first * self.order_scale, second * self.order_scale)

    def _counts(self, first: Values, second: Values) -> Floats:
        return self.counts_scale * squared_distances(self._histograms(first), self._histograms(second))

    def _histograms(self, rows: Values) -> Floats:
        slots = rows[:, self.shares_option_count] + self.slots + self.slot_count * np.arange(len(rows))[:, None]
        return np.bincount(slots.ravel(), minlength=len(rows) * self.slot_count).reshape(len(rows), -1).astype(float)


class Posterior:
    """The Gaussian process conditioned on the children's results."""

    def __init__(self, kernel: Covariance, z_scores: Floats, rows: Values, targets: Floats) -> None:
        """Condition the process on the rows and their targets.

        Rows beyond the last target are children in flight. They reduce the uncertainty but do not change the mean.
        """
        self.kernel, self.z_scores, self.rows = kernel, z_scores, rows
        covariance = kernel.covariance(z_scores, rows, rows)
        self.prior_variance = covariance[0, 0]
        self.factor = cholesky(covariance + kernel.noise(z_scores) * np.eye(len(rows)), lower=True, check_finite=False)
        self.solved = cho_solve((self.factor[: len(targets), : len(targets)], True), targets, check_finite=False)

    def predict(self, rows: Values) -> tuple[Floats, Floats]:
        """Return the posterior mean and standard deviation for each row."""
        cross_covariance = self.kernel.covariance(self.z_scores, self.rows, rows)
        explained = (solve_triangular(self.factor, cross_covariance, lower=True, check_finite=False) ** 2).sum(0)
        mean = self.solved @ cross_covariance[: len(self.solved)]
        return mean, np.sqrt((self.prior_variance - explained).clip(min=0))


def negative_log_likelihood(covariance: Floats, targets: Floats) -> tuple[float, Floats]:
    """Return the targets' negative log likelihood, up to a constant, and its gradient by the covariance matrix."""
    factor = cholesky(covariance, lower=True, check_finite=False)
    inverse_factor = lapack.dtrtri(factor, lower=True)[0]
    inverse = inverse_factor.T @ inverse_factor
    solved = inverse @ targets
    return float(targets @ solved / 2 + np.log(factor.diagonal()).sum()), (inverse - np.outer(solved, solved)) / 2


def squared_distances(first: Floats, second: Floats) -> Floats:
    return np.asarray((first**2).sum(1)[:, None] + (second**2).sum(1) - 2 * first @ second.T)
