"""One search on a table: the real controller, with workers that look their results up."""

from heapq import heappop, heappush
from typing import NamedTuple

from nasflow.bench.memory import MemoryStore
from nasflow.bench.table import Table
from nasflow.budget import MAX_CHILDREN, Budget
from nasflow.metric import Metric
from nasflow.search import checkpoint
from nasflow.search.controller import Controller
from nasflow.search.journal import Journal
from nasflow.search.ledger import Owner
from nasflow.search.records import FORMAT, Manifest
from nasflow.search.tickets import Ticket, write_result
from nasflow.spec import Data, Spec
from nasflow.strategies.base import StrategySettings
from nasflow.trial import Result, Trial


class Finished(NamedTuple):
    trial: Trial
    score: float | None  # as the strategy saw it
    clock: float


class _TableManifest(Manifest):
    @property
    def metric(self) -> Metric:
        return Metric()


class _NeverResumed(Controller):
    FAILURES_TO_STOP = MAX_CHILDREN + 1  # a table may hold few of its space's architectures

    def _commit(self) -> None:
        """Saving the strategy's state would take most of the time, and nothing would read it."""
        self.journal.commit(checkpoint.Checkpoint(b"", {}))


def simulate(table: Table, strategy: StrategySettings, budget: Budget, seed: int) -> list[Finished]:
    """The children, in the order in which their results came."""
    spec = Spec(name="bench", data=Data(source="table"), budget=budget, seed=seed)
    # Unvalidated, since a spec cannot name a table as its space, and there is no data to describe.
    spec = spec.model_copy(update={"space": table, "strategies": [strategy]})
    manifest = _TableManifest.model_construct(format=FORMAT, spec=spec, given={}, genotype=None)  # type: ignore[call-arg]
    journal = Journal(MemoryStore()).claim(Owner(engine="bench"))
    controller, ledger = _NeverResumed(manifest, journal), journal.ledger
    running: list[tuple[float, Ticket]] = []  # a heap, by the time at which each ends
    ends: dict[int, float] = {}  # by trial, those that reuse a result included
    clock = 0.0
    while True:
        for ticket in controller.step({ticket.id for _, ticket in running}):
            result = _look_up(table, ledger.trials[ticket.id])
            write_result(journal.store, ticket, result)
            heappush(running, (clock + result.train_seconds, ticket))
        for id in range(len(ends), len(ledger.trials)):
            reused = ledger.trials[id].reuses
            own = next((end for end, ticket in running if ticket.id == id), clock)
            ends[id] = own if reused is None else max(clock, ends[reused])
        if ledger.ending or ledger.trials[-1].stage != "search":
            children = (Finished(t, ledger.score(t), ends[t.id]) for t in ledger.trials if t.stage == "search")
            return sorted(children, key=lambda child: child.clock)
        clock, _ = heappop(running)


def _look_up(table: Table, trial: Trial) -> Result:
    if entry := table.entries.get(trial.canonical):
        score = entry.samples[trial.seed % len(entry.samples)]
        return Result(state="succeeded", score=score, train_seconds=entry.seconds)
    return Result(state="failed", error="the table has no score for it")
