"""Regularised evolution (Real, Aggarwal, Huang and Le, 2019): tournaments among the latest children."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from nasflow.common.seeding import random_stream
from nasflow.spaces.decisions import Decision, Space
from nasflow.strategies.base import Proposal, State, Strategy, StrategySettings
from nasflow.strategies.history import History, Values, completed, mutated

MUTANTS = 20  # This many mutants of the parent are tried for each number of mutations, from 1 to MAX_MUTATIONS.
MAX_MUTATIONS = 3


class EvolutionSettings(StrategySettings):
    """The settings of the `evolution` strategy."""

    kind: Literal["evolution"] = "evolution"
    population: int = Field(20, ge=1, le=10_000)
    tournament: int = Field(10, ge=1, le=10_000)
    # This many children are random at first. The paper starts with a whole random population.
    warmup: int = Field(6, ge=1, le=1_000_000)

    def build(self, space: Space, seed: int, parallel: int, asynchronous: bool = False) -> Strategy:
        return RegularisedEvolution(self, space, seed)


class RegularisedEvolution(Strategy):
    """A strategy that mutates the winner of a tournament among the latest successful children."""

    may_run_out = True

    def __init__(self, settings: EvolutionSettings, space: Space, seed: int) -> None:
        self.settings = settings
        self.space = space
        self.seed = seed
        self.history = History(space)
        self.population: list[int] = []  # These are child numbers, oldest first.

    def ask(self, child: int) -> Proposal | None:
        decisions, rng = self.space.decisions(child), random_stream(self.seed, child)
        can_mutate = self.population and child >= self.settings.warmup
        wanted = self._mutants(decisions, rng) if can_mutate else ()
        return self.history.propose(decisions, wanted, rng)

    def tell(self, child: int, score: float | None) -> None:
        self.history.tell(child, score)
        if score is not None:  # Failures are left out, or a series of them would displace every good child.
            self.population = [*self.population, child][-self.settings.population :]

    def state(self) -> State:
        state = self.history.state()
        state.values["population"] = self.population
        return state

    def load_state(self, state: State) -> None:
        self.history.load_state(state)
        self.population = state.values["population"]

    def _mutants(self, decisions: Sequence[Decision], rng: np.random.Generator) -> Iterator[Values]:
        """Yield mutants of a tournament's winner, with the fewest mutations first."""
        options = np.array([decision.options for decision in decisions])
        rivals = rng.permutation(self.population)[: self.settings.tournament]
        parent = self.history.rows([rivals[self.history.scores[rivals].argmax()]], len(options))
        mutants = completed(parent.repeat(MUTANTS, 0), options, rng)
        for _ in range(MAX_MUTATIONS):
            mutants = mutated(mutants, decisions, rng)
            yield from mutants
