"""A run's sign of life. It turns a second run away, tells `status` what it waits for, and keeps its children going."""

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
BEAT_SECONDS = 10
LEASE_SECONDS = 45  # of silence, after which another run may take over
STALE_SECONDS = 300  # and after which `status` takes the run for dead


class Heartbeat(BaseModel):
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
    """Children then end at their next look, even where nobody can delete their Jobs."""
    write_record(store, KEY, Heartbeat(run="", time=0))


def read_heartbeat(store: Store) -> Heartbeat | None:
    return read_intact_record(store, KEY, Heartbeat)


@contextmanager
def beating(store: Store, epoch: str) -> Iterator[Event]:
    """For as long as that epoch holds the search. The event is set when it no longer does."""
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


def sign_of_life(journal: Journal) -> Heartbeat | None:
    """The owner's latest. A local run's claim is its first."""
    head, heartbeat = journal.head, read_heartbeat(journal.store)
    if heartbeat and heartbeat.run in (head.epoch, head.run):
        return heartbeat
    return Heartbeat(run=head.epoch, time=head.owner.claimed) if head.owner and head.owner.claimed else None


def refuse_if_held_elsewhere(journal: Journal) -> None:
    """Watches for a beat, so that a run that is restarted on a new machine waits out its forerunner's lease."""
    journal.refresh()
    owner = journal.head.owner
    if not owner or journal.ledger.ending or owner.engine == CANCELLED or owner.is_alive() is not None:
        return
    if not (first := sign_of_life(journal)):
        return
    deadline = time.monotonic() + min(LEASE_SECONDS, LEASE_SECONDS - first.age)
    while time.monotonic() < deadline:
        time.sleep(BEAT_SECONDS / 20)
        if sign_of_life(journal) != first:
            place = f"process {owner.pid} on {owner.host}" if owner.pid else "a cluster"
            raise InputError(f"{journal.store.location} is being run by {place}; wait for it, or `nasflow cancel` it")
    if current_epoch(journal.store) != journal.head.epoch:
        refuse_if_held_elsewhere(journal)
