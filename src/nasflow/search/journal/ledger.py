"""The ledger, which holds a search's trials and results, and the events that update the ledger."""

import os
import socket
from bisect import insort
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import psutil
from pydantic import BaseModel, Field

from nasflow.records.trial import WITHDRAWN, Result, Trial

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
    store: str | None = None  # This identifies the store that was claimed, and so tells it from its copies.
    is_dedicated: bool = False  # This is set if the process only runs the search, unlike a notebook's kernel.

    @classmethod
    def this_process(cls, is_dedicated: bool = False) -> "Owner":
        host, pid, started = socket.gethostname(), os.getpid(), _start_seconds_after_boot(psutil.Process())
        return cls(
            engine="local", host=host, pid=pid, started=started, pid_space=_pid_namespace(), is_dedicated=is_dedicated
        )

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
    to_retry: list[int] = []  # The machine may have made these trials fail, so the next run tries them again.


class Checked(BaseModel):
    """The event that a trial which had succeeded was run again, to check whether the machine still works."""

    event: Literal["checked"] = "checked"
    id: int
    passed: bool


class Reopened(BaseModel):
    """The event that trials lost their results and are to be run again."""

    event: Literal["reopened"] = "reopened"
    ids: list[int]


class Withdrawn(BaseModel):
    """The event that the trials of an unfinished extension are no longer wanted."""

    event: Literal["withdrawn"] = "withdrawn"
    ids: list[int]


Event = Annotated[Issued | Accepted | Told | Ended | Checked | Reopened | Withdrawn, Field(discriminator="event")]


class Ledger(BaseModel):
    """The trials and results of a search, built up by applying events in order."""

    trials: list[Trial] = []  # A trial's id is its index in this list.
    results: dict[int, Result] = {}
    attempts: dict[int, list[str]] = {}  # This maps the id of each trial that awaits a result to its attempts' names.
    untold: list[int] = []  # These are the ids of the trials that have no `Told` event yet.
    ending: Ended | None = None
    last_winners: list[int] = []  # These trials won when the search last finished. A new claim keeps them.
    suspects: list[int] = []  # These trials have failed since the last success, perhaps through the machine's fault.
    checks_passed: int = 0
    to_retry: list[int] = []  # These failed trials wait to be reopened.
    reopened: list[int] = []  # These untold trials had a `Told` event before they were reopened.
    first_since_error: int = 0  # This is the id of the first trial after the latest run that ended with an error.

    def model_post_init(self, _: object) -> None:
        if self.ending and self.ending.error:  # Earlier releases did not store this field.
            self.first_since_error = len(self.trials)
        if self.ending and self.ending.winners:  # Nor did they store this one.
            self.last_winners = self.ending.winners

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
                if event.result.cost is not None:
                    self.trials[event.id] = self.trials[event.id].model_copy(update={"cost": event.result.cost})
            case Told():
                self._mark_told(event.id)
            case Ended():
                self.ending, self.suspects = event, []
                self.last_winners = event.winners or self.last_winners
                self.to_retry = sorted({*self.to_retry, *event.to_retry})
                if event.error:
                    self.first_since_error = len(self.trials)
            case Checked():
                del self.attempts[event.id]
                if event.passed:
                    self.suspects, self.checks_passed = [], self.checks_passed + 1
            case Reopened():
                for id in event.ids:
                    self._reopen(self.trials[id])
                self.to_retry = sorted(set(self.to_retry) - set(event.ids))
            case Withdrawn():
                for id in event.ids:
                    changes = {"strategy": WITHDRAWN, "promotion": None, "is_stock": False}
                    self.trials[id] = self.trials[id].model_copy(update=changes)
                    self.attempts.pop(id, None)
                for ids in (self.untold, self.to_retry, self.reopened, self.suspects):
                    ids[:] = [id for id in ids if id not in event.ids]

    def _mark_told(self, id: int) -> None:
        self.untold.remove(id)
        if id in self.reopened:
            self.reopened.remove(id)
        if self.trials[id].reuses is None:  # A copied result says nothing about the machine.
            if self.results[id].score is not None:
                self.suspects.clear()
            elif self.results[id].may_be_machines_fault:
                self.suspects.append(id)

    def _reopen(self, trial: Trial) -> None:
        if self.results.pop(trial.id).model:  # The weights are wanted again, whatever the new score is.
            trial = trial.model_copy(update={"to_beat": None, "cutoffs": {}})
        if (teacher := trial.teacher) and teacher.training:  # The teacher may have been trained again too.
            for id, result in self.results.items():
                if result.model and self.trials[id].is_final and self.trials[id].canonical == teacher.name:
                    trial = trial.model_copy(update={"teacher": teacher.model_copy(update={"key": result.model})})
        self.trials[trial.id] = trial
        if trial.id not in self.untold:
            insort(self.untold, trial.id)
            self.reopened.append(trial.id)
        if trial.reuses is None:
            self.attempts[trial.id] = []

    @property
    def checking(self) -> int | None:
        """The id of the trial that is being run again as a check of the machine, if there is one."""
        return next((id for id in self.attempts if id in self.results), None)

    @property
    def winner(self) -> Trial | None:
        """The final training of the first winner, or None unless the search has finished."""
        return self.trials[self.ending.winners[0]] if self.ending and self.ending.winners else None

    @property
    def standing_winners(self) -> list[Trial]:
        """The winners, or the earlier ones while an extension is unfinished or has failed. The best comes first."""
        # A child that has won loses its weights to a better child, and a reopened winner has none.
        trials = [self.trials[id] for id in self.last_winners]
        return [trial for trial in trials if self.winner or (trial.is_final and self.score(trial) is not None)]

    @property
    def standing_winner(self) -> Trial | None:
        return next(iter(self.standing_winners), None)

    @property
    def told_in_a_row(self) -> int:
        """The number of consecutive trials, counted from the first, that have a `Told` event."""
        return self.untold[0] if self.untold else len(self.trials)

    def score(self, trial: Trial) -> float | None:
        """Return a trial's score if its training ran to the end, and otherwise None."""
        result = self.results.get(trial.id)
        return result.score if result and result.state == "succeeded" else None
