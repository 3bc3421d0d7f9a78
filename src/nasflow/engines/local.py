"""A whole search on this machine."""

from nasflow.cpus import thread_count, usable_cores
from nasflow.engines.loop import Observer, drive
from nasflow.engines.pool import Job, Pool
from nasflow.search.controller import Controller, Loss
from nasflow.search.journal import Journal
from nasflow.search.ledger import Ledger
from nasflow.search.records import Manifest
from nasflow.search.tickets import Ticket


class LocalWorkers:
    def __init__(self, pool: Pool, ledger: Ledger, observer: Observer) -> None:
        self.pool = pool
        self.trials = ledger.trials
        self.observer = observer
        # The count depends on the stage alone, never on how full a round is, since it affects the score.
        self.threads = dict.fromkeys(["search", "grid"], thread_count(len(pool.processes))) | {"final": thread_count()}

    def start(self, ticket: Ticket) -> None:
        self.pool.add(Job(ticket=str(ticket), threads=self.threads[self.trials[ticket.id].stage]))

    def wait(self) -> dict[int, Loss]:
        while True:
            job, message = self.pool.next_message()
            trial = self.trials[Ticket.parse(job.ticket).id]
            if not message.point:
                cause = f" ({message.error})" if message.error else ""
                return {trial.id: Loss(f"its process ended{cause} with no result; it may have run out of memory")}
            self.observer.epoch(trial, message.point)


def pool_size(manifest: Manifest) -> int:
    return min(manifest.spec.budget.parallel, usable_cores(), max(manifest.planned.values()))


def run_locally(manifest: Manifest, journal: Journal, observer: Observer) -> None:
    if journal.ledger.ending:
        return
    with Pool(journal.store.location, pool_size(manifest)) as pool:
        drive(Controller(manifest, journal), LocalWorkers(pool, journal.ledger, observer), observer)
