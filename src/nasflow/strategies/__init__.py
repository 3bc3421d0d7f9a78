"""Search strategies: ask, tell, state. They know no store and no engine."""

from nasflow.strategies.ga import GaSettings
from nasflow.strategies.random import RandomSettings
from nasflow.strategies.rl import RlSettings

AnyStrategy = RlSettings | GaSettings | RandomSettings
