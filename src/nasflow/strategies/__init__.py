"""Search strategies: ask, tell, state. They know no store and no engine."""

from nasflow.strategies.evolution import EvolutionSettings
from nasflow.strategies.ga import GaSettings
from nasflow.strategies.random import RandomSettings
from nasflow.strategies.rl import RlSettings
from nasflow.strategies.surrogate import SurrogateSettings

AnyStrategy = RlSettings | GaSettings | RandomSettings | SurrogateSettings | EvolutionSettings
