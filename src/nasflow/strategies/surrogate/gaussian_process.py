"""A Gaussian process over architectures, given as one row of values each."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular
from scipy.optimize import minimize

from nasflow.strategies.history import Floats, Values

# The log-normal priors of the hyperparameters: a median, and the standard deviation of the logarithm.
DECISION_SPREAD = 0.7  # of one decision's weight about the weight that all share
PRIORS = {
    "differing": (0.5, 1.0),
    "order": (0.1, 1.5),
    "counts": (0.1, 1.5),
    "signal": (1.0, 1.0),
    "noise": (0.03, 1.5),
}
MEAN_VARIANCE = 1.0  # the mean is unknown, since the children crowd where the scores are high
MIN_NOISE = 1e-4
FIT_STEPS = 15
FIT_BOUNDS = (-4, 4)  # in standard deviations of a hyperparameter's prior
BLOCK = 8  # rows compared at once, so that hundreds of decisions still fit the cache


class Kernel:
    """A kernel exp(-distance) between two architectures, where the distance is a weighted sum of three terms.

    Each term is about 1 for a random pair:

    - `differing`: the decisions in which the architectures differ, with a separate weight for each decision.
    - `order`: how far apart their options are, which matters where options are sizes.
    - `counts`: how often each architecture takes each option, among decisions with the same number of options.
      This matters where layers offer the same choices.

    Hyperparameters are kept as standard scores under their priors: the entries of PRIORS, then the decisions' weights.
    """

    def __init__(self, options: Sequence[int]) -> None:
        counts = np.array(options)
        self.differing_scale = 1 / max(float((1 - 1 / counts).sum()), 1)
        ordered = counts > 2
        # Two random options out of n have a mean squared difference of (n**2 - 1) / 6.
        self.order_scale = np.sqrt(ordered * 6 / np.maximum(counts**2 - 1, 1) / max(ordered.sum(), 1))
        sizes, family, members = np.unique(counts, return_inverse=True, return_counts=True)
        self.alike = members[family] > 1
        # A family is the decisions with the same number of options. Its first slot counts ABSENT values.
        self.slots = (np.cumsum(sizes + 1) - sizes)[family][self.alike]
        self.slot_count = int((sizes + 1).sum())
        self.counts_scale = 1 / max(2 * float((1 - 1 / counts[self.alike]).sum()), 1)
        medians, spreads = zip(*PRIORS.values(), strict=True)
        self.medians = np.array([*medians, *[1.0] * len(counts)])
        self.spreads = np.array([*spreads, *[DECISION_SPREAD] * len(counts)])

    def fit(self, rows: Values, targets: Floats) -> Floats:
        """Return the maximum a posteriori hyperparameters, as standard scores."""
        differing = (rows[:, None] != rows).reshape(-1, rows.shape[1]).astype(np.float32)
        order, counts = self._order(rows, rows), self._counts(rows, rows)
        identity = np.eye(len(rows))

        def cost(standard: Floats) -> tuple[float, Floats]:
            """Return the negative log posterior and its gradient."""
            weights, order_weight, counts_weight, signal, noise = self._unpacked(standard)
            distance = (differing @ weights.astype(np.float32)).reshape(order.shape)
            signal_covariance = signal * np.exp(-distance - order_weight * order - counts_weight * counts)
            factor = cholesky(
                signal_covariance + MEAN_VARIANCE + (noise + MIN_NOISE) * identity, lower=True, check_finite=False
            )
            inverse_factor = lapack.dtrtri(factor, lower=True)[0]
            inverse = inverse_factor.T @ inverse_factor
            solved = inverse @ targets
            covariance_gradient = (inverse - np.outer(solved, solved)) / 2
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
            value = (targets @ solved + standard @ standard) / 2 + np.log(factor.diagonal()).sum()
            return float(value), gradient * self.spreads + standard

        start = np.zeros(len(self.medians))
        limits = {"maxiter": FIT_STEPS, "ftol": 1e-4}
        return np.asarray(
            minimize(cost, start, jac=True, method="L-BFGS-B", bounds=[FIT_BOUNDS] * len(start), options=limits).x
        )

    def covariance(self, standard: Floats, first: Values, second: Values) -> Floats:
        """Return the covariance between each row of `first` and each row of `second`, without noise."""
        weights, order_weight, counts_weight, signal, _ = self._unpacked(standard)
        blocks = (first[start : start + BLOCK, None] != second for start in range(0, len(first), BLOCK))
        distance = np.concatenate([block.astype(float) @ weights for block in blocks])
        distance += order_weight * self._order(first, second) + counts_weight * self._counts(first, second)
        return np.asarray(signal * np.exp(-distance) + MEAN_VARIANCE)

    def noise(self, standard: Floats) -> float:
        """Return the variance of the observation noise."""
        return self._unpacked(standard)[-1] + MIN_NOISE

    def _unpacked(self, standard: Floats) -> tuple[Floats, float, float, float, float]:
        values = self.medians * np.exp(self.spreads * standard)
        differing, order, counts, signal, noise = values[: len(PRIORS)]
        return differing * self.differing_scale * values[len(PRIORS) :], order, counts, signal, noise

    def _order(self, first: Values, second: Values) -> Floats:
        return _squared_distances(first * self.order_scale, second * self.order_scale)

    def _counts(self, first: Values, second: Values) -> Floats:
        return self.counts_scale * _squared_distances(self._histograms(first), self._histograms(second))

    def _histograms(self, rows: Values) -> Floats:
        slots = rows[:, self.alike] + self.slots + self.slot_count * np.arange(len(rows))[:, None]
        return np.bincount(slots.ravel(), minlength=len(rows) * self.slot_count).reshape(len(rows), -1).astype(float)


class Posterior:
    """The Gaussian process conditioned on the children's results."""

    def __init__(self, kernel: Kernel, standard: Floats, rows: Values, targets: Floats) -> None:
        """Condition the process on the rows and their targets.

        Rows beyond the last target are children in flight. They reduce the uncertainty but do not change the mean.
        """
        self.kernel, self.standard, self.rows = kernel, standard, rows
        covariance = kernel.covariance(standard, rows, rows)
        self.prior_variance = covariance[0, 0]
        self.factor = cholesky(covariance + kernel.noise(standard) * np.eye(len(rows)), lower=True, check_finite=False)
        self.solved = cho_solve((self.factor[: len(targets), : len(targets)], True), targets, check_finite=False)

    def predict(self, rows: Values) -> tuple[Floats, Floats]:
        """Return the posterior mean and standard deviation for each row."""
        cross_covariance = self.kernel.covariance(self.standard, self.rows, rows)
        explained = (solve_triangular(self.factor, cross_covariance, lower=True, check_finite=False) ** 2).sum(0)
        mean = self.solved @ cross_covariance[: len(self.solved)]
        return mean, np.sqrt((self.prior_variance - explained).clip(min=0))


def _squared_distances(first: Floats, second: Floats) -> Floats:
    return np.asarray((first**2).sum(1)[:, None] + (second**2).sum(1) - 2 * first @ second.T)
