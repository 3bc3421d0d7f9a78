"""The settings of the model-based search. The strategy itself needs SciPy, so it is imported only when built."""

from typing import Literal

from pydantic import Field

from nasflow.spaces.decisions import Space
from nasflow.strategies.base import Strategy, StrategySettings


class SurrogateSettings(StrategySettings):
    """The settings of the `surrogate` strategy."""

    kind: Literal["surrogate"] = "surrogate"
    warmup: int = Field(6, ge=2, le=1_000_000)  # This many children are proposed before the model is used.
    # The upper confidence bound is the mean plus this many standard deviations.
    exploration: float = Field(3.0, ge=0, le=100)

    def build(self, space: Space, seed: int, parallel: int, asynchronous: bool = False) -> Strategy:
        from nasflow.strategies.surrogate.bayesian import BayesianSearch
        from nasflow.strategies.surrogate.ranges import RangeSearch, suits_range_search

        search = RangeSearch if suits_range_search(space) else BayesianSearch
        return search(space, seed, self.warmup, self.exploration)
