"""All that a strategy knows of a space."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class Decision:
    """A choice among `options` values, numbered from 0."""

    name: str
    options: int
    group: int  # its stage or layer; crossover swaps whole groups
    source: int | None = None  # for a skip connection: the earlier group that feeds this one when the value is 1


class Space(Protocol):
    def decisions(self, child: int) -> Sequence[Decision]:
        """The decisions of a strategy's `child`-th architecture, in group order. A later child's only add to them."""

    def decode(self, values: Sequence[int]) -> str:
        """The genotype that one value per decision stands for."""

    def canonical(self, genotype: str) -> str:
        """The one spelling shared by all genotypes of the same network."""


def draw(decisions: Sequence[Decision], rng: np.random.Generator) -> list[int]:
    return [int(rng.integers(decision.options)) for decision in decisions]
