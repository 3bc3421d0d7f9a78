"""Tickets, which name attempts at trials, and the functions with which a worker reads a trial and writes its result.

A worker reads one journal entry, and writes only under the keys of its own trial and attempt.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from nasflow.errors import InputError, StoreError, UpgradeError
from nasflow.records.storage import read_intact_record, write_record
from nasflow.records.trial import Result, Trial
from nasflow.search.journal.journal import read_entry
from nasflow.search.journal.ledger import Issued, Ledger
from nasflow.search.weights import TENSORS, new_model_key
from nasflow.store.base import Store


class Ticket(NamedTuple):
    """The name of one attempt at one trial. An engine passes a worker only the ticket's text."""

    id: int
    attempt: str

    def __str__(self) -> str:
        return f"trial-{self.id}@{self.attempt}"

    @classmethod
    def parse(cls, text: str) -> "Ticket":
        if not (match := re.fullmatch(r"trial-([0-9]{1,9})@([0-9a-f-]+)", text)):
            raise InputError(f"{text!r} is not a ticket from a controller step")
        return cls(int(match[1]), match[2])

    @property
    def epoch(self) -> str:
        return self.attempt.rpartition("-")[0]

    @property
    def folder(self) -> str:
        return f"trials/{self.id:06d}/{self.attempt}"


class Bundle(tuple[Ticket, ...]):
    """The tickets that one pod trains side by side."""

    def __str__(self) -> str:
        return "+".join(map(str, self))

    @classmethod
    def parse(cls, text: str) -> "Bundle":
        return cls(map(Ticket.parse, text.split("+")))


def bundled(tickets: Iterable[Ticket], size: int, ledger: Ledger) -> list[Bundle]:
    """Group first attempts into bundles of at most `size`.

    Each retry gets a pod to itself, in case another trial in its bundle had used up the pod's memory.
    """
    first_attempts, bundles = [], []
    for ticket in tickets:
        if len(ledger.attempts[ticket.id]) == 1:
            first_attempts.append(ticket)
        else:
            bundles.append(Bundle([ticket]))
    return bundles + [Bundle(first_attempts[start : start + size]) for start in range(0, len(first_attempts), size)]


def read_trial(store: Store, ticket: Ticket) -> Trial:
    entry = read_entry(store, ticket.attempt)
    for event in entry.events if entry else []:
        if isinstance(event, Issued) and event.trial.id == ticket.id:
            return event.trial
    raise StoreError(f"{store.location} never issued {ticket}")


def write_result(
    store: Store, ticket: Ticket, result: Result, weights: bytes | None = None, file_type: str = TENSORS
) -> None:
    if weights is not None:
        key = new_model_key(*ticket, file_type)
        store.put(key, weights)
        result = result.model_copy(update={"model": key})
    write_record(store, f"{ticket.folder}/result.json", result)


def read_result(store: Store, ticket: Ticket) -> Result | None:
    """Read an attempt's result. Return None if it is missing, is cut short or has a score that is not finite.

    Every worker's result reaches the controller through this function.
    """
    try:
        return read_intact_record(store, f"{ticket.folder}/result.json", Result)
    except UpgradeError:  # An evaluator wrote an invalid result, such as a NaN score, with a valid checksum.
        return None
