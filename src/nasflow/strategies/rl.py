"""The settings of Zoph and Le's search (2017). The strategy itself needs torch, so it is imported only when built."""

from math import ceil
from typing import Literal

from pydantic import Field

from nasflow.spaces.base import Space
from nasflow.strategies.base import Strategy, StrategySettings


class RlSettings(StrategySettings):
    kind: Literal["rl"] = "rl"
    lr: float = Field(0.02, gt=0, le=10)
    batch: int = Field(4, ge=1, le=1024)
    reward: Literal["rank", "score", "cubed"] = "rank"
    baseline_decay: float = Field(0.8, ge=0, lt=1)
    entropy: float = Field(0.05, ge=0, le=100)

    def build(self, space: Space, seed: int, parallel: int) -> Strategy:
        from nasflow.strategies.reinforce import Reinforce

        return Reinforce(self, space, seed, self.waits_every(parallel))

    def waits_every(self, parallel: int) -> int:
        # Enough whole batches to fill every worker.
        return ceil(parallel / self.batch) * self.batch
