"""The ledger in the store: a snapshot, then one entry a step, all under the epoch of the run that holds the claim.

Readers follow the highest epoch, so what an earlier owner still writes is never read.
"""

import re
from uuid import uuid4

from pydantic import BaseModel

from nasflow.errors import InputError, NasflowError, StoreError
from nasflow.search.ledger import Event, Ledger, Owner
from nasflow.search.records import read_record, write_record
from nasflow.store.base import Store

SNAPSHOT_EVERY = 50
READ_TRIES = 5  # a running controller may delete an object between our learning of it and reading it
SNAPSHOT_KEY = re.compile(r"snapshots/(\d{6}-[0-9a-f]{8})-\d{8}\.json")


class SupersededError(NasflowError):
    pass


class Entry(BaseModel):
    events: list[Event]
    strategies: str | None  # the key of their state after this step


class Snapshot(BaseModel):
    epoch: str = ""
    step: int = 0
    owner: Owner | None = None
    strategies: str | None = None
    ledger: Ledger = Ledger()


class Journal:
    def __init__(self, store: Store) -> None:
        """Read up to the last committed step."""
        self.store = store
        self.head = _latest_snapshot(store)
        self.uncommitted: list[Event] = []
        while self.head.epoch and (entry := read_entry(store, self.next_attempt)):
            for event in entry.events:
                self.ledger.apply(event, self.next_attempt)
            self.head.step += 1
            self.head.strategies = entry.strategies

    @classmethod
    def claim(cls, store: Store, owner: Owner) -> "Journal":
        """Take the search over under a new epoch, and open it again if it had ended."""
        for _ in range(READ_TRIES):
            journal = cls(store)
            head = journal.head
            if head.owner and head.owner.pid != owner.pid and not head.ledger.ending and head.owner.is_alive():
                raise InputError(f"{store.location} is being run by process {head.owner.pid}; wait for it or stop it")
            state = store.get(head.strategies) if head.strategies else None
            if state is not None or head.strategies is None:
                break
        else:
            raise StoreError(f"{store.location}/{head.strategies} is missing")
        # The random part keeps two runs that claim at the same instant apart.
        head.epoch = f"{int(head.epoch[:6] or 0) + 1:06d}-{uuid4().hex[:8]}"
        head.owner, head.ledger.ending = owner, None
        replaced = head.strategies
        if state is not None:
            # A copy, since the earlier owner may yet delete its own.
            head.strategies = f"strategies/{head.epoch}-{head.step:08d}.safetensors"
            store.put(head.strategies, state)
        journal._write_snapshot()
        if replaced:
            store.delete(replaced)
        return journal

    @property
    def ledger(self) -> Ledger:
        return self.head.ledger

    @property
    def next_attempt(self) -> str:
        """The name of the next entry, and of the attempts that it issues."""
        return f"{self.head.epoch}-{self.head.step + 1:08d}"

    def record(self, event: Event) -> None:
        self.ledger.apply(event, self.next_attempt)
        self.uncommitted.append(event)

    def commit(self, strategies: bytes) -> None:
        """The put of the entry is what makes the step happen."""
        self.check_claim(self.head.epoch)
        replaced, key = self.head.strategies, f"strategies/{self.next_attempt}.safetensors"
        self.store.put(key, strategies)
        write_record(self.store, _entry_key(self.next_attempt), Entry(events=self.uncommitted, strategies=key))
        self.head.step, self.head.strategies, self.uncommitted = self.head.step + 1, key, []
        if self.head.step % SNAPSHOT_EVERY == 0 or self.ledger.ending:
            self._write_snapshot()
        if replaced:
            self.store.delete(replaced)

    def check_claim(self, epoch: str) -> None:
        keys = _snapshot_keys(self.store)
        if not keys or not keys[-1].startswith(f"snapshots/{epoch}-"):
            raise SupersededError(f"another run has taken over {self.store.location}, so this one stops")

    def _write_snapshot(self) -> None:
        key = f"snapshots/{self.head.epoch}-{self.head.step:08d}.json"
        write_record(self.store, key, self.head)
        for older in _snapshot_keys(self.store):
            if older < key:
                self.store.delete(older)


def read_entry(store: Store, attempt: str) -> Entry | None:
    return read_record(store, _entry_key(attempt), Entry)


def _entry_key(attempt: str) -> str:
    return f"journal/{attempt}.json"


def _snapshot_keys(store: Store) -> list[str]:
    return [key for key in store.keys("snapshots") if SNAPSHOT_KEY.fullmatch(key)]


def _latest_snapshot(store: Store) -> Snapshot:
    for _ in range(READ_TRIES):
        if not (keys := _snapshot_keys(store)):
            return Snapshot()
        if snapshot := read_record(store, keys[-1], Snapshot):
            return snapshot
    raise StoreError(f"{store.location}/{keys[-1]} is listed but cannot be read")
