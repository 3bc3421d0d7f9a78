"""The grid: the best architecture under every combination of training settings."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from nasflow.records.trial import Trial
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Ledger
from nasflow.search.manifest import Plan
from nasflow.search.stages.base import Order, Stage
from nasflow.search.stages.shortlist import shortlisted_training
from nasflow.strategies.base import Proposal


class Grid(Stage):
    """The stage that trains the best architecture once for each point of the spec's `grid`."""

    name = "grid"

    def planned(self, plan: Plan) -> int:
        # After a search, an empty grid is one trial that reuses the best architecture's result. A shortlist needs none.
        has_grid = plan.spec.grid or (plan.strategies and not plan.shortlisted)
        return plan.spec.grid_points * plan.most_winners if has_grid else 0

    def orders(self, plan: Plan, journal: Journal, genotype: str) -> Iterator[Order]:
        issued, training = (
            self.trials(plan, journal.ledger, genotype),
            shortlisted_training(plan, journal.ledger, genotype),
        )
        for child, point in enumerate(points_left(plan, issued) if self.planned(plan) else [], len(issued)):
            proposal = Proposal(genotype, training=point)
            yield Order(self.name, self.name, child, proposal, training, start_weights=plan.start_weights)

    def trials(self, plan: Plan, ledger: Ledger, genotype: str) -> list[Trial]:
        """Return the grid trials that have been issued for a genotype."""
        canonical = plan.spec.space.canonical(genotype)
        return [
            trial
            for trial in ledger.trials
            if (trial.stage, trial.strategy, trial.canonical) == (self.name, self.name, canonical)
        ]


def points_left(plan: Plan, issued: list[Trial]) -> list[dict[str, Any]]:
    """Return the points of the grid that no issued trial has. The grid may have grown since those were issued."""
    done = {tuple(getattr(training, key) for key in plan.spec.grid) for training in map(plan.training, issued)}
    return [point for point in grid_points(plan.spec.grid) if tuple(point.values()) not in done]


def grid_points(axes: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
