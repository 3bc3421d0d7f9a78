"""Attempts that ended with no result, and when the trial itself is to blame."""

from collections import defaultdict
from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from nasflow.search.journal import Journal
from nasflow.search.tickets import Ticket
from nasflow.search.weights import checkpoint_key, checkpoint_keys
from nasflow.store.base import Store
from nasflow.trial import Result

MAX_ATTEMPTS = 3


@dataclass(frozen=True)
class Loss:
    """Why an attempt ended, in case it left no result."""

    reason: str
    attempts: int | None = MAX_ATTEMPTS  # after this many the trial fails; None if the trial is not to blame
    log: str | None = None


# In a pipeline, whose every attempt is several pods. A pod would have left word of a fault of its child's.
UNEXPLAINED = Loss("its pod ended with no result; it may have run out of memory")
AS_JSON = TypeAdapter(Loss)


def write_loss(store: Store, ticket: Ticket, loss: Loss) -> None:
    store.put(f"{ticket.folder}/loss.json", AS_JSON.dump_json(loss))


def read_loss(store: Store, ticket: Ticket) -> Loss | None:
    try:
        return AS_JSON.validate_json(store.get(f"{ticket.folder}/loss.json") or b"")
    except ValidationError:
        return None


class Blame:
    """Only losses with the same limit count together, in one run, with no checkpoint saved between them."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.losses: dict[int, dict[Ticket, Loss]] = defaultdict(dict)

    def latest(self, id: int) -> Loss | None:
        return next(reversed(self.losses[id].values()), None)

    def failure(self, id: int, seen: Loss | None) -> Result | None:
        """For a trial whose latest attempt left no result. None if it is to be tried again."""
        store, losses = self.journal.store, self.losses[id]
        tickets = [Ticket(id, attempt) for attempt in self.journal.ledger.attempts[id]]
        for ticket in tickets:
            if ticket.epoch == self.journal.head.epoch and ticket not in losses:
                losses[ticket] = read_loss(store, ticket) or seen or UNEXPLAINED
        if not (loss := self.latest(id)) or loss.attempts is None:
            return None
        saved = max(checkpoint_keys(store, id), default="") if loss.attempts > 1 else ""
        in_vain = sum(own.attempts == loss.attempts and checkpoint_key(*each) > saved for each, own in losses.items())
        if in_vain < loss.attempts:
            return None
        error = f"lost {in_vain} times: {loss.reason}" if in_vain > 1 else loss.reason
        return Result(state="failed", error=error, log=loss.log)
