"""Telling a broken machine from a run of bad trials.

The errors of the two can read alike. So after a run of failures, a trial that has succeeded is run again. If that trial
now fails, the search stops, and the next run tries the failed trials again.
"""

from collections import Counter
from collections.abc import Iterable

from nasflow.records.trial import Trial, cause_of
from nasflow.search.journal.ledger import Ended, Ledger

FAILURES_AT_THE_END = 3  # A search that is about to finish is checked after this many failures in a row.


def check_due(ledger: Ledger, failures: int) -> Trial | None:
    """Return the quickest trial that has succeeded, if the last `failures` trials have failed.

    Each check that passes doubles that number, so that a space with many bad choices spends little on checks.
    """
    if len(ledger.suspects) < failures * 2**ledger.checks_passed:
        return None
    sound = (id for id, result in ledger.results.items() if result.score is not None)
    trained = (id for id in sound if ledger.trials[id].reuses is None)
    quickest = min(trained, key=lambda id: (ledger.results[id].train_seconds, id), default=None)
    return None if quickest is None else ledger.trials[quickest]


def machine_failed(ledger: Ledger, id: int, error: str | None) -> Ended:
    """Return the ending of a run in which the check of the machine, by trial `id`, failed with `error`."""
    cause = commonest_cause(ledger, ledger.suspects) if ledger.suspects else error
    return Ended(
        error=f"{len(ledger.suspects)} trials in a row failed, most often with: {cause}; trial {id} had succeeded and "
        f"now fails too{'' if cause_of(error or '') == cause_of(cause or '') else f' ({error})'}, so fix the machine "
        "and run the same command, which tries them again"
    )


def failed_alike(ledger: Ledger) -> list[int]:
    """Return the trials that failed in the same way as one of the latest failures.

    Final trainings are left out, because their stage orders new ones.
    """
    causes = {cause_of(ledger.results[id].error or "") for id in ledger.suspects}
    return [
        id
        for id, result in ledger.results.items()
        if result.may_be_machines_fault and not ledger.trials[id].is_final and cause_of(result.error or "") in causes
    ]


def commonest_cause(ledger: Ledger, ids: Iterable[int]) -> str:
    """Return the first of these trials' errors that has their most common cause."""
    errors = [ledger.results[id].error or "" for id in ids]
    ((commonest, _),) = Counter(map(cause_of, errors)).most_common(1)
    return next(each for each in errors if cause_of(each) == commonest)
