"""Search strategies: ask, tell, state. They know no store and no engine."""

from nasflow.common.registry import Registry

STRATEGIES = Registry(
    "nasflow.strategies",
    rl="nasflow.strategies.rl.settings:RlSettings",
    ga="nasflow.strategies.ga:GaSettings",
    random="nasflow.strategies.random:RandomSettings",
    surrogate="nasflow.strategies.surrogate.settings:SurrogateSettings",
    evolution="nasflow.strategies.evolution:EvolutionSettings",
)
