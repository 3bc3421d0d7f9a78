"""Optuna's TPE as a strategy, so that it runs with the same table, controller and clock as nasflow's strategies."""

import optuna

from nasflow.spaces.decisions import Space
from nasflow.strategies.base import Proposal, Strategy, StrategySettings

optuna.logging.set_verbosity(optuna.logging.ERROR)


class TpeSettings(StrategySettings):
    kind: str = "tpe"
    constant_liar: bool | None = None  # None leaves it to Optuna, like every other setting

    def build(self, space: Space, seed: int, parallel: int, asynchronous: bool = False) -> Strategy:
        given = self.model_dump(include={"constant_liar"}, exclude_none=True)
        return Tpe(space, optuna.samplers.TPESampler(seed=seed % 2**32, **given))


class Tpe(Strategy):
    def __init__(self, space: Space, sampler: optuna.samplers.BaseSampler) -> None:
        self.space = space
        self.study = optuna.create_study(direction="maximize", sampler=sampler)

    def ask(self, child: int) -> Proposal:
        trial = self.study.ask()
        values = [trial.suggest_categorical(d.name, range(d.options)) for d in self.space.decisions(child)]
        # Optuna retrains a repeated network. Reusing the result would put more children in flight than requested.
        return Proposal(self.space.decode(values), repeat=child)

    def tell(self, child: int, score: float | None) -> None:
        self.study.tell(child, score, optuna.trial.TrialState.FAIL if score is None else None)
