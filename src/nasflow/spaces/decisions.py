"""The small protocol through which strategies see a search space."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

MAX_SWEPT = 20_000  # A space with at most this many genotypes is small enough to enumerate.


@dataclass(frozen=True)
class Decision:
    """A choice among `options` values, numbered from 0."""

    name: str
    options: int
    group: int  # the stage or layer that the decision belongs to; crossover swaps whole groups
    source: int | None = None  # for a skip connection: the earlier group that feeds this one when the value is 1


class Space(Protocol):
    """The part of a search space that a strategy may use."""

    def decisions(self, child: int) -> Sequence[Decision]:
        """List the decisions, in group order, of the `child`-th architecture that a strategy proposes.

        A later child's list may add decisions at the end, but never changes the earlier decisions.
        """

    def decode(self, values: Sequence[int]) -> str:
        """Return the genotype that one value for each decision stands for."""

    def known_networks(self) -> Sequence[Sequence[int]]:
        """List the decision values of networks that are known to be good, from which a strategy may start."""

    def canonical(self, genotype: str) -> str:
        """Return the canonical genotype, which all genotypes of the same network share."""


def draw(decisions: Sequence[Decision], rng: np.random.Generator) -> list[int]:
    """Draw a uniformly random value for each decision."""
    return [int(rng.integers(decision.options)) for decision in decisions]
