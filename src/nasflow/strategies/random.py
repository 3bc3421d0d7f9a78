"""Random search, which draws each decision uniformly and independently."""

from typing import Literal

from nasflow.common.seeding import random_stream
from nasflow.spaces.decisions import Space, draw
from nasflow.strategies.base import Proposal, Strategy, StrategySettings


class RandomSettings(StrategySettings):
    """The settings of the `random` strategy."""

    kind: Literal["random"] = "random"

    def build(self, space: Space, seed: int, parallel: int, asynchronous: bool = False) -> Strategy:
        return RandomSearch(space, seed)


class RandomSearch(Strategy):
    """A strategy that draws every decision uniformly at random and ignores the scores."""

    def __init__(self, space: Space, seed: int) -> None:
        self.space = space
        self.seed = seed

    def ask(self, child: int) -> Proposal:
        return Proposal(self.space.decode(draw(self.space.decisions(child), random_stream(self.seed, child))))
