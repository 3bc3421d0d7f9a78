"""Estimating which decisions mattered most, by a stepwise analysis of variance on the networks' ranks.

The decision that explains most of the ranking is taken first, and its effect is removed before the next is chosen. Two
decisions that a strategy changed together are therefore not both credited with the same effect.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nasflow.common.seeding import random_stream
from nasflow.spaces.choices.choice import is_number
from nasflow.spaces.choices.text import value_text

MIN_NETWORKS = 12
MAX_DECISIONS, MAX_UNCLEAR = 8, 3
MAX_RANGES, NETWORKS_PER_RANGE = 5, 4  # A number's values are put into at most this many ranges, of at least this size.
SHUFFLES, CONFIDENCE = 200, 0.95  # A decision is clear if it beats the best decision of this share of the shuffles.
MIN_SHARE = 0.01

Floats = NDArray[np.float32]
Groups = dict[str, list[int]]  # This maps a decision's value, or range of values, to the networks that have it.


class Importance(NamedTuple):
    """How much of the ranking one decision explains."""

    name: str
    share: float  # This is the share of the ranks' variance, less what as many random groups would explain.
    best: str  # This is the value, or range of values, whose networks rank highest.
    is_clear: bool


def importances(networks: Sequence[Mapping[str, Any]], fitness: Sequence[float]) -> list[Importance]:
    """Return the decisions that explain the networks' fitness, in the order in which they were taken."""
    columns: dict[str, dict[int, Any]] = defaultdict(dict)
    for number, network in enumerate(networks):
        for name, value in network.items():
            columns[name][number] = value
    decisions = {name: groups for name, column in columns.items() if len(groups := _grouped(column)) > 1}
    ordered = np.sort(fitness)
    ranks = (ordered.searchsorted(fitness, "left") + ordered.searchsorted(fitness, "right")).astype(np.float32)
    left = ranks - ranks.mean()
    if not decisions or not (total := float(left @ left)):
        return []
    explained, rng = _Explained(list(decisions.values()), len(networks)), random_stream("importance")
    found: list[Importance] = []
    for _ in range(MAX_DECISIONS):
        amounts = explained(np.stack([left, *(rng.permutation(left) for _ in range(SHUFFLES))], axis=1))
        name, amount = list(decisions)[amounts[:, 0].argmax()], float(amounts[:, 0].max())
        if amount < MIN_SHARE * total or any(each.name == name for each in found):
            break
        means = {label: float(left[members].mean()) for label, members in decisions[name].items()}
        is_clear = amount > np.quantile(amounts[:, 1:].max(axis=0), CONFIDENCE) and all(each.is_clear for each in found)
        found.append(Importance(name, amount / total, max(means, key=means.__getitem__), bool(is_clear)))
        if sum(not each.is_clear for each in found) == MAX_UNCLEAR:
            break
        middle = left[list(columns[name])].mean()
        for label, members in decisions[name].items():
            left[members] -= means[label] - middle
    return found


class _Explained:
    """Computes each decision's sum of squares between its groups, among the networks to which the decision applies."""

    def __init__(self, decisions: list[Groups], networks: int) -> None:
        groups = [members for decision in decisions for members in decision.values()]
        self.members = np.zeros((len(groups), networks), np.float32)
        for row, members in zip(self.members, groups, strict=True):
            row[members] = 1
        self.counts = np.array([*map(len, decisions)])
        self.starts, self.sizes = self.counts.cumsum() - self.counts, self.members.sum(axis=1, keepdims=True)

    def __call__(self, values: Floats) -> Floats:
        """Return a row for each decision, with a column for each column of `values`."""
        sums, add = self.members @ values, np.add.reduceat
        between = add(sums**2 / self.sizes, self.starts) - add(sums, self.starts) ** 2 / add(self.sizes, self.starts)
        beyond_chance: Floats = between - np.outer(self.counts - 1, values.var(axis=0, ddof=1))
        return beyond_chance


def _grouped(column: dict[int, Any]) -> Groups:
    by_value = defaultdict(list)
    for number, value in column.items():
        by_value[tuple(value) if isinstance(value, list) else value].append(number)
    ranges = min(MAX_RANGES, max(2, len(column) // NETWORKS_PER_RANGE))
    if len(by_value) <= ranges or not all(map(is_number, by_value)):
        return {value_text(value): members for value, members in by_value.items()}
    parts, seen = defaultdict(list), 0
    for value in sorted(by_value):
        parts[(2 * seen + len(by_value[value])) * ranges // (2 * len(column))].append(value)
        seen += len(by_value[value])
    return {
        " to ".join(f"{end:g}" for end in sorted({part[0], part[-1]})): [n for value in part for n in by_value[value]]
        for part in parts.values()
    }
