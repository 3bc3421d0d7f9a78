"""A whole search on this machine."""

from threading import Event

from nasflow.cpus import thread_count, usable_cores
from nasflow.engines.loop import Observer, drive
from nasflow.engines.pool import Pool
from nasflow.search.controller import Controller
from nasflow.search.heartbeat import beating
from nasflow.search.journal import Journal
from nasflow.search.losses import Loss
from nasflow.search.records import Manifest
from nasflow.search.tickets import Ticket


class LocalWorkers:
    def __init__(self, pool: Pool, journal: Journal, observer: Observer, superseded: Event) -> None:
        self.pool = pool
        self.journal, self.superseded = journal, superseded
        self.trials = journal.ledger.trials
        self.observer = observer
        # The count depends on the stage alone, never on how full a round is, since it affects the score.
        self.threads = dict.fromkeys(["search", "grid"], thread_count(len(pool.members))) | {"final": thread_count()}

    def start(self, ticket: Ticket) -> None:
        self.pool.add(ticket, self.threads[self.trials[ticket.id].stage])

    def wait(self) -> dict[int, Loss]:
        while True:
            ticket, event = self.pool.next_event(self._check_claim)
            if isinstance(event, Loss):
                return {ticket.id: event}
            self.observer.epoch(self.trials[ticket.id], event)

    def _check_claim(self) -> None:
        if self.superseded.is_set():
            self.journal.check_claim(self.journal.head.epoch)


def pool_size(manifest: Manifest) -> int:
    return min(manifest.spec.budget.parallel, usable_cores(), max(manifest.planned.values()))


def run_locally(manifest: Manifest, journal: Journal, observer: Observer) -> None:
    if journal.ledger.ending:
        return
    store, hang_seconds = journal.store, manifest.spec.budget.hang_seconds
    with beating(store, journal.head.epoch) as ended, Pool(store.location, pool_size(manifest), hang_seconds) as pool:
        drive(Controller(manifest, journal), LocalWorkers(pool, journal, observer, ended), observer)
