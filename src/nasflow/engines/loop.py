"""The loop of a long-running controller, which takes a step whenever an attempt ends."""

from collections.abc import Iterable
from typing import Protocol

from nasflow.records.curve import CurvePoint
from nasflow.records.trial import Trial
from nasflow.search.controller import Controller
from nasflow.search.journal.tickets import Ticket
from nasflow.search.recovery.retries import AttemptOutcome


class Workers(Protocol):
    """The interface through which the loop starts attempts and waits for them."""

    def start(self, ticket: Ticket) -> None: ...

    def wait(self) -> dict[int, AttemptOutcome]:
        """Block until at least one attempt has ended.

        The keys are the trials whose attempts ended. Each value is the reason to give if the attempt left no result.
        """


class Observer(Protocol):
    """A receiver of a search's progress events, such as the terminal display."""

    def stepped(self) -> None:
        """Report that the controller has taken a step."""

    def epoch(self, trial: Trial, point: CurvePoint) -> None:
        """Report that a trial has finished an epoch."""

    def lost(self, trial: Trial, reason: str) -> None:
        """Report that an attempt left no result, and that its trial will be retried."""

    def say(self, line: str) -> None:
        """Show a line of text to the user."""


def drive(controller: Controller, workers: Workers, observer: Observer, adopted: Iterable[int] = ()) -> None:
    """Run the search to its end. `adopted` lists the running trials that an earlier controller started."""
    ledger, running = controller.ledger, set(adopted)
    ended: dict[int, AttemptOutcome] = {}
    while True:
        for ticket in controller.step(running, ended):
            workers.start(ticket)
            running.add(ticket.id)
        for id in ended.keys() & ledger.attempts.keys() - {ledger.checking}:
            observer.lost(ledger.trials[id], (controller.retries.latest(id) or ended[id]).reason)
        observer.stepped()
        if ledger.ending:
            return
        ended = workers.wait()
        running -= ended.keys()
