"""Where a search was last submitted, so that `status` and `cancel` need only its address."""

from pydantic import BaseModel

from nasflow.records.storage import read_intact_record, write_record
from nasflow.store.base import Store

KEY = "submission.json"


class Submission(BaseModel):
    claim: str
    address: str  # as pods know it
    namespace: str | None = None  # of the release, if the search has Jobs
    release: str | None = None
    host: str | None = None  # of KFP, if it is a pipeline's run
    run: str | None = None


def write_submission(store: Store, submission: Submission) -> None:
    write_record(store, KEY, submission)


def read_submission(store: Store) -> Submission | None:
    return read_intact_record(store, KEY, Submission)
