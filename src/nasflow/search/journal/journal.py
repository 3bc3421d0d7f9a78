"""The stored form of the ledger: a snapshot, followed by one entry for each controller step.

A run takes ownership of a search by claiming it, which starts a new epoch. An epoch is a counter with a random suffix,
and is unrelated to a training epoch. The run names its snapshots and entries after its epoch. Readers follow the
highest epoch, so they never read what an earlier owner still writes.
"""

import re
import time
from typing import Self
from uuid import uuid4

from pydantic import BaseModel

from nasflow.errors import DamagedError, InputError, NasflowError, StoreError
from nasflow.records.storage import parse_record, read_record, write_record
from nasflow.search.journal.gaps import CURE, hidden_steps, key_beyond, latest_step, steps_named
from nasflow.search.journal.ledger import Event, Ledger, Owner
from nasflow.search.journal.strategy_state import StrategyState
from nasflow.store import identity
from nasflow.store.base import Store, in_parallel

SNAPSHOT_EVERY = 50  # A snapshot is written after this many steps, or after more in a long search.
# A long search waits one step per this many trials between snapshots, so that the cost per step stays constant.
TRIALS_PER_STEP = 100
MAX_READ_AHEAD = 16  # At most this many entries are requested at once.
READ_TRIES = 5  # Reads are retried because a running controller may delete an object that was just listed.
SNAPSHOT_KEY = re.compile(r"snapshots/\d{6}-[0-9a-f]{8}-\d{8}\.json")


class SupersededError(NasflowError):
    """The search was cancelled, or another run has claimed it."""


class Entry(BaseModel):
    """The events of one controller step, and where the strategies' state after that step is stored."""

    events: list[Event]
    strategies: str | None  # This is the store key of the strategies' state after this step.
    parts: list[str] = []  # These name the state's immutable parts, which are stored as separate objects.


class Snapshot(BaseModel):
    """The whole state of a search after one step, so that readers need not replay the earlier entries."""

    epoch: str = ""
    step: int = 0
    owner: Owner | None = None
    strategies: str | None = None
    parts: list[str] = []
    ledger: Ledger = Ledger()

    @property
    def part_keys(self) -> dict[str, str]:
        return {name: _part_key(self.epoch, name) for name in self.parts}

    @property
    def state_keys(self) -> list[str]:
        return [self.strategies, *self.part_keys.values()] if self.strategies else []

    @property
    def run(self) -> str:
        """The epoch of the owner's first claim. A controller pod claims the search again each time that it starts."""
        return (self.owner and self.owner.run) or self.epoch


class Journal:
    """Reads a search's ledger from the store, claims the search, and commits steps to it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.head = _latest_snapshot(store)
        self.snapshot_step = self.head.step
        self.uncommitted: list[Event] = []
        self.last_committed: list[Event] = []
        self.catch_up()
        self._refuse_hidden_steps()

    def _refuse_hidden_steps(self) -> None:
        """Raise DamagedError if the store shows steps that the journal does not reach."""
        store = self.store
        for _ in range(READ_TRIES):
            reached, state = _name(self.head), self.head.strategies
            # The next commit would have deleted this state, so its presence spares the listings.
            if state and store.get(state) is not None:
                return
            evidence = key_beyond(store, reached, self.next_attempt)
            self.refresh()
            if _name(self.head) == reached:
                break
        else:
            return  # A run is adding steps, so its journal is whole.
        if evidence:
            raise hidden_steps(store, evidence, self.head.epoch, self._entry_key(self.head.step + 1))

    def catch_up(self) -> None:
        """Read and apply the steps that this epoch's owner has committed since the last read."""
        ahead = 1
        while self.head.epoch:
            steps = range(self.head.step + 1, self.head.step + 1 + ahead)
            for key, content in in_parallel(self.store.get, [self._entry_key(step) for step in steps]).items():
                if content is None or not (entry := self._intact_entry(key, content)):
                    return
                for event in entry.events:
                    self.ledger.apply(event, self.next_attempt)
                self.head.step += 1
                self.head.strategies, self.head.parts = entry.strategies, entry.parts
            ahead = min(2 * ahead, MAX_READ_AHEAD)

    def refresh(self) -> None:
        """Read the newest steps, and switch to a later epoch if another run has claimed the search."""
        if current_epoch(self.store) != self.head.epoch:
            self.head = _latest_snapshot(self.store)
            self.snapshot_step = self.head.step
        self.catch_up()

    def _entry_key(self, step: int) -> str:
        return _entry_key(f"{self.head.epoch}-{step:08d}")

    def _intact_entry(self, key: str, content: bytes) -> Entry | None:
        """Parse an entry. Return None for a damaged last entry whose step can safely be taken again."""
        try:
            return parse_record(content, Entry, f"{self.store.location}/{key}")
        except DamagedError:
            # A commit deletes the previous state. While that state exists, a damaged last step can be taken again.
            is_last = self.store.get(self._entry_key(self.head.step + 2)) is None
            if is_last and set(self.head.state_keys) <= set(self.store.keys("strategies")):
                return None
            raise

    def owner_is_alive(self) -> bool | None:
        """Check whether the owner's process is running this store, and not the store that this one was copied from.

        Return None if this machine cannot tell.
        """
        if not (owner := self.head.owner):
            return False
        return owner.is_alive() and owner.store in (None, identity(self.store))

    def refuse_if_held_here(self, owner: Owner) -> None:
        """Raise InputError if another live process on this machine is running the search."""
        holder = self.head.owner
        if holder and holder.pid != owner.pid and not self.ledger.ending and self.owner_is_alive():
            raise InputError(f"{self.store.location} is being run by process {holder.pid}; wait for it or stop it")

    def claim(self, owner: Owner, evicts: bool = False) -> Self:
        """Take the search over under a new epoch, and reopen the search if it had ended.

        A live process on this machine keeps the search, unless `evicts` is set.
        """
        store = self.store
        state: dict[str, bytes | None] = {}
        for _ in range(READ_TRIES):
            self.refresh()
            if not evicts:
                self.refuse_if_held_here(owner)
            if owner.run:
                self.check_run(owner.run)
            state |= in_parallel(store.get, [key for key in self.head.state_keys if not state.get(key)])
            state = {key: state[key] for key in self.head.state_keys}
            if all(state.values()):
                break
        else:
            raise DamagedError(f"{store.location}/{next(key for key in state if not state[key])} is missing; {CURE}")
        head = self.head
        # The random part gives different epochs to two runs that claim at the same instant.
        head.epoch = f"{int(head.epoch[:6] or 0) + 1:06d}-{uuid4().hex[:8]}"
        head.owner = owner.model_copy(update={"claimed": owner.pid and time.time(), "store": identity(store)})
        head.ledger.ending = None
        # The strategies' state is copied to the new epoch, since the earlier owner may still delete the original.
        head.strategies = head.strategies and _state_key(_name(head))
        copies = dict(zip(head.state_keys, state.values(), strict=True))
        in_parallel(lambda key: store.put(key, copies[key] or b""), copies)
        self._write_snapshot()
        in_parallel(store.delete, state)
        return self

    @property
    def ledger(self) -> Ledger:
        return self.head.ledger

    @property
    def next_attempt(self) -> str:
        """The name of the next journal entry. Attempts that are issued in that entry take the same name."""
        return f"{self.head.epoch}-{self.head.step + 1:08d}"

    def record(self, event: Event) -> None:
        """Apply an event to the ledger in memory. The next commit stores the event."""
        self.ledger.apply(event, self.next_attempt)
        self.uncommitted.append(event)

    def commit(self, state: StrategyState) -> None:
        """Store the recorded events and the strategies' state as one step. Writing the entry is the commit point."""
        head = self.head
        self.check_claim(head.epoch)
        entry = Entry(events=self.uncommitted, strategies=_state_key(self.next_attempt), parts=list(state.parts))
        self.store.put(_state_key(self.next_attempt), state.state)
        for name in sorted(state.parts.keys() - head.parts):
            self.store.put(_part_key(head.epoch, name), state.parts[name]())
        write_record(self.store, _entry_key(self.next_attempt), entry)
        earlier_keys = head.state_keys
        head.step, head.strategies, head.parts = head.step + 1, entry.strategies, entry.parts
        self.last_committed, self.uncommitted = self.uncommitted, []
        if head.step - self.snapshot_step >= snapshot_interval(len(self.ledger.trials)) or self.ledger.ending:
            self._write_snapshot()
        for key in sorted(set(earlier_keys) - set(head.state_keys)):
            self.store.delete(key)

    def check_claim(self, epoch: str) -> None:
        """Raise SupersededError unless `epoch` is the latest epoch in the store."""
        if current_epoch(self.store) != epoch:
            raise _superseded(self.store)

    def check_run(self, run: str) -> None:
        """Raise SupersededError unless the search belongs to `run`, as of the last read."""
        if self.head.run != run:
            raise _superseded(self.store)

    def _write_snapshot(self) -> None:
        key = f"snapshots/{_name(self.head)}.json"
        write_record(self.store, key, self.head)
        self.snapshot_step = self.head.step
        for older in _snapshot_keys(self.store):
            if older < key:
                self.store.delete(older)


def snapshot_interval(trials: int) -> int:
    """Return the number of steps between snapshots for a ledger with this many trials."""
    return max(SNAPSHOT_EVERY, trials // TRIALS_PER_STEP)


def read_entry(store: Store, attempt: str) -> Entry | None:
    return read_record(store, _entry_key(attempt), Entry)


def current_epoch(store: Store) -> str:
    keys = _snapshot_keys(store)
    return (keys[-1].removeprefix("snapshots/") if keys else latest_step(store)).rpartition("-")[0]


def _name(snapshot: Snapshot) -> str:
    return f"{snapshot.epoch}-{snapshot.step:08d}"


def _superseded(store: Store) -> SupersededError:
    return SupersededError(f"{store.location} was cancelled, or another run has taken over, so this one stops")


def _state_key(attempt: str) -> str:
    return f"strategies/{attempt}.safetensors"


def _part_key(epoch: str, name: str) -> str:
    return f"strategies/{epoch}-{name}.safetensors"


def _entry_key(attempt: str) -> str:
    return f"journal/{attempt}.json"


def _snapshot_keys(store: Store) -> list[str]:
    return [key for key in store.keys("snapshots") if SNAPSHOT_KEY.fullmatch(key)]


def _latest_snapshot(store: Store) -> Snapshot:
    for _ in range(READ_TRIES):
        if not (keys := _snapshot_keys(store)):
            return _rebuilt_snapshot(store, name) if (name := latest_step(store)) else Snapshot()
        try:
            if snapshot := read_record(store, keys[-1], Snapshot):
                return snapshot
        except DamagedError:
            return _rebuilt_snapshot(store, keys[-1].removeprefix("snapshots/").removesuffix(".json"))
    raise StoreError(f"{store.location}/{keys[-1]} is listed but cannot be read")


def _rebuilt_snapshot(store: Store, name: str) -> Snapshot:
    """Rebuild a missing or damaged snapshot from the entries that led to it. Its owner cannot be recovered."""
    epoch, _, step = name.rpartition("-")
    # Entry names are collected newest first. If two epochs wrote the same step, the later epoch's entry is used.
    attempts: list[str] = []
    for attempt in reversed(steps_named(store, "journal")):
        if attempt <= name and attempt.endswith(f"-{int(step) - len(attempts):08d}"):
            attempts.append(attempt)
    if len(attempts) < int(step):
        raise DamagedError(
            f"{store.location}/snapshots/{name}.json is missing or damaged, and it cannot be rebuilt because "
            f"journal/ has no entry for step {int(step) - len(attempts)}; {CURE}"
        )
    snapshot = Snapshot(epoch=epoch, step=int(step), strategies=_state_key(name) if attempts else None)
    for attempt in reversed(attempts):
        entry = read_entry(store, attempt)
        assert entry
        for event in entry.events:
            snapshot.ledger.apply(event, attempt)
        snapshot.parts = entry.parts
        if attempt != name:  # A later claim reopened the search.
            snapshot.ledger.ending = None
    return snapshot
