"""Everything that has happened in a search, and the events that add to it."""

import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import psutil
from pydantic import BaseModel, Field

from nasflow.records.trial import Result, Trial

# These values stand in `Owner.engine` when no engine is running the search.
SUBMITTED = "submitted"
CANCELLED = "cancelled"

START_TOLERANCE_SECONDS = 2  # two readings of one process's start time may differ slightly


class Owner(BaseModel):
    """The run that holds the claim on a search. A pipeline consists of many pods, so it has no process fields."""

    engine: str
    run: str | None = None  # the epoch of this run's first claim, if the run has claimed again
    host: str | None = None
    pid: int | None = None
    started: float | None = None  # seconds after boot; distinguishes the process from a later one with the same pid
    pid_space: int | None = None  # the PID namespace, since containers may share a host name
    claimed: float | None = None  # the Unix time of the claim, if the owner is a process

    @classmethod
    def this_process(cls) -> "Owner":
        host, pid, started = socket.gethostname(), os.getpid(), _started(psutil.Process())
        return cls(engine="local", host=host, pid=pid, started=started, pid_space=_pid_space())

    def is_alive(self) -> bool | None:
        """Check whether the owner's process is running. Return None if this machine cannot tell."""
        if self.pid is None or self.started is None or self.host != socket.gethostname():
            return None
        if self.pid_space not in (None, _pid_space()):
            return None
        try:
            process = psutil.Process(self.pid)
            is_same_process = abs(_started(process) - self.started) < START_TOLERANCE_SECONDS
            return is_same_process and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False


def _pid_space() -> int | None:
    with suppress(OSError):
        return Path("/proc/self/ns/pid").stat().st_ino
    return None


def _started(process: psutil.Process) -> float:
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
    winners: list[int] = []  # the ids of the winners' final trainings, the headline winner first
    error: str | None = None


Event = Annotated[Issued | Accepted | Told | Ended, Field(discriminator="event")]


class Ledger(BaseModel):
    """The trials and results of a search, built up by applying events in order."""

    trials: list[Trial] = []  # in id order, from 0
    results: dict[int, Result] = {}
    attempts: dict[int, list[str]] = {}  # by trial id, for the trials that await a result
    untold: list[int] = []
    ending: Ended | None = None

    def apply(self, event: Event, attempt: str) -> None:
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
        """The final training of a finished search's headline winner."""
        return self.trials[self.ending.winners[0]] if self.ending and self.ending.winners else None

    @property
    def told_in_a_row(self) -> int:
        """The number of consecutive trials, counted from the first, that have been told."""
        return self.untold[0] if self.untold else len(self.trials)

    def score(self, trial: Trial) -> float | None:
        """Return a trial's score if its training ran to the end, and otherwise None."""
        result = self.results.get(trial.id)
        return result.score if result and result.state == "succeeded" else None
