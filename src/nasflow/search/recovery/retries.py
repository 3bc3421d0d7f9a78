"""Attempts that ended with no result, and the policy for retrying them."""

from collections import defaultdict

from pydantic import BaseModel

from nasflow.records.storage import read_intact_record, write_record
from nasflow.records.trial import Result
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.tickets import Ticket
from nasflow.search.weights import checkpoint_key, checkpoint_keys
from nasflow.store.base import Store

MAX_ATTEMPTS = 3


class AttemptOutcome(BaseModel, frozen=True):
    """How an attempt ended. Every attempt has an outcome, but it matters only if the attempt left no result."""

    reason: str
    # The trial fails after this many losses of this kind. None means that the trial is not to blame, and is always
    # retried.
    attempts: int | None = MAX_ATTEMPTS
    log: str | None = None


# This reason is used when neither the engine nor the attempt gave one, which happens in a Kubeflow pipeline. If only
# the training had crashed, its pod would have stored a reason, so the pod itself must have died.
UNEXPLAINED = AttemptOutcome(reason="its pod ended with no result; it may have run out of memory")


def write_outcome(store: Store, ticket: Ticket, loss: AttemptOutcome) -> None:
    write_record(store, f"{ticket.folder}/loss.json", loss)


def read_outcome(store: Store, ticket: Ticket) -> AttemptOutcome | None:
    return read_intact_record(store, f"{ticket.folder}/loss.json", AttemptOutcome)


class RetryPolicy:
    """Decides whether a trial with a lost attempt is retried or fails.

    A trial fails when its losses reach the limit in `AttemptOutcome.attempts`. Only losses that have the same limit,
    happened since the search was last claimed, and came after the trial's latest checkpoint are counted.
    """

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.losses: dict[int, dict[Ticket, AttemptOutcome]] = defaultdict(dict)

    def latest(self, id: int) -> AttemptOutcome | None:
        return next(reversed(self.losses[id].values()), None)

    def failure(self, id: int, seen: AttemptOutcome | None) -> Result | None:
        """Return a failed result for a trial whose latest attempt was lost, or None if the trial is to be retried.

        `seen` is the engine's reason for the loss. A reason that the attempt stored takes precedence.
        """
        store, losses = self.journal.store, self.losses[id]
        tickets = [Ticket(id, attempt) for attempt in self.journal.ledger.attempts[id]]
        for ticket in tickets:
            if ticket.epoch == self.journal.head.epoch and ticket not in losses:
                losses[ticket] = read_outcome(store, ticket) or seen or UNEXPLAINED
        if not (loss := self.latest(id)) or loss.attempts is None:
            return None
        latest_checkpoint = max(checkpoint_keys(store, id), default="") if loss.attempts > 1 else ""
        since_checkpoint = sum(
            earlier.attempts == loss.attempts and checkpoint_key(*ticket, file_type="") > latest_checkpoint
            for ticket, earlier in losses.items()
        )
        if since_checkpoint < loss.attempts:
            return None
        error = f"lost {since_checkpoint} times: {loss.reason}" if since_checkpoint > 1 else loss.reason
        return Result(state="failed", error=error, log=loss.log)
