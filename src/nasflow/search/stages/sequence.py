"""The order of the stages that follow the strategies' children."""

from collections.abc import Iterator

from nasflow.records.trial import StageName
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Ended, Ledger
from nasflow.search.manifest import Plan
from nasflow.search.recovery.divergence import RUNNERS_UP, abandoned, every_final_diverged
from nasflow.search.recovery.machine_check import commonest_cause
from nasflow.search.selection.front import front_of, leaders, spread_over
from nasflow.search.selection.ranking import Ranked, final_models, kept_children
from nasflow.search.stages.base import Order, Stage
from nasflow.search.stages.baseline import BaselineGrid, BaselineTraining
from nasflow.search.stages.final import FinalTraining
from nasflow.search.stages.grid import Grid
from nasflow.search.stages.promotion import Promotions
from nasflow.search.stages.retraining import Retraining
from nasflow.search.stages.shortlist import Shortlist

STAGES: list[Stage] = [
    Retraining(),
    Shortlist(),
    Grid(),
    FinalTraining(),
    Promotions(),
    BaselineGrid(),
    BaselineTraining(),
]


def next_orders(plan: Plan, journal: Journal) -> Iterator[Order | Ended]:
    """Yield the trials that can start now, or the `Ended` event that ends the search.

    The caller must record each item before taking the next. If the budget is raised later and a better architecture is
    found, that architecture passes through the stages too.
    """
    ledger = journal.ledger
    if plan.ends_at_best_trial:
        kept = [Ranked(trial, ledger.score(trial) or 0) for trial in kept_children(ledger, plan.metric)]
        yield _won_by(kept, plan) if kept else every_child_failed(ledger)
        return
    for stage in STAGES:
        genotypes, given_up = leaders(plan, ledger), abandoned(ledger)
        if given_up and (not genotypes or len(given_up) >= plan.most_winners + RUNNERS_UP):
            yield every_final_diverged(ledger)
            return
        if not genotypes:
            yield every_child_failed(ledger)
            return
        for genotype in genotypes:
            yield from stage.orders(plan, journal, genotype)
            if ledger.ending:
                return
        if any(stage.awaits(ledger.trials[id]) for id in ledger.untold):
            return
    yield _won_by(front_of(final_models(ledger, plan.metric), plan.metric), plan)


def _won_by(front: list[Ranked], plan: Plan) -> Ended:
    """Return the ending whose winners stand for this front, with the best score first."""
    winners = spread_over(front, plan.metric, plan.most_winners)
    return Ended(winners=[trial.id for trial, _ in sorted(winners, key=lambda each: -plan.metric.fitness(each.score))])


def planned_by_stage(plan: Plan) -> dict[StageName, int]:
    """Count the trials that the spec calls for, the strategies' children included."""
    children = plan.spec.budget.children * len(plan.strategies)
    counts: dict[StageName, int] = {"search": len(plan.stock_networks) + children}
    for stage in STAGES:
        counts[stage.name] = counts.get(stage.name, 0) + (0 if plan.ends_at_best_trial else stage.planned(plan))
    return counts


def every_child_failed(ledger: Ledger) -> Ended:
    """Return the ending of a search in which every child failed. Its error quotes the most common cause."""
    advice = "fix the spec and run it under a new name, or fix the machine and run the same command"
    if any(
        result.log and not result.device for result in ledger.results.values()
    ):  # A command's failure has no device.
        advice = f"`nasflow trials --json` has the logs; {advice.replace('the spec', 'the spec or your code')}"
    return Ended(error=f"every child failed, most often with: {commonest_cause(ledger, ledger.results)}; {advice}")
