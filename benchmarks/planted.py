"""Do the strategies learn? A simulation with no training: a child's score is its similarity to a hidden optimum.

python -m benchmarks.planted
"""

from collections.abc import Sequence
from math import sqrt
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from nasflow.common.seeding import derive_seed, random_stream
from nasflow.spaces.decisions import Space, draw
from nasflow.spaces.genetic import GeneticSpace
from nasflow.spaces.macro.space import MacroSpace
from nasflow.strategies.base import StrategySettings
from nasflow.strategies.evolution import EvolutionSettings
from nasflow.strategies.ga import GaSettings
from nasflow.strategies.random import RandomSettings
from nasflow.strategies.rl.settings import RlSettings
from nasflow.strategies.surrogate.settings import SurrogateSettings

CHILDREN = 200
SEEDS = 20
SPACES: dict[str, Space] = {"genetic": GeneticSpace(), "macro": MacroSpace(depth=4)}
PAPER_RL = RlSettings(lr=6e-4, batch=8, reward="cubed", entropy=0)


class Planted:
    """A real space, in which a genotype's score is the share of its decisions that match the optimum's."""

    def __init__(self, space: Space, seed: int) -> None:
        self.space = space
        self.decisions = space.decisions
        self.canonical = space.canonical
        self.known_networks = space.known_networks
        self.optimum = draw(space.decisions(0), random_stream(seed, "optimum"))
        self.scores: dict[str, float] = {}

    def decode(self, values: Sequence[int]) -> str:
        genotype = self.space.decode(values)
        self.scores[genotype] = float(np.mean(np.equal(values, self.optimum)))
        return genotype


class Estimate(NamedTuple):
    mean: float
    error: float

    def lead_over(self, other: "Estimate") -> float:
        """Return the lead over `other`, in standard errors of the difference."""
        return (self.mean - other.mean) / sqrt(self.error**2 + other.error**2)


def best_found(settings: StrategySettings, space: Space, seed: int, shuffled: bool) -> float:
    """Return a search's best score. With `shuffled`, the strategy is told the score of a random child so far."""
    planted, rng = Planted(space, seed), random_stream(seed, "shuffle")
    strategy = settings.build(planted, derive_seed(seed, settings.label), parallel=1)
    scores = []
    for child in range(CHILDREN):
        proposal = strategy.ask(child)
        assert proposal
        scores.append(planted.scores[proposal.genotype])
        strategy.tell(child, scores[rng.integers(len(scores)) if shuffled else -1])
    return max(scores)


def measure(settings: StrategySettings, space: Space, shuffled: bool = False) -> Estimate:
    bests = [best_found(settings, space, seed, shuffled) for seed in range(SEEDS)]
    return Estimate(fmean(bests), stdev(bests) / sqrt(SEEDS))


if __name__ == "__main__":
    rows: list[tuple[str, StrategySettings, bool]] = [
        ("random", RandomSettings(), False),
        ("surrogate", SurrogateSettings(), False),
        ("evolution", EvolutionSettings(), False),
        ("rl", RlSettings(), False),
        ("ga", GaSettings(), False),
        ("rl, rewards shuffled", RlSettings(), True),
        ("ga, rewards shuffled", GaSettings(), True),
        ("rl, the paper's settings", PAPER_RL, False),
    ]
    print(f"| strategy | {' | '.join(SPACES)} |")
    for name, settings, shuffled in rows:
        estimates = (measure(settings, space, shuffled) for space in SPACES.values())
        print(f"| {name} | {' | '.join(f'{e.mean:.3f} ± {e.error:.3f}' for e in estimates)} |", flush=True)
