"""The heartbeat: a record that a run rewrites regularly to show that the run is alive.

While the heartbeat is fresh, a second run cannot take the search over, and worker pods keep training. The heartbeat
also tells `status` what the run is waiting for.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from pydantic import BaseModel

from nasflow.errors import InputError, NasflowError
from nasflow.records.storage import read_intact_record, write_record
from nasflow.search.journal.journal import Journal, current_epoch
from nasflow.search.journal.ledger import CANCELLED
from nasflow.store.base import Store

KEY = "heartbeat.json"
BEAT_SECONDS = 10  # A run writes a heartbeat this often.
LEASE_SECONDS = 45  # After this long without a heartbeat, another run may take over.
STALE_SECONDS = 300  # After this long without a heartbeat, `status` reports the run as interrupted.


class Heartbeat(BaseModel):
    """The time when a run was last known to be alive, and what the run was waiting for."""

    run: str
    time: float
    waiting: list[str] = []

    @property
    def age(self) -> float:
        return time.time() - self.time


def write_heartbeat(store: Store, run: str, waiting: list[str]) -> Heartbeat:
    heartbeat = Heartbeat(run=run, time=time.time(), waiting=waiting)
    write_record(store, KEY, heartbeat)
    return heartbeat


def stop_heartbeat(store: Store) -> None:
    """Write an expired heartbeat, so that worker pods exit even if their Jobs cannot be deleted."""
    write_record(store, KEY, Heartbeat(run="", time=0))


def read_heartbeat(store: Store) -> Heartbeat | None:
    return read_intact_record(store, KEY, Heartbeat)


@contextmanager
def sending_heartbeats(store: Store, epoch: str) -> Iterator[Event]:
    """Write heartbeats in the background for as long as the run that claimed `epoch` owns the search.

    The yielded event is set when another run takes the search over, or when the block ends.
    """
    ended = Event()

    def beat() -> None:
        while not ended.wait(BEAT_SECONDS):
            with suppress(NasflowError):
                if current_epoch(store) == epoch:
                    write_heartbeat(store, epoch, [])
                else:
                    ended.set()

    Thread(target=beat, daemon=True).start()
    try:
        yield ended
    finally:
        ended.set()


def owner_heartbeat(journal: Journal) -> Heartbeat | None:
    """Return the latest heartbeat of the run that owns the search.

    If a local run has not written a heartbeat yet, the time at which it claimed the search counts as one.
    """
    head, heartbeat = journal.head, read_heartbeat(journal.store)
    if heartbeat and heartbeat.run in (head.epoch, head.run):
        return heartbeat
    return Heartbeat(run=head.epoch, time=head.owner.claimed) if head.owner and head.owner.claimed else None


def refuse_if_held_elsewhere(journal: Journal) -> None:
    """Raise InputError if a run on another machine is still writing heartbeats.

    This watches for a new heartbeat until the lease expires, so a run that is restarted on a new machine waits for the
    earlier run's lease rather than failing.
    """
    journal.refresh()
    owner = journal.head.owner
    if not owner or journal.ledger.ending or owner.engine == CANCELLED or owner.is_alive() is not None:
        return
    if not (first := owner_heartbeat(journal)):
        return
    deadline = time.monotonic() + min(LEASE_SECONDS, LEASE_SECONDS - first.age)
    while time.monotonic() < deadline:
        time.sleep(BEAT_SECONDS / 20)
        if owner_heartbeat(journal) != first:
            place = f"process {owner.pid} on {owner.host}" if owner.pid else "a cluster"
            raise InputError(f"{journal.store.location} is being run by {place}; wait for it, or `nasflow cancel` it")
    if current_epoch(journal.store) != journal.head.epoch:
        refuse_if_held_elsewhere(journal)
