"""The genetic algorithm of Genetic CNN (Xie and Yuille, 2017)."""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from nasflow.common.seeding import random_stream
from nasflow.common.settings import Probability
from nasflow.spaces.decisions import Decision, Space, draw, nudged
from nasflow.strategies.base import Proposal, State, Strategy, StrategySettings


class GaSettings(StrategySettings):
    """The settings of the `ga` strategy."""

    kind: Literal["ga"] = "ga"
    population: int = Field(6, ge=2, le=10_000)
    crossover: Probability = 0.2  # This is the chance that a pair is crossed (the paper's pC).
    swap: Probability = 0.2  # This is the chance that a crossed pair swaps each stage or layer (qC).
    mutation: Probability = 1.0  # This is the chance that an individual that was not crossed is mutated (pM).
    # This is the chance that a mutation changes each decision (qM). The default is 1 / the number of decisions, which
    # is close to both of the paper's values.
    flip: Probability | None = None
    start: Literal["random", "zeros"] = "random"
    # Parents are drawn from this many of the best networks so far. 0 selects the paper's roulette-wheel selection.
    elite: int = Field(3, ge=0, le=10_000)

    def build(self, space: Space, seed: int, parallel: int, asynchronous: bool = False) -> Strategy:
        return GeneticAlgorithm(self, space, seed)

    def waits_every(self, parallel: int) -> int:
        return self.population


class Individual(BaseModel):
    """A member of a generation: its values for the decisions, and whether its result has arrived."""

    values: list[int]
    canonical: str | None = None  # This is set when the individual is proposed.
    told: bool = False


class GaState(BaseModel):
    """The genetic algorithm's saved state: the current generation, every network's scores, and the elite."""

    generation: list[Individual] = []
    # This counts each network's proposals. All three maps are keyed by canonical genotype.
    trainings: dict[str, int] = {}
    scores: dict[str, list[float]] = {}
    elite: dict[str, list[int]] = {}  # These are the decision values of the fittest networks so far.


class GeneticAlgorithm(Strategy):
    """A strategy that breeds each generation by selection, crossover and mutation.

    The next generation starts only when every result of the current generation has arrived.
    """

    def __init__(self, settings: GaSettings, space: Space, seed: int) -> None:
        self.settings = settings
        self.space = space
        self.seed = seed
        self.lineage = GaState()

    def ask(self, child: int) -> Proposal | None:
        lineage = self.lineage
        generation, position = divmod(child, self.settings.population)
        if position == 0:
            if not all(individual.told for individual in lineage.generation):
                return None
            lineage.generation = [Individual(values=values) for values in self._breed(child)]
        individual = lineage.generation[position]
        # Values that were not inherited are drawn at random. They are all the values of a random first generation, and
        # later the values of any decisions that a growing space has added.
        individual.values += draw(
            self.space.decisions(child)[len(individual.values) :], random_stream(self.seed, child)
        )
        genotype = self.space.decode(individual.values)
        individual.canonical = self.space.canonical(genotype)
        repeat = lineage.trainings.get(individual.canonical, 0)
        lineage.trainings[individual.canonical] = repeat + 1
        return Proposal(genotype, repeat, notes={"generation": generation})

    def tell(self, child: int, score: float | None) -> None:
        individual = self.lineage.generation[child % self.settings.population]
        individual.told = True
        if score is not None and individual.canonical is not None:
            self.lineage.scores.setdefault(individual.canonical, []).append(score)

    def state(self) -> State:
        return State(self.lineage.model_dump())

    def load_state(self, state: State) -> None:
        self.lineage = GaState.model_validate(state.values)

    def fitness(self) -> list[float | None]:
        """Return each individual's mean score over all trainings of its network, or None if they all failed."""
        scores = (self.lineage.scores.get(individual.canonical or "") for individual in self.lineage.generation)
        return [fmean(values) if values else None for values in scores]

    def _breed(self, child: int) -> list[list[int]]:
        """Return the decision values of each individual in the generation that starts at `child`."""
        settings = self.settings
        if not self.lineage.generation:
            preset_count = len(self.space.decisions(child)) if settings.start == "zeros" else 0
            return [[0] * preset_count for _ in range(settings.population)]
        rng = random_stream(self.seed, "breed", child)
        decisions = self.space.decisions(child)
        offspring = [list(values) for values in self._select(rng)]
        for start in range(0, len(offspring), 2):
            pair = offspring[start : start + 2]
            if len(pair) == 2 and rng.random() < settings.crossover:
                cross(pair[0], pair[1], decisions, settings.swap, rng)
                continue
            for values in pair:
                if rng.random() < settings.mutation:
                    mutate(values, decisions, 1 / len(values) if settings.flip is None else settings.flip, rng)
        return offspring

    def _select(self, rng: np.random.Generator) -> list[list[int]]:
        """Update the elite, and draw one parent for each individual of the next generation."""
        lineage, size = self.lineage, self.settings.population
        candidates = lineage.elite | {
            individual.canonical: individual.values
            for individual in lineage.generation
            if individual.canonical in lineage.scores
        }
        fittest = sorted(candidates, key=lambda canonical: -fmean(lineage.scores[canonical]))[: self.settings.elite]
        lineage.elite = {canonical: candidates[canonical] for canonical in fittest}
        if fittest:
            return [candidates[fittest[index]] for index in rng.integers(len(fittest), size=size)]
        return [lineage.generation[index].values for index in rng.choice(size, size, p=roulette(self.fitness()))]


def roulette(fitness: Sequence[float | None]) -> list[float]:
    """Return selection probabilities in proportion to each fitness above the generation's minimum.

    If all fitnesses are equal, so are their probabilities. Failed individuals get 0, unless all have failed.
    """
    lowest = min((value for value in fitness if value is not None), default=0.0)
    weights = [0.0 if value is None else value - lowest for value in fitness]
    if not any(weights):
        weights = [float(value is not None) for value in fitness]
    if not any(weights):
        weights = [1.0] * len(fitness)
    total = sum(weights)
    return [weight / total for weight in weights]


def cross(
    first: list[int], second: list[int], decisions: Sequence[Decision], chance: float, rng: np.random.Generator
) -> None:
    """Swap each group of decisions between two individuals with probability `chance`, in place."""
    swapped = rng.random(decisions[-1].group + 1) < chance
    for index in range(min(len(first), len(second))):
        if swapped[decisions[index].group]:
            first[index], second[index] = second[index], first[index]


def mutate(values: list[int], decisions: Sequence[Decision], chance: float, rng: np.random.Generator) -> None:
    """Change each value to another option with probability `chance`, in place."""
    for index, value in enumerate(values):
        options = decisions[index].options
        if options > 1 and rng.random() < chance:
            is_ordered = decisions[index].is_ordered
            values[index] = (
                nudged(value, options, rng) if is_ordered else (value + int(rng.integers(1, options))) % options
            )
