"""The settings of Zoph and Le's search (2017). The strategy itself needs torch, so it is imported only when built."""

from math import ceil
from typing import Literal

from pydantic import Field

from nasflow.spaces.decisions import Space
from nasflow.strategies.base import Strategy, StrategySettings


class RlSettings(StrategySettings):
    """The settings of the `rl` strategy."""

    kind: Literal["rl"] = "rl"
    lr: float = Field(0.02, gt=0, le=10)
    batch: int = Field(4, ge=1, le=1024)  # Each gradient is computed from this many children.
    # At most this many batches await results at once (the paper's K). The default keeps every worker busy.
    replicas: int | None = Field(None, ge=1, le=10_000)
    accumulate: int = Field(1, ge=1, le=10_000)  # Each update averages this many gradients.
    reward: Literal["rank", "score", "cubed"] = "rank"
    baseline_decay: float = Field(0.8, ge=0, lt=1)
    entropy: float = Field(0.05, ge=0, le=100)  # This is the weight of the entropy bonus.

    def build(self, space: Space, seed: int, parallel: int, asynchronous: bool = False) -> Strategy:
        from nasflow.strategies.rl.reinforce import Reinforce

        # In an asynchronous search, each worker may be training the last child of a different batch.
        window = (self.replicas or parallel) * self.batch if asynchronous else self.waits_every(parallel)
        return Reinforce(self, space, seed, window)

    def waits_every(self, parallel: int) -> int:
        return (self.replicas or ceil(parallel / self.batch)) * self.batch
