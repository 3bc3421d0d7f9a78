"""Attempts that ended with no result, and when the trial itself is to blame."""

from collections import defaultdict

from pydantic import BaseModel

from nasflow.records.storage import read_intact_record, write_record
from nasflow.records.trial import Result
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.tickets import Ticket
from nasflow.search.weights import checkpoint_key, checkpoint_keys
from nasflow.store.base import Store

MAX_ATTEMPTS = 3


class LostAttempt(BaseModel, frozen=True):
    """Why an attempt ended, in case it left no result."""

    reason: str
    attempts: int | None = MAX_ATTEMPTS  # after this many the trial fails; None if the trial is not to blame
    log: str | None = None


# In a pipeline, whose every attempt is several pods. A pod would have left word of a fault of its child's.
UNEXPLAINED = LostAttempt(reason="its pod ended with no result; it may have run out of memory")


def write_lost_attempt(store: Store, ticket: Ticket, loss: LostAttempt) -> None:
    write_record(store, f"{ticket.folder}/loss.json", loss)


def read_lost_attempt(store: Store, ticket: Ticket) -> LostAttempt | None:
    return read_intact_record(store, f"{ticket.folder}/loss.json", LostAttempt)


class RetryPolicy:
    """Only losses with the same limit count together, in one run, with no checkpoint saved between them."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.losses: dict[int, dict[Ticket, LostAttempt]] = defaultdict(dict)

    def latest(self, id: int) -> LostAttempt | None:
        return next(reversed(self.losses[id].values()), None)

    def failure(self, id: int, seen: LostAttempt | None) -> Result | None:
        """For a trial whose latest attempt left no result. None if it is to be tried again."""
        store, losses = self.journal.store, self.losses[id]
        tickets = [Ticket(id, attempt) for attempt in self.journal.ledger.attempts[id]]
        for ticket in tickets:
            if ticket.epoch == self.journal.head.epoch and ticket not in losses:
                losses[ticket] = read_lost_attempt(store, ticket) or seen or UNEXPLAINED
        if not (loss := self.latest(id)) or loss.attempts is None:
            return None
        saved = max(checkpoint_keys(store, id), default="") if loss.attempts > 1 else ""
        in_vain = sum(own.attempts == loss.attempts and checkpoint_key(*each) > saved for each, own in losses.items())
        if in_vain < loss.attempts:
            return None
        error = f"lost {in_vain} times: {loss.reason}" if in_vain > 1 else loss.reason
        return Result(state="failed", error=error, log=loss.log)
