"""The small protocol through which strategies see a search space."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

MAX_SWEPT = 20_000  # A space with at most this many genotypes is small enough to enumerate.
NUDGE_SHARE = 0.15  # A mutation of an ordered decision has this standard deviation, as a share of its options.


@dataclass(frozen=True)
class Decision:
    """A choice among `options` values, numbered from 0."""

    name: str
    options: int
    group: int  # the stage or layer that the decision belongs to; crossover swaps whole groups
    source: int | None = None  # for a skip connection: the earlier group that feeds this one when the value is 1
    is_ordered: bool = False  # whether neighbouring options are alike, as in a range of numbers
    affects_cost: bool = True  # False for a training setting, which leaves the network's size and latency as they are
    # The decision applies only if each of these earlier decisions, given by its position, has one of these options.
    when: tuple[tuple[int, tuple[int, ...]], ...] = ()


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


def nudged(value: int, options: int, rng: np.random.Generator) -> int:
    """Return another option of an ordered decision, most likely one near to `value`."""
    while True:
        moved = value + round(rng.normal(0, max(1, NUDGE_SHARE * options)))
        if moved != value and 0 <= moved < options:
            return moved
