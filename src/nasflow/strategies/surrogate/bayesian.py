"""Bayesian optimisation: a Gaussian process on the ranks of the scores, and its upper confidence bound."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from threadpoolctl import ThreadpoolController

from nasflow.common.seeding import random_stream
from nasflow.spaces.decisions import Space, draw
from nasflow.spaces.limited import LimitedSpace
from nasflow.strategies.base import Proposal, State, Strategy
from nasflow.strategies.history import FAILED, Floats, History, Values, completed, mutated
from nasflow.strategies.surrogate.front_gain import FrontGain
from nasflow.strategies.surrogate.gaussian_process import Kernel, Posterior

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

THREADS = ThreadpoolController()


class BayesianSearch(Strategy):
    """A strategy that proposes the new architecture with the highest upper confidence bound that it can find.

    The bound comes from a Gaussian process on the ranks of the scores. The first `warmup` children are the space's
    known networks, if it has any, and otherwise random.

    With `objectives`, it proposes the architecture that is expected to raise the front the most.
    """

    may_run_out = knows_costs = True

    def __init__(self, space: Space, seed: int, warmup: int, exploration: float) -> None:
        self.warmup, self.exploration = warmup, exploration
        self.space = space
        self.limited = space if isinstance(space, LimitedSpace) else None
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
        known = (np.array(values, np.int16) for values in chain(self.space.known_networks(), drawn))
        wanted = self._most_promising([decision.options for decision in decisions], rng) if can_model else known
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

    def _most_promising(self, counts: list[int], rng: np.random.Generator) -> Iterator[Values]:
        """Yield candidates in order of their upper confidence bound, or of their gain for the front, the highest first.

        The candidates come from hill climbing on the bound, starting from the best children and from random
        architectures.
        """
        history, options = self.history, np.array(counts)
        posterior = self._posterior(counts)
        best = np.argsort(-history.scores, kind="stable")[:PARENTS]
        parents = history.rows(best[history.scores[best] > FAILED], len(options))
        front = None
        if self.limited and self.limited.objective:
            front = FrontGain(self.limited, posterior, self.exploration)
            parents = completed(front.members, options, rng)
        known = {row.tobytes() for row in posterior.rows}
        candidates = np.zeros((0, len(options)), np.int16)
        bounds = np.zeros(0)
        for climb in range(CLIMBS):
            rows = mutated(completed(parents[np.arange(CANDIDATES) % len(parents)], options, rng), options, rng)
            if climb == 0:
                rows = np.concatenate(
                    [rows, rng.integers(options, size=(CANDIDATES // 4, len(options)), dtype=np.int16)]
                )
            fresh = {key: index for index, row in enumerate(rows) if (key := row.tobytes()) not in known}
            if not fresh:
                break
            known.update(fresh)
            rows = rows[list(fresh.values())]
            if self.limited:
                rows = rows[[self.limited.limit_ratio(row) <= 1 for row in rows.tolist()]]
                if not len(rows):
                    continue
            mean, deviation = posterior.predict(rows)
            candidates = np.concatenate([candidates, rows])
            bounds = np.append(
                bounds, front.of(rows, mean, deviation) if front else mean + self.exploration * deviation
            )
            parents = candidates[np.argsort(-bounds, kind="stable")[:PARENTS]]
        yield from candidates[np.argsort(-bounds, kind="stable")[:MAX_OFFERED]]

    def _posterior(self, options: list[int]) -> Posterior:
        history, kernel = self.history, Kernel(options)
        waiting = np.isnan(history.scores)
        told = np.flatnonzero(~waiting)
        if len(told) >= REFIT_GROWTH * self.fitted_at or len(self.hyperparameters) != len(kernel.medians):
            fitted = best_and_latest(told, history.scores, MAX_FITTED)
            self.hyperparameters = kernel.fit(history.rows(fitted, len(options)), ranked(history.scores[fitted]))
            self.fitted_at = len(told)
        modelled = best_and_latest(told, history.scores, MAX_MODELLED)
        rows = history.rows([*modelled, *np.flatnonzero(waiting)[-MAX_IN_FLIGHT:]], len(options))
        return Posterior(kernel, self.hyperparameters, rows, ranked(history.scores[modelled]))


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
