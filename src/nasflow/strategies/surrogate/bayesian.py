"""Bayesian optimisation: a Gaussian process on the ranks of the scores, and its upper confidence bound."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from threadpoolctl import ThreadpoolController

from nasflow.common.seeding import random_stream
from nasflow.spaces.decisions import MAX_SWEPT, Decision, Space, draw
from nasflow.spaces.limited import LimitedSpace
from nasflow.strategies.base import Proposal, State, Strategy
from nasflow.strategies.history import FAILED, Floats, History, Values, completed, mutated
from nasflow.strategies.surrogate.gaussian_process import FRONT_PRIORS, PRIORS, Kernel, Posterior
from nasflow.strategies.surrogate.matern import MaternKernel

# These limits bound the time that a proposal takes, however long the search is.
MAX_MODELLED = 256  # The posterior is conditioned on at most this many results.
MAX_FITTED = 128  # The kernel's hyperparameters are fitted to at most this many results.
MAX_IN_FLIGHT = 128  # The posterior includes at most this many children that await results.
MAX_OFFERED = 100  # At most this many of the best candidates are checked for being new architectures.

REFIT_GROWTH = 1.15  # The kernel is fitted again when the number of results has grown by this factor.
# Hill climbing takes CLIMBS steps. Each step makes CANDIDATES mutants of the PARENTS best architectures.
PARENTS = 5
CANDIDATES = 128
CLIMBS = 3
# With `objectives`, the children take these cost limits in turn. Each is the share of the space's networks within it.
FRONT_SHARES = (0.1, 0.4, 0.7, 1.0, 0.3, 0.6, 0.9, 0.2, 0.5, 0.8)
# Each limit gets few children, so `exploration` falls on a front. It has halved after this many children.
FRONT_HALVING = 25
LEAST_FRONT_EXPLORATION = 1 / 3  # It never falls below this share of the setting.

THREADS = ThreadpoolController()


class BayesianSearch(Strategy):
    """A strategy that proposes the new architecture with the highest upper confidence bound that it can find.

    The bound comes from a Gaussian process on the ranks of the scores. The first `warmup` children are the space's
    known networks, if it has any, and otherwise random.

    With `objectives`, each child gets a cost limit of its own, so that the children spread along the front.
    """

    may_run_out = knows_costs = True

    def __init__(self, space: Space, seed: int, warmup: int, exploration: float) -> None:
        self.warmup, self.exploration = warmup, exploration
        self.space = space
        self.limited = space if isinstance(space, LimitedSpace) else None
        self.is_front = bool(self.limited and self.limited.objective)
        self.seed = seed
        self.history = History(space)
        self.hyperparameters: Floats = np.zeros(0)
        self.fitted_at = 0  # The kernel was last fitted when there were this many results.

    def ask(self, child: int) -> Proposal | None:
        decisions, rng = self.space.decisions(child), random_stream(self.seed, child)
        scores = self.history.scores
        told_scores = scores[~np.isnan(scores)]
        can_model = child >= self.warmup and len(told_scores) and told_scores.min() < told_scores.max()
        # Random networks are fitted to the limits here, so that the model learns from the values that were trained.
        limited = self.limited
        drawn = (limited.fitted(draw(decisions, rng)) for _ in range(MAX_OFFERED)) if limited else ()
        random = (np.array(values, np.int16) for values in drawn)
        known = (np.array(values, np.int16) for values in self.space.known_networks())
        wanted = chain(self._most_promising(child, decisions, rng), random) if can_model else chain(known, random)
        # The matrices are small, and the other cores are busy training: more threads would only wait for each other.
        with THREADS.limit(limits=1, user_api="blas"):
            return self.history.propose(decisions, wanted, rng)

    def tell(self, child: int, score: float | None) -> None:
        self.history.tell(child, score)

    def state(self) -> State:
        state = self.history.state()
        state.values["fitted_at"] = self.fitted_at
        state.arrays["hyperparameters"] = self.hyperparameters
        return state

    def load_state(self, state: State) -> None:
        self.history.load_state(state)
        self.fitted_at, self.hyperparameters = state.values["fitted_at"], state.arrays["hyperparameters"]

    def _most_promising(self, child: int, decisions: Sequence[Decision], rng: np.random.Generator) -> Iterator[Values]:
        """Yield affordable candidates in order of their upper confidence bound, the highest first."""
        counts = [decision.options for decision in decisions]
        kernel = Kernel(counts, FRONT_PRIORS if self.is_front else PRIORS)
        posterior = self._posterior(kernel, len(counts), self.history.scores, ranked)
        is_affordable = self._cost_filter(child)
        exploration = self.exploration
        if self.is_front:
            exploration *= max(LEAST_FRONT_EXPLORATION, FRONT_HALVING / (FRONT_HALVING + child))

        def bounds_of(rows: Values) -> Floats:
            mean, deviation = posterior.predict(rows)
            return mean + exploration * deviation

        # Hill climbing often misses the few good networks within a tight limit, so a small space is ranked whole.
        if self.limited and prod(counts) <= MAX_SWEPT:
            rows = np.indices(counts, np.int16).reshape(len(counts), -1).T
            yield from filter(is_affordable, rows[np.argsort(-bounds_of(rows), kind="stable")])
        else:
            yield from self._climbed(decisions, posterior.rows, bounds_of, is_affordable, rng)

    def _cost_filter(self, child: int) -> Callable[[Values], bool]:
        """Return the test of whether a candidate is within the spec's limits and this child's limit on the front."""
        if not (space := self.limited):
            return lambda row: True
        limit = None
        if space.objective and (share := FRONT_SHARES[child % len(FRONT_SHARES)]) < 1:
            limit = float(np.quantile(space.typical_costs, share))
        return lambda row: space.limit_ratio(row.tolist()) <= 1 and (limit is None or space.cost(row.tolist()) <= limit)

    def _climbed(
        self,
        decisions: Sequence[Decision],
        modelled: Values,
        bounds_of: Callable[[Values], Floats],
        is_affordable: Callable[[Values], bool],
        rng: np.random.Generator,
    ) -> Values:
        """Return the best candidates of a hill climb that starts from the best children and from random networks."""
        history, options = self.history, np.array([decision.options for decision in decisions])
        best = np.argsort(-history.scores, kind="stable")[: MAX_MODELLED if self.limited else PARENTS]
        parents = history.rows(best[history.scores[best] > FAILED], len(options))
        if self.limited:
            parents = completed(parents, options, rng)
            parents = np.array(sorted(parents, key=lambda row: not is_affordable(row))[:PARENTS])
        known = {row.tobytes() for row in modelled}
        candidates = np.zeros((0, len(options)), np.int16)
        bounds = np.zeros(0)
        for climb in range(CLIMBS):
            rows = mutated(completed(parents[np.arange(CANDIDATES) % len(parents)], options, rng), decisions, rng)
            if climb == 0:
                rows = np.concatenate(
                    [rows, rng.integers(options, size=(CANDIDATES // 4, len(options)), dtype=np.int16)]
                )
            fresh = {key: index for index, row in enumerate(rows) if (key := row.tobytes()) not in known}
            known.update(fresh)
            if not (kept := [index for index in fresh.values() if is_affordable(rows[index])]):
                break
            candidates = np.concatenate([candidates, rows[kept]])
            bounds = np.append(bounds, bounds_of(rows[kept]))
            parents = candidates[np.argsort(-bounds, kind="stable")[:PARENTS]]
        return candidates[np.argsort(-bounds, kind="stable")[:MAX_OFFERED]]

    def _posterior(
        self,
        kernel: Kernel | MaternKernel,
        decision_count: int,
        scores: Floats,
        targets_of: Callable[[Floats], Floats],
        refits: bool = False,
    ) -> Posterior:
        """Model the scores. The kernel is fitted again if `refits` is set, or once enough results are new."""
        history, waiting = self.history, np.isnan(scores)
        told = np.flatnonzero(~waiting)
        if refits or len(told) >= REFIT_GROWTH * self.fitted_at or len(self.hyperparameters) != len(kernel.medians):
            fitted = best_and_latest(told, scores, MAX_FITTED)
            self.hyperparameters = kernel.fit(history.rows(fitted, decision_count), targets_of(scores[fitted]))
            self.fitted_at = len(told)
        modelled = best_and_latest(told, scores, MAX_MODELLED)
        rows = history.rows([*modelled, *np.flatnonzero(waiting)[-MAX_IN_FLIGHT:]], decision_count)
        return Posterior(kernel, self.hyperparameters, rows, targets_of(scores[modelled]))


def best_and_latest(children: NDArray[Any], scores: Floats, count: int) -> NDArray[Any]:
    """Select up to `count` children: the best half by score, and the latest of the others.

    The best children show where to look. The latest keep the model from returning to what has just scored badly.
    """
    by_score = children[np.argsort(-scores[children], kind="stable")]
    return np.concatenate([by_score[: count // 2], np.sort(by_score[count // 2 :])[-(count // 2) :]])


def ranked(scores: Floats) -> Floats:
    """Convert scores to standardised normal scores, which depend only on their ranks. Failures tie for last place."""
    ordered = np.sort(scores)
    shares = (ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")) / (2 * len(scores))
    targets = ndtri(shares)
    return np.asarray((targets - targets.mean()) / (targets.std() or 1))
