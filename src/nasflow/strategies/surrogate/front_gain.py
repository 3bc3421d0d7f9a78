"""The acquisition function of a search with `objectives`: how much an architecture is expected to raise the front."""

import numpy as np
from scipy.special import ndtr

from nasflow.spaces.limited import LimitedSpace
from nasflow.strategies.history import Floats, Values
from nasflow.strategies.surrogate.gaussian_process import Posterior

LIMITS = 10  # The front is judged at this many cost limits, which are quantiles of the space's costs.
# The model's standard deviations are multiplied by this fraction of `exploration`, since it is overconfident.
WIDENING = 2 / 3


class FrontGain:
    """The expected improvement on the best architecture within a cost limit, summed over several limits."""

    def __init__(self, space: LimitedSpace, posterior: Posterior, exploration: float) -> None:
        self.space, self.widening = space, WIDENING * exploration
        self.limits = np.append(np.quantile(space.typical_costs, np.arange(1, LIMITS) / LIMITS), np.inf)
        means = posterior.predict(posterior.rows)[0]
        by_limit = np.where(self._is_within(posterior.rows), means[:, None], means.min())
        self.best_means = by_limit.max(0)
        self.members: Values = posterior.rows[np.unique(by_limit.argmax(0))]  # These are the best at some limit.

    def of(self, rows: Values, mean: Floats, deviation: Floats) -> Floats:
        """Return each row's gain, given the model's prediction for it."""
        spread = (self.widening * deviation + 1e-9)[:, None]
        z = (mean[:, None] - self.best_means) / spread
        improvements = spread * (z * ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
        return np.asarray((improvements * self._is_within(rows)).sum(1))

    def _is_within(self, rows: Values) -> Floats:
        # An early child of a growing space has a negative value for each decision that came later.
        costs = [self.space.cost([value for value in row if value >= 0]) for row in rows.tolist()]
        return np.asarray(np.array(costs)[:, None] <= self.limits)
