"""The loop of a long-running controller: a step whenever an attempt ends."""

from collections.abc import Iterable
from typing import Protocol

from nasflow.records.curve import CurvePoint
from nasflow.records.trial import Trial
from nasflow.search.controller import Controller
from nasflow.search.journal.tickets import Ticket
from nasflow.search.retries import LostAttempt


class Workers(Protocol):
    def start(self, ticket: Ticket) -> None: ...

    def wait(self) -> dict[int, LostAttempt]:
        """Blocks until attempts have ended. By trial, what to say of each if it left no result."""


class Observer(Protocol):
    def stepped(self) -> None: ...

    def epoch(self, trial: Trial, point: CurvePoint) -> None: ...

    def lost(self, trial: Trial, reason: str) -> None: ...

    def say(self, line: str) -> None: ...


def drive(controller: Controller, workers: Workers, observer: Observer, adopted: Iterable[int] = ()) -> None:
    """Runs the search to its end. `adopted` are the trials that the workers hold from an earlier controller."""
    ledger, running = controller.ledger, set(adopted)
    ended: dict[int, LostAttempt] = {}
    while True:
        for ticket in controller.step(running, ended):
            workers.start(ticket)
            running.add(ticket.id)
        for id in ended.keys() & ledger.attempts.keys():
            observer.lost(ledger.trials[id], (controller.retries.latest(id) or ended[id]).reason)
        observer.stepped()
        if ledger.ending:
            return
        ended = workers.wait()
        running -= ended.keys()
