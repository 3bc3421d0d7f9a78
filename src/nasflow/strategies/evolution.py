"""Regularised evolution (Real, Aggarwal, Huang and Le, 2019): tournaments among the latest children."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from nasflow.common.seeding import random_stream
from nasflow.spaces.decisions import Space
from nasflow.strategies.base import Proposal, State, Strategy, StrategySettings
from nasflow.strategies.history import History, Values, completed, mutated

MUTANTS = 20  # tried at each distance from the parent
MAX_MUTATIONS = 3


class EvolutionSettings(StrategySettings):
    """The settings of the `evolution` strategy."""

    kind: Literal["evolution"] = "evolution"
    population: int = Field(20, ge=1, le=10_000)
    tournament: int = Field(10, ge=1, le=10_000)
    warmup: int = Field(6, ge=1, le=1_000_000)  # random children; the paper has a whole population of them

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
        self.population: list[int] = []  # children, the oldest first

    def ask(self, child: int) -> Proposal | None:
        decisions, rng = self.space.decisions(child), random_stream(self.seed, child)
        breeds = self.population and child >= self.settings.warmup
        wanted = self._mutants([decision.options for decision in decisions], rng) if breeds else ()
        return self.history.propose(decisions, wanted, rng)

    def tell(self, child: int, score: float | None) -> None:
        self.history.tell(child, score)
        if score is not None:  # failures stay out, or a run of them would push out every good child
            self.population = [*self.population, child][-self.settings.population :]

    def state(self) -> State:
        state = self.history.state()
        state.values["population"] = self.population
        return state

    def load_state(self, state: State) -> None:
        self.history.load_state(state)
        self.population = state.values["population"]

    def _mutants(self, counts: list[int], rng: np.random.Generator) -> Iterator[Values]:
        options = np.array(counts)
        rivals = rng.permutation(self.population)[: self.settings.tournament]
        parent = self.history.rows([rivals[self.history.scores[rivals].argmax()]], len(options))
        mutants = completed(parent.repeat(MUTANTS, 0), options, rng)
        for _ in range(MAX_MUTATIONS):
            mutants = mutated(mutants, options, rng)
            yield from mutants
