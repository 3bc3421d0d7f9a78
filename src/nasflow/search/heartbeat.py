"""A controller pod's sign of life: what `status` says it waits for, and what keeps its children from ending."""

import time

from pydantic import BaseModel

from nasflow.search.records import read_record, write_record
from nasflow.store.base import Store

KEY = "heartbeat.json"
BEAT_SECONDS = 30
STALE_SECONDS = 300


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
    return read_record(store, KEY, Heartbeat)
