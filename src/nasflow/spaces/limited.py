"""Keeping every architecture of a space within limits on its size."""

import sys
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import lru_cache

from nasflow.common.seeding import random_stream
from nasflow.data.shapes import Dimensions
from nasflow.errors import InputError
from nasflow.spaces.base import SearchSpace
from nasflow.spaces.decisions import Decision


class TooLargeError(InputError):
    """A network exceeds the spec's limits."""


class LimitedSpace:
    """A wrapper around a search space that keeps every network within the size limits.

    Decision values that describe too large a network are decoded to a smaller network, so none of the search's budget
    is spent on rejected proposals.
    """

    def __init__(self, space: SearchSpace, data: Dimensions, limits: Mapping[str, int]) -> None:
        self.space, self.data, self.limits = space, data, limits
        self.smallest: dict[int, list[int]] = {}  # the smallest network's values for each number of decisions
        self._limit_ratio_of = lru_cache(maxsize=10_000)(self._measure)

    def decisions(self, child: int) -> Sequence[Decision]:
        """List the child's decisions. The space stops growing before its smallest network would exceed a limit."""
        if child and self._is_outgrown(child):
            child = bisect_left(range(1, child), True, key=self._is_outgrown)
        return self.space.decisions(child)

    def known_networks(self) -> Sequence[Sequence[int]]:
        return self.space.known_networks()

    def canonical(self, genotype: str) -> str:
        return self.space.canonical(genotype)

    def decode(self, values: Sequence[int]) -> str:
        """Return the genotype for the values, shrinking the network if it exceeds a limit.

        Decisions are set to the smallest network's values, in a random order seeded by `values`, until the network
        fits.
        """
        if self._limit_ratio(values) <= 1:
            return self.space.decode(values)
        smallest, order = self._smallest(len(values)), random_stream(*map(int, values)).permutation(len(values))

        def shrunk(count: int) -> list[int]:
            """Return the values with `count` of them replaced by those of the smallest network."""
            return [
                least if place < count else value for value, least, place in zip(values, smallest, order, strict=True)
            ]

        count = bisect_left(range(len(values)), True, key=lambda count: self._limit_ratio(shrunk(count)) <= 1)
        return self.space.decode(shrunk(count))

    def check(self, genotype: str, what: str) -> None:
        """Raise an InputError if the genotype's network exceeds a limit. `what` names the network in the message."""
        size = self.space.size(genotype, self.data)
        for name, limit in self.limits.items():
            if size[name] > limit:
                raise TooLargeError(
                    f"limits.{name} is {limit:,}, but {what} has {size[name]:,}; raise it or shrink the space"
                )

    def check_possible(self) -> None:
        """Raise an InputError if even the smallest network exceeds a limit."""
        self.check(self.space.decode(self._smallest(len(self.space.decisions(0)))), "the smallest network")

    def _is_outgrown(self, child: int) -> bool:
        """Return whether the space has grown so much by this child that even its smallest network exceeds a limit."""
        return self._limit_ratio(self._smallest(len(self.space.decisions(child)))) > 1

    def _limit_ratio(self, values: Sequence[int]) -> float:
        return self._limit_ratio_of(self.space.decode(values))

    def _measure(self, genotype: str) -> float:
        """Return the largest ratio of the network's size to a limit. Above 1, the network does not fit."""
        size = self.space.size(genotype, self.data)
        return max(size[name] / limit for name, limit in self.limits.items())

    def _smallest(self, count: int) -> list[int]:
        """Find the values of the smallest network with `count` decisions.

        The search is greedy: it changes one decision at a time until no change helps.
        """
        if count not in self.smallest:
            values, before = [0] * count, None
            decisions = self.space.decisions(sys.maxsize)[:count]
            while values != before:
                before = list(values)
                for at, decision in enumerate(decisions):
                    options = range(decision.options)
                    values[at] = min(
                        options, key=lambda option: self._limit_ratio([*values[:at], option, *values[at + 1 :]])
                    )
            self.smallest[count] = values
        return self.smallest[count]
