"""The order of the stages that follow the strategies' children."""

from collections import Counter
from collections.abc import Iterator

from nasflow.records.trial import StageName, cause_of
from nasflow.search.front import leaders
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Ended, Ledger
from nasflow.search.manifest import Plan
from nasflow.search.stages.base import Order, Stage
from nasflow.search.stages.baseline import BaselineGrid, BaselineTraining
from nasflow.search.stages.final import FinalTraining, final_trials
from nasflow.search.stages.grid import Grid
from nasflow.search.stages.retraining import Retraining
from nasflow.search.stages.shortlist import Shortlist

STAGES: list[Stage] = [Retraining(), Shortlist(), Grid(), FinalTraining(), BaselineGrid(), BaselineTraining()]


def next_orders(plan: Plan, journal: Journal) -> Iterator[Order | Ended]:
    """Yield the trials that can start now, or the `Ended` event that ends the search.

    The caller must record each item before taking the next. If the budget is raised later and a better architecture is
    found, that architecture passes through the stages too.
    """
    ledger = journal.ledger
    for stage in STAGES:
        if not (genotypes := leaders(plan, ledger)):
            yield every_child_failed(ledger, has_budget=False)
            return
        for genotype in genotypes:
            yield from stage.orders(plan, journal, genotype)
            if ledger.ending:
                return
        if any(stage.awaits(ledger.trials[id]) for id in ledger.untold):
            return
    finals = [final_trials(plan, ledger, genotype)[-1] for genotype in genotypes]
    finals.sort(key=lambda trial: -plan.metric.fitness(ledger.score(trial) or plan.metric.worst))
    yield Ended(winners=[trial.id for trial in finals])


def planned_by_stage(plan: Plan) -> dict[StageName, int]:
    """Count the trials that the spec calls for, the strategies' children included."""
    counts: dict[StageName, int] = {"search": plan.spec.budget.children * len(plan.strategies)}
    for stage in STAGES:
        counts[stage.name] = counts.get(stage.name, 0) + stage.planned(plan)
    return counts


def every_child_failed(ledger: Ledger, has_budget: bool) -> Ended:
    """Return the ending of a search in which every child failed. Its error quotes the most common cause."""
    causes = [result.error or "" for result in ledger.results.values()]
    ((commonest, _),) = Counter(map(cause_of, causes)).most_common(1)
    cause = next(each for each in causes if cause_of(each) == commonest)
    again = "run the same command to go on" if has_budget else "raise budget.children"
    advice = f"fix the spec and run it under a new name, or fix the machine and {again}"
    return Ended(error=f"every child failed, most often with: {cause}; {advice}")
