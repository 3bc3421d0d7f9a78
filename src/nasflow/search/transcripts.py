"""Transcripts, which hold an attempt's curve and the end of its log for people to read. No search depends on them."""

from pydantic import BaseModel

from nasflow.records.curve import Curve, CurveField
from nasflow.records.storage import read_intact_record
from nasflow.search.journal.ledger import Ledger
from nasflow.search.journal.tickets import Ticket, read_result
from nasflow.search.weights import progress_key
from nasflow.store.base import Store

LOG = "log.json"


class Transcript(BaseModel):
    """What an attempt has done so far."""

    curve: CurveField = Curve()
    log: str | None = None
    has_ended: bool = False


def log_key(ticket: Ticket) -> str:
    """Return the key of the transcript that a command leaves when it has printed something and has not failed."""
    return f"{ticket.folder}/{LOG}"


def in_flight(ledger: Ledger) -> list[Ticket]:
    """Return the latest attempt at each trial that awaits a result."""
    return [Ticket(id, attempts[-1]) for id, attempts in ledger.attempts.items() if attempts]


def attempt_transcript(store: Store, ticket: Ticket) -> Transcript:
    """Return the transcript of an attempt whose result the controller has not accepted yet."""
    if transcript := read_intact_record(store, progress_key(*ticket), Transcript):
        return transcript
    if result := read_result(store, ticket):
        return Transcript(curve=result.curve, log=result.log or _stored_log(store, log_key(ticket)), has_ended=True)
    return Transcript()


def trial_transcript(store: Store, ledger: Ledger, id: int) -> Transcript:
    """Return the transcript of a trial, whether it is running or has ended."""
    if result := ledger.results.get(id):
        logs = [key for key in store.keys(f"trials/{id:06d}") if key.endswith(f"/{LOG}")]
        log = result.log or (_stored_log(store, logs[-1]) if logs else None)
        return Transcript(curve=result.curve, log=log, has_ended=True)
    attempts = ledger.attempts.get(id)
    return attempt_transcript(store, Ticket(id, attempts[-1])) if attempts else Transcript()


def _stored_log(store: Store, key: str) -> str | None:
    return (read_intact_record(store, key, Transcript) or Transcript()).log
