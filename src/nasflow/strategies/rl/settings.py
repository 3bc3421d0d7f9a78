"""The settings of Zoph and Le's search (2017). The strategy itself needs torch, so it is imported only when built."""

from math import ceil

from nasflow.spaces.decisions import Space
from nasflow.strategies.base import Strategy
from nasflow.strategies.rl.options import RlOptions


class RlSettings(RlOptions):
    """The settings of the `rl` strategy."""

    def build(self, space: Space, seed: int, parallel: int, asynchronous: bool = False) -> Strategy:
        from nasflow.strategies.rl.reinforce import Reinforce

        # In an asynchronous search, each worker may be training the last child of a different batch.
        window = (self.replicas or parallel) * self.batch if asynchronous else self.waits_every(parallel)
        return Reinforce(self, space, seed, window)

    def waits_every(self, parallel: int) -> int:
        return (self.replicas or ceil(parallel / self.batch)) * self.batch
