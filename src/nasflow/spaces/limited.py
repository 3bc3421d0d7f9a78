"""A space in which every architecture is within limits on its size."""

import sys
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import lru_cache

from nasflow.common.seeding import random_stream
from nasflow.data.shapes import Dimensions
from nasflow.errors import InputError
from nasflow.spaces.base import SearchSpace
from nasflow.spaces.decisions import Decision


class LimitedSpace:
    """Values that would be too large stand for a smaller network, so no child of the budget is spent on a refusal."""

    def __init__(self, space: SearchSpace, data: Dimensions, limits: Mapping[str, int]) -> None:
        self.space, self.data, self.limits = space, data, limits
        self.smallest: dict[int, list[int]] = {}  # by the number of decisions
        self._load_of = lru_cache(maxsize=10_000)(self._measure)

    def decisions(self, child: int) -> Sequence[Decision]:
        """A space stops growing where nothing more would fit."""
        if child and self._is_outgrown(child):
            child = bisect_left(range(1, child), True, key=self._is_outgrown)
        return self.space.decisions(child)

    def canonical(self, genotype: str) -> str:
        return self.space.canonical(genotype)

    def decode(self, values: Sequence[int]) -> str:
        """Decisions take the smallest network's values, in an order seeded by the values, until it fits."""
        if self._load(values) <= 1:
            return self.space.decode(values)
        smallest, order = self._smallest(len(values)), random_stream(*map(int, values)).permutation(len(values))

        def shrunk(count: int) -> list[int]:
            return [least if place < count else own for own, least, place in zip(values, smallest, order, strict=True)]

        count = bisect_left(range(len(values)), True, key=lambda count: self._load(shrunk(count)) <= 1)
        return self.space.decode(shrunk(count))

    def check(self, genotype: str, what: str) -> None:
        size = self.space.size(genotype, self.data)
        for name, limit in self.limits.items():
            if size[name] > limit:
                raise InputError(
                    f"limits.{name} is {limit:,}, but {what} has {size[name]:,}; raise it or shrink the space"
                )

    def check_possible(self) -> None:
        self.check(self.space.decode(self._smallest(len(self.space.decisions(0)))), "the smallest network")

    def _is_outgrown(self, child: int) -> bool:
        return self._load(self._smallest(len(self.space.decisions(child)))) > 1

    def _load(self, values: Sequence[int]) -> float:
        return self._load_of(self.space.decode(values))

    def _measure(self, genotype: str) -> float:
        """The largest share of a limit that it takes."""
        size = self.space.size(genotype, self.data)
        return max(size[name] / limit for name, limit in self.limits.items())

    def _smallest(self, count: int) -> list[int]:
        """By changing one decision at a time, for as long as that helps."""
        if count not in self.smallest:
            values, before = [0] * count, None
            decisions = self.space.decisions(sys.maxsize)[:count]
            while values != before:
                before = list(values)
                for at, decision in enumerate(decisions):
                    options = range(decision.options)
                    values[at] = min(options, key=lambda option: self._load([*values[:at], option, *values[at + 1 :]]))
            self.smallest[count] = values
        return self.smallest[count]
