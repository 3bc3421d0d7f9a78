"""The local engine, which runs a whole search on this machine."""

from threading import Event

from nasflow.common.devices import thread_count
from nasflow.engines.loop import Observer, drive
from nasflow.search.controller import Controller
from nasflow.search.journal.heartbeat import sending_heartbeats
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.tickets import Ticket
from nasflow.search.manifest import Manifest, Plan
from nasflow.search.recovery.retries import AttemptOutcome
from nasflow.spec.tracking import Tracking
from nasflow.store.folder import FolderStore
from nasflow.tracking.launch import send_missing, tracked
from nasflow.worker.pool import Pool, pool_size


class LocalWorkers:
    """Workers that run trials in a pool of local processes."""

    def __init__(self, pool: Pool, plan: Plan, journal: Journal, observer: Observer, superseded: Event) -> None:
        self.pool, self.plan = pool, plan
        self.journal, self.superseded = journal, superseded
        self.trials = journal.ledger.trials
        self.observer = observer
        self.started: set[int] = set()

    def start(self, ticket: Ticket) -> None:
        # The thread count affects the score, so it must not depend on how many trials happen to be running.
        threads = thread_count(1 if self.plan.runs_alone(self.trials[ticket.id]) else len(self.pool.members))
        # A retry has its process to itself, so that a trial is not blamed again for another's crash.
        self.pool.add(ticket, threads, is_alone=ticket.id in self.started)
        self.started.add(ticket.id)

    def wait(self) -> dict[int, AttemptOutcome]:
        while True:
            ticket, event = self.pool.next_event(self._check_claim)
            if isinstance(event, AttemptOutcome):
                return {ticket.id: event}
            self.observer.epoch(self.trials[ticket.id], event)

    def _check_claim(self) -> None:
        # Listing a folder is free, so only a run on S3 waits for its next heartbeat to notice a `cancel`.
        if self.superseded.is_set() or isinstance(self.journal.store, FolderStore):
            self.journal.check_claim(self.journal.head.epoch)


def run_locally(manifest: Manifest, journal: Journal, observer: Observer, tracking: Tracking | None = None) -> None:
    """Run a claimed search to its end in a pool of local processes.

    `tracking` comes from the user's own spec, because the manifest's has no password and may name any address.
    """
    store, tracking = journal.store, tracking or Tracking()
    if journal.ledger.ending:
        send_missing(store, tracking)
        return
    with sending_heartbeats(store, journal.head.epoch) as ended:
        # A search's first timings need an idle machine. Other searches start the pool first, so that loading overlaps.
        controller = Controller(manifest, journal) if manifest.spec.is_timed else None
        with tracked(store, tracking), Pool(store.location, pool_size(manifest), manifest.spec.budget) as pool:
            drive(
                controller or Controller(manifest, journal),
                LocalWorkers(pool, manifest, journal, observer, ended),
                observer,
            )
