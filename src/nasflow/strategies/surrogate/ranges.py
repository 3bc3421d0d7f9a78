"""Bayesian optimisation for spaces with the user's own ranges and conditions."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from nasflow.spaces.decisions import Decision, Space
from nasflow.spaces.limited import LimitedSpace
from nasflow.strategies.base import State
from nasflow.strategies.history import FAILED, Floats, Values, completed
from nasflow.strategies.surrogate.bayesian import (
    FRONT_SHARES,
    MAX_FITTED,
    MAX_OFFERED,
    PARENTS,
    BayesianSearch,
    ranked,
)
from nasflow.strategies.surrogate.matern import MaternKernel

# The children take these multiples of `exploration` in turn, since a range's best value is found only by refining.
EXPLORATION_FACTORS = (1.3, 0.7, 0.0)
RANDOM_CANDIDATES = 512
STEP_SIZES = (0.2, 0.1, 0.05, 0.02, 0.005)  # The hill climb's steps shrink through these shares of a range.
LEAST_STEP = 0.4  # A step's standard deviation is at least this many options, so that a short range moves too.
MOVED_SHARE = 0.7  # A step moves this share of the ranges.
CLIMBERS = 8  # This many candidates climb at once.
STEPS_TRIED = 24  # Each climber tries this many steps of each size.


def suits_range_search(space: Space) -> bool:
    """Check whether a space has ranges, conditions, or costs that only a trial can report."""
    has_reported_costs = isinstance(space, LimitedSpace) and space.costs_are_reported
    return has_reported_costs or any(decision.is_ordered or decision.when for decision in space.decisions(0))


class RangeSearch(BayesianSearch):
    """The `surrogate` strategy with a kernel and a hill climb that treat ranges as ordered."""

    def __init__(self, space: Space, seed: int, warmup: int, exploration: float) -> None:
        super().__init__(space, seed, warmup, exploration)
        self.costs: Floats = np.zeros(0)  # A child whose command has reported no cost has an infinite one.

    def tell_cost(self, child: int, cost: float) -> None:
        self.costs = self._padded_costs()
        self.costs[child] = cost

    def state(self) -> State:
        state = super().state()
        state.arrays["costs"] = self.costs
        return state

    def load_state(self, state: State) -> None:
        super().load_state(state)
        self.costs = state.arrays["costs"]

    def _most_promising(self, child: int, decisions: Sequence[Decision], rng: np.random.Generator) -> Iterator[Values]:
        history, options = self.history, np.array([decision.options for decision in decisions])
        scores = self._scores_for(child)
        refits = int((~np.isnan(scores)).sum()) < MAX_FITTED / 2
        posterior = self._posterior(MaternKernel(decisions), len(decisions), scores, warped, refits)
        exploration = self.exploration * EXPLORATION_FACTORS[child % len(EXPLORATION_FACTORS)]

        def bounds_of(rows: Values) -> Floats:
            mean, deviation = posterior.predict(rows)
            return mean + exploration * deviation

        is_affordable = self._cost_filter(child)
        best = completed(history.rows(np.argsort(-scores, kind="stable")[:MAX_OFFERED], len(options)), options, rng)
        parents = np.array(list(islice(filter(is_affordable, best), PARENTS)) or best[:PARENTS])
        random = rng.integers(options, size=(RANDOM_CANDIDATES, len(options)), dtype=np.int16)
        starts = np.concatenate([parents, random[np.argsort(-bounds_of(random), kind="stable")[:CLIMBERS]]])
        candidates = np.unique(np.concatenate([random, *_climb(starts, decisions, bounds_of, rng)]), axis=0)
        # Costs are checked last and only until a candidate fits, since each check may build the user's network.
        yield from filter(is_affordable, candidates[np.argsort(-bounds_of(candidates), kind="stable")])

    def _scores_for(self, child: int) -> Floats:
        """Return the scores to model. If costs are reported, children over this child's cost limit rank last."""
        scores, costs = self.history.scores, self._padded_costs()
        if not (is_scored := np.isfinite(scores) & np.isfinite(costs)).any():
            return scores
        limit = np.quantile(costs[is_scored], FRONT_SHARES[child % len(FRONT_SHARES)])
        score_ranks, cost_ranks = (np.sort(each[is_scored]).searchsorted(each) for each in (scores, costs))
        ranks = np.where(costs <= limit, score_ranks, cost_ranks[costs <= limit].max() - cost_ranks)
        return np.where(is_scored, ranks, np.where(np.isnan(scores), np.nan, FAILED))

    def _padded_costs(self) -> Floats:
        return np.pad(self.costs, (0, len(self.history.scores) - len(self.costs)), constant_values=np.inf)


def warped(scores: Floats) -> Floats:
    """Standardise the scores, and draw in the tail of bad ones. Failures get the worst score.

    Unlike ranks, this keeps the shape of a peak, from which the model locates the peak's top.
    """
    gaps = scores.max() - np.maximum(scores, scores[scores > FAILED].min())
    if not gaps.any():
        return ranked(scores)
    targets = -np.log1p(gaps / np.median(gaps[gaps > 0]))
    return np.asarray((targets - targets.mean()) / targets.std())


def _climb(
    climbers: Values, decisions: Sequence[Decision], bounds_of: Callable[[Values], Floats], rng: np.random.Generator
) -> Iterator[Values]:
    """Yield the rows that a hill climb tries, in which each climber moves to the best of its random steps."""
    options, is_ordered = np.array([[decision.options, decision.is_ordered] for decision in decisions]).T
    shape = (len(climbers), STEPS_TRIED, len(options))
    for size in STEP_SIZES:
        steps = rng.normal(0, np.maximum(size * options, LEAST_STEP), shape)
        moved = climbers[:, None] + steps * (rng.random(shape) < MOVED_SHARE)
        is_redrawn = rng.random(shape) < 0.5 / (1 + (1 - is_ordered).sum())  # Most steps change no list's option.
        redrawn = np.where(is_redrawn, rng.integers(options, size=shape), climbers[:, None])
        rows = np.where(is_ordered, moved.round().clip(0, options - 1), redrawn).astype(np.int16)
        rows[:, 0] = climbers
        yield (tried := rows.reshape(-1, len(options)))
        climbers = rows[np.arange(len(rows)), bounds_of(tried).reshape(shape[:2]).argmax(1)]
