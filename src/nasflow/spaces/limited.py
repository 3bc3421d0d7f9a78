"""Keeping every architecture of a space within limits on its costs, and telling a strategy what a network costs."""

import sys
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import product
from math import prod

import numpy as np

from nasflow.common.seeding import random_stream
from nasflow.errors import InputError
from nasflow.spaces.base import SearchSpace
from nasflow.spaces.decisions import MAX_SWEPT, Decision, draw

# A function of this type returns a genotype's costs by name, such as `params` and `latency_ms`.
Costs = Callable[[str], Mapping[str, float]]
TYPICAL_NETWORKS = 1000  # This many random networks show how the objective's cost is distributed.
MEASURED_UP_TO = 1.3  # A network that is estimated to exceed a limit by up to this factor may still fit.
MEASURED_FAMILIES = 6  # This many kinds of network are measured before a limit is called impossible.
SAMPLED_OPTIONS = 9  # The search for the smallest network tries this many options of an ordered decision.


class TooLargeError(InputError):
    """A network exceeds the spec's limits."""


class LimitedSpace:
    """A wrapper around a search space that keeps every network within the limits.

    Decision values that describe too costly a network are decoded to a cheaper network, so none of the search's budget
    is spent on rejected proposals.
    """

    def __init__(
        self,
        space: SearchSpace,
        estimated: Costs,
        limits: Mapping[str, float],
        objective: str | None = None,
        measured: Costs | None = None,
        costs_are_reported: bool = False,
    ) -> None:
        """Wrap the space. `objective` names the cost that is traded against the score, if there is one.

        `estimated` must be quick, since it is called for every candidate. If it is not exact, `measured` must be given.
        That function is called only for the networks that are about to be proposed. With `costs_are_reported`,
        the search trades a cost that no function can tell, because each trial reports its own.
        """
        self.space, self.limits, self.objective = space, limits, objective
        self.estimated = lru_cache(maxsize=30_000)(estimated)
        self.measured = measured or self.estimated
        self.costs_are_reported = costs_are_reported
        self.smallest: dict[int, list[int]] = {}  # the smallest network's values for each number of decisions

    def decisions(self, child: int) -> Sequence[Decision]:
        """List the child's decisions. The space stops growing before its smallest network would exceed a limit."""
        if child and self.limits and self._is_outgrown(child):
            child = bisect_left(range(1, child), True, key=self._is_outgrown)
        return self.space.decisions(child)

    def known_networks(self) -> Sequence[Sequence[int]]:
        return [self.fitted(values) for values in self.space.known_networks()]

    def canonical(self, genotype: str) -> str:
        return self.space.canonical(genotype)

    def decode(self, values: Sequence[int]) -> str:
        """Return the genotype for the values, shrinking the network if it exceeds a limit."""
        allowance = 1.0
        while self.limits:
            values = self.fitted(values, allowance)
            excess = self._measured_ratio(values)
            if excess <= 1 or list(values) == self._smallest_like(values):
                break
            allowance = self.limit_ratio(values) / excess  # The estimate was too low by this factor, so aim lower.
        return self.space.decode(values)

    def fitted(self, values: Sequence[int], allowance: float = 1) -> Sequence[int]:
        """Return the values of a similar network whose estimated costs are within `allowance` times the limits.

        The space's own cheaper variants are tried first. Then decisions are set to the smallest network's values, in a
        random order seeded by `values`, until the network fits.
        """
        for variant in (values, *self.space.cheaper_variants(values)):
            if self.limit_ratio(variant) <= allowance:
                return variant
        smallest, order = self._smallest_like(values), random_stream(*map(int, values)).permutation(len(values))

        def shrunk(count: int) -> list[int]:
            """Return the values with `count` of them replaced by those of the smallest network."""
            return [
                least if place < count else value for value, least, place in zip(values, smallest, order, strict=True)
            ]

        return shrunk(
            bisect_left(range(len(values)), True, key=lambda count: self.limit_ratio(shrunk(count)) <= allowance)
        )

    def limit_ratio(self, values: Sequence[int]) -> float:
        """Return the largest ratio of an estimated cost to its limit. Above 1, the network does not fit."""
        return self._ratio(self.estimated(self.space.decode(values))) if self.limits else 0

    def cost(self, values: Sequence[int]) -> float:
        """Estimate the cost that is traded against the score."""
        assert self.objective
        return self.estimated(self.space.decode(values))[self.objective]

    @cached_property
    def typical_costs(self) -> list[float]:
        """The sorted estimated costs of all the networks of a small space, or of a sample of a large one."""
        decisions, rng = self.space.decisions(0), random_stream("typical costs")
        networks: Iterable[Sequence[int]] = (draw(decisions, rng) for _ in range(TYPICAL_NETWORKS))
        if prod(decision.options for decision in decisions) <= MAX_SWEPT:
            networks = product(*(range(decision.options) for decision in decisions))
        return sorted(self.cost(self.fitted(values)) for values in networks)

    def first_within_limits(self, genotypes: Iterable[str]) -> str | None:
        """Return the first genotype whose measured costs are within the limits, or None if there is none."""
        for genotype in genotypes:
            if not self.limits or (
                self._ratio(self.estimated(genotype)) <= MEASURED_UP_TO and self._ratio(self.measured(genotype)) <= 1
            ):
                return genotype
        return None

    def smallest_network(self) -> str:
        """Return the genotype that is estimated to be furthest within the limits."""
        return self.space.decode(self._smallest(len(self.space.decisions(0))))

    def check(self, genotype: str | None) -> None:
        """Raise TooLargeError if a genotype exceeds a limit or, given None, if even the smallest network does."""
        if self.limits:
            checked = genotype or self.smallest_network()
            refuse_if_over(self.limits, self.measured(checked), None if genotype else checked)

    def _is_outgrown(self, child: int) -> bool:
        """Return whether the space has grown so much by this child that even its smallest network exceeds a limit."""
        return self._measured_ratio(self._smallest(len(self.space.decisions(child)))) > 1

    def _ratio(self, costs: Mapping[str, float]) -> float:
        return max(costs[name] / limit for name, limit in self.limits.items())

    def _smallest_like(self, values: Sequence[int]) -> list[int]:
        """Return the values of the smallest network, with the training settings that `values` chooses."""
        pairs = zip(self.space.decisions(sys.maxsize), values, self._smallest(len(values)), strict=False)
        return [least if decision.affects_cost else value for decision, value, least in pairs]

    def _smallest(self, count: int) -> list[int]:
        """Find the values of the smallest network with `count` decisions.

        The search is greedy: it changes one decision at a time until no change lowers the estimate. If that network
        then measures over a limit, the lightest of each other family nearby is measured too.
        """
        if count not in self.smallest:
            values, before = [0] * count, None
            decisions = self.space.decisions(sys.maxsize)[:count]
            while values != before:
                before = list(values)
                for at, decision in enumerate(decisions):
                    values = min(_changed(values, at, decision), key=self.limit_ratio)
            if self.measured is not self.estimated and self._measured_ratio(values) > 1:
                near = (each for at, decision in enumerate(decisions) for each in _changed(values, at, decision))
                families: dict[object, list[int]] = {}
                for each in sorted(near, key=self.limit_ratio):
                    families.setdefault(self.space.family(self.canonical(self.space.decode(each))), each)
                values = min([values, *families.values()][: MEASURED_FAMILIES + 1], key=self._measured_ratio)
            self.smallest[count] = values
        return self.smallest[count]

    def _measured_ratio(self, values: Sequence[int]) -> float:
        return self._ratio(self.measured(self.space.decode(values)))


def _changed(values: list[int], at: int, decision: Decision) -> list[list[int]]:
    """List the values with each option of one decision, or with a sample of them if the options are ordered."""
    options: Iterable[int] = range(decision.options)
    if decision.is_ordered:
        options = np.linspace(0, decision.options - 1, SAMPLED_OPTIONS, dtype=int).tolist()
    return [[*values[:at], option, *values[at + 1 :]] for option in options]


def refuse_if_over(limits: Mapping[str, float], costs: Mapping[str, float], smallest: str | None) -> None:
    """Raise TooLargeError if a cost exceeds its limit.

    `smallest` is the genotype if the costs are those of the space's smallest network, and None if the user chose it.
    """
    for name, limit in limits.items():
        if costs[name] <= limit:
            continue
        if name == "latency_ms":
            what = f"the fastest child, {smallest}," if smallest else "this genotype"
            cause = f"limits.{name} is {limit:g}, but {what} takes {costs[name]:.3g} ms"
        else:
            what = "the smallest network" if smallest else "this genotype"
            cause = f"limits.{name} is {limit:,}, but {what} has {costs[name]:,}"
        raise TooLargeError(f"{cause}; raise the limit, or choose a smaller {'space' if smallest else 'network'}")
