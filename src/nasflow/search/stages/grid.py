"""The grid: the best architecture under every combination of training settings."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from nasflow.records.trial import Trial
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Ledger
from nasflow.search.manifest import Plan
from nasflow.search.stages.base import Order, Stage
from nasflow.strategies.base import Proposal
from nasflow.training.settings import Training


class Grid(Stage):
    """The stage that trains the best architecture once for each point of the spec's `grid`."""

    name = "grid"

    def planned(self, plan: Plan) -> int:
        # After a search, an empty grid is one trial that reuses the best architecture's result.
        return plan.spec.grid_points * plan.most_winners if plan.spec.grid or plan.strategies else 0

    def orders(self, plan: Plan, journal: Journal, genotype: str) -> Iterator[Order]:
        points = grid_points(plan.spec.grid)
        for child in range(len(self.trials(plan, journal.ledger, genotype)), self.planned(plan) // plan.most_winners):
            proposal = Proposal(genotype, training=points[child])
            yield Order(self.name, self.name, child, proposal, plan.spec.training_of(genotype))

    def trials(self, plan: Plan, ledger: Ledger, genotype: str) -> list[Trial]:
        """Return the grid trials that have been issued for a genotype."""
        canonical = plan.spec.space.canonical(genotype)
        return [
            trial
            for trial in ledger.trials
            if (trial.stage, trial.strategy, trial.canonical) == (self.name, self.name, canonical)
        ]


def best_training(plan: Plan, ledger: Ledger, trials: list[Trial]) -> Training | None:
    """Return the settings of the best of these trials, or None if none has a score."""
    fitness = {trial.id: plan.metric.fitness(score) for trial in trials if (score := ledger.score(trial)) is not None}
    best = max(fitness, key=fitness.__getitem__, default=None)
    return None if best is None else plan.training(ledger.trials[best])


def grid_points(axes: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
