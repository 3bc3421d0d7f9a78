"""Simulating one search on a table, with the real controller and an evaluator that looks results up."""

from heapq import heappop, heappush
from typing import NamedTuple

from nasflow.bench.table import Table
from nasflow.data.settings import Data
from nasflow.records.trial import Result, Trial
from nasflow.search.controller import Controller
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Owner
from nasflow.search.journal.tickets import Ticket, write_result
from nasflow.search.manifest import Plan
from nasflow.spec.budget import MAX_CHILDREN, Budget
from nasflow.spec.model import Spec
from nasflow.store.memory import MemoryStore
from nasflow.strategies.base import StrategySettings
from nasflow.worker.evaluator import Attempt, Evaluator


class Finished(NamedTuple):
    """A finished child of a simulated search."""

    trial: Trial
    score: float | None  # This is the score that the strategy was told, which may be a noisy sample.
    clock: float  # The child ended at this simulated time, in seconds.


class TableEvaluator(Evaluator):
    """An evaluator that looks up a trial's score and training time in a table."""

    def __init__(self, table: Table) -> None:
        self.table = table

    def evaluate(self, trial: Trial, attempt: Attempt) -> tuple[Result, None]:
        if entry := self.table.entries.get(trial.canonical):
            score = entry.samples[trial.seed % len(entry.samples)]
            return Result(state="succeeded", score=score, train_seconds=entry.seconds), None
        return Result(state="failed", error="the table has no score for it"), None


def simulate(table: Table, strategy: StrategySettings, budget: Budget, seed: int) -> list[Finished]:
    """Run one search, and return its children in the order in which their results came."""
    spec = Spec(name="bench", data=Data(source="table"), space=table, strategies=[strategy], budget=budget, seed=seed)
    if table.highest_cost is not None:
        spec = spec.model_copy(update={"objectives": ["score", "params"]})
    journal, evaluator = Journal(MemoryStore()).claim(Owner(engine="bench")), TableEvaluator(table)
    # Failed trials never stop the search, because a table may hold few of its space's architectures.
    controller = Controller(
        Plan(spec=spec, genotype=None), journal, saves_state=False, failures_to_stop=MAX_CHILDREN + 1
    )
    ledger, clock = journal.ledger, 0.0
    running: list[tuple[float, Ticket]] = []  # This is a heap of attempts, ordered by end time.
    ends: dict[int, float] = {}  # This maps every trial's id to its end time, even if the trial reuses a result.
    while True:
        for ticket in controller.step({ticket.id for _, ticket in running}):
            result, _ = evaluator.evaluate(ledger.trials[ticket.id], Attempt())
            write_result(journal.store, ticket, result)
            heappush(running, (clock + result.train_seconds, ticket))
        for id in range(len(ends), len(ledger.trials)):
            reused = ledger.trials[id].reuses
            own_end = next((end for end, ticket in running if ticket.id == id), clock)
            ends[id] = own_end if reused is None else max(clock, ends[reused])
        if ledger.ending or not ledger.trials[-1].is_child:
            children = (
                Finished(trial, ledger.score(trial), ends[trial.id]) for trial in ledger.trials if trial.is_child
            )
            return sorted(children, key=lambda child: child.clock)
        clock, _ = heappop(running)
