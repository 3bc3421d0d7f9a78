"""The record of where a search was last submitted, so that `status` and `cancel` need only its address."""

from pathlib import PurePosixPath

from pydantic import BaseModel

from nasflow.records.storage import read_intact_record, write_record
from nasflow.store import release_of
from nasflow.store.base import Store

KEY = "submission.json"


class Submission(BaseModel):
    """A search's latest submission, with the Helm release or KFP run that runs the search."""

    claim: str  # This is the journal epoch under which `submit` claimed the search.
    address: str  # This is the search's store address, as pods see it.
    namespace: str | None = None  # `namespace` and `release` are set if a Helm release is used.
    release: str | None = None
    host: str | None = None  # The KFP API's URL and the run's id are set if the search runs as a pipeline.
    run: str | None = None


def write_submission(store: Store, submission: Submission) -> None:
    write_record(store, KEY, submission)


def read_submission(store: Store) -> Submission | None:
    """Return the search's latest submission. A copy of a search has none, since the pods work on the original."""
    if not (submission := read_intact_record(store, KEY, Submission)):
        return None
    _, address = release_of(store.location) or (None, store.location)
    return submission if PurePosixPath(address) == PurePosixPath(submission.address) else None
