"""Everything that has happened in a search, and the events that add to it."""

import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import psutil
from pydantic import BaseModel, Field

from nasflow.records.trial import Result, Trial

# In place of an owner's engine.
SUBMITTED = "submitted"
CANCELLED = "cancelled"


class Owner(BaseModel):
    """The run that holds a search. A pipeline is many pods, so it has no process to name."""

    engine: str
    run: str | None = None  # the epoch of this run's first claim, if this is a later one
    host: str | None = None
    pid: int | None = None
    started: float | None = None  # seconds after boot; tells the process from a later one with its pid
    pid_space: int | None = None  # containers may share a host name, but not their processes
    claimed: float | None = None  # the time, if it is a process

    @classmethod
    def this_process(cls) -> "Owner":
        host, pid, started = socket.gethostname(), os.getpid(), _started(psutil.Process())
        return cls(engine="local", host=host, pid=pid, started=started, pid_space=_pid_space())

    def is_alive(self) -> bool | None:
        """None where this machine cannot tell."""
        if self.pid is None or self.started is None or self.host != socket.gethostname():
            return None
        if self.pid_space not in (None, _pid_space()):
            return None
        try:
            process = psutil.Process(self.pid)
            return abs(_started(process) - self.started) < 2 and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False


def _pid_space() -> int | None:
    with suppress(OSError):
        return Path("/proc/self/ns/pid").stat().st_ino
    return None


def _started(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()


class Issued(BaseModel):
    """A new trial, or a new attempt at one."""

    event: Literal["issued"] = "issued"
    trial: Trial


class Accepted(BaseModel):
    event: Literal["accepted"] = "accepted"
    id: int
    result: Result


class Told(BaseModel):
    event: Literal["told"] = "told"
    id: int


class Ended(BaseModel):
    event: Literal["ended"] = "ended"
    winners: list[int] = []  # the trials that trained them, the headline first
    error: str | None = None


Event = Annotated[Issued | Accepted | Told | Ended, Field(discriminator="event")]


class Ledger(BaseModel):
    trials: list[Trial] = []  # in id order, from 0
    results: dict[int, Result] = {}
    attempts: dict[int, list[str]] = {}  # of the trials that await a result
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
        """From the first trial on."""
        return self.untold[0] if self.untold else len(self.trials)

    def score(self, trial: Trial) -> float | None:
        """Of a whole training."""
        result = self.results.get(trial.id)
        return result.score if result and result.state == "succeeded" else None
