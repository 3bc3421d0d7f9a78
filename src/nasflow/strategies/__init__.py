"""Search strategies, which propose architectures and learn from scores. They depend on no store or engine."""

from nasflow.common.registry import Registry

STRATEGIES = Registry(
    "nasflow.strategies",
    rl="nasflow.strategies.rl.settings:RlSettings",
    ga="nasflow.strategies.ga:GaSettings",
    random="nasflow.strategies.random:RandomSettings",
    surrogate="nasflow.strategies.surrogate.settings:SurrogateSettings",
    evolution="nasflow.strategies.evolution:EvolutionSettings",
)
