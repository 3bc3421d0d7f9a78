"""The ledger, which holds a search's trials and results, and the events that update the ledger."""

import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import psutil
from pydantic import BaseModel, Field

from nasflow.records.trial import Result, Trial

# `Owner.engine` has one of these values when no engine is running the search.
SUBMITTED = "submitted"
CANCELLED = "cancelled"

START_TOLERANCE_SECONDS = 2  # Two readings of one process's start time may differ slightly.


class Owner(BaseModel):
    """The run that currently owns a search. The process fields are set only for a run in a local process."""

    engine: str
    run: str | None = None  # A run that has claimed the search again keeps its first claim's epoch here.
    host: str | None = None
    pid: int | None = None
    started: float | None = None  # The start time, in seconds after boot, tells apart processes with the same pid.
    pid_space: int | None = None  # The PID namespace tells apart containers that share a host name.
    claimed: float | None = None  # This is the Unix time at which the process claimed the search.

    @classmethod
    def this_process(cls) -> "Owner":
        host, pid, started = socket.gethostname(), os.getpid(), _start_seconds_after_boot(psutil.Process())
        return cls(engine="local", host=host, pid=pid, started=started, pid_space=_pid_namespace())

    def is_alive(self) -> bool | None:
        """Check whether the owner's process is running. Return None if this machine cannot tell."""
        if self.pid is None or self.started is None or self.host != socket.gethostname():
            return None
        if self.pid_space not in (None, _pid_namespace()):
            return None
        try:
            process = psutil.Process(self.pid)
            is_same_process = abs(_start_seconds_after_boot(process) - self.started) < START_TOLERANCE_SECONDS
            return is_same_process and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False


def _pid_namespace() -> int | None:
    with suppress(OSError):
        return Path("/proc/self/ns/pid").stat().st_ino
    return None


def _start_seconds_after_boot(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()


class Issued(BaseModel):
    """The event that a new trial, or a new attempt at a trial, was issued."""

    event: Literal["issued"] = "issued"
    trial: Trial


class Accepted(BaseModel):
    """The event that a trial's result was accepted."""

    event: Literal["accepted"] = "accepted"
    id: int
    result: Result


class Told(BaseModel):
    """The event that a trial's result was processed and, for a child, told to the child's strategy."""

    event: Literal["told"] = "told"
    id: int


class Ended(BaseModel):
    """The event that the search ended, with winners or with an error."""

    event: Literal["ended"] = "ended"
    winners: list[int] = []  # These are the ids of the winners' final trainings. Reports show the first.
    error: str | None = None


Event = Annotated[Issued | Accepted | Told | Ended, Field(discriminator="event")]


class Ledger(BaseModel):
    """The trials and results of a search, built up by applying events in order."""

    trials: list[Trial] = []  # A trial's id is its index in this list.
    results: dict[int, Result] = {}
    attempts: dict[int, list[str]] = {}  # This maps the id of each trial that awaits a result to its attempts' names.
    untold: list[int] = []  # These are the ids of the trials that have no `Told` event yet.
    ending: Ended | None = None

    def apply(self, event: Event, attempt: str) -> None:
        """Update the ledger with an event. `attempt` is the name of the journal entry that holds the event."""
        match event:
            case Issued(trial=trial):
                if trial.id == len(self.trials):
                    self.trials.append(trial)
                    self.untold.append(trial.id)
                if trial.reuses is None:
                    self.attempts.setdefault(trial.id, []).append(attempt)
            case Accepted():
                self.results[event.id] = event.result
                self.attempts.pop(event.id, None)
            case Told():
                self.untold.remove(event.id)
            case Ended():
                self.ending = event

    @property
    def winner(self) -> Trial | None:
        """The final training of the first winner, or None unless the search has finished."""
        return self.trials[self.ending.winners[0]] if self.ending and self.ending.winners else None

    @property
    def told_in_a_row(self) -> int:
        """The number of consecutive trials, counted from the first, that have a `Told` event."""
        return self.untold[0] if self.untold else len(self.trials)

    def score(self, trial: Trial) -> float | None:
        """Return a trial's score if its training ran to the end, and otherwise None."""
        result = self.results.get(trial.id)
        return result.score if result and result.state == "succeeded" else None
