"""The grid: one architecture under every combination of training settings."""

from itertools import product
from typing import Any

from nasflow.strategies.base import Proposal, Strategy


class Grid(Strategy):
    def __init__(self, genotype: str, axes: dict[str, list[Any]]) -> None:
        self.genotype = genotype
        self.points = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]

    def ask(self, child: int) -> Proposal:
        return Proposal(self.genotype, training=self.points[child])
