"""Finding the winners whose stored weights are damaged or missing, so that they can be trained again."""

import re

from nasflow.common.zips import is_intact
from nasflow.errors import DamagedError, StoreError
from nasflow.records.checksums import CHECKSUM, is_damaged
from nasflow.search.journal.gaps import STEP_NAME
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import Manifest, Plan


def is_finished(manifest: Manifest, journal: Journal) -> bool:
    """Check whether the search has ended with winners, and still has their weights."""
    ending = journal.ledger.ending
    return bool(ending and not ending.error and not damaged_winners(manifest, journal, ending.winners))


def damaged_winners(plan: Plan, journal: Journal, winners: list[int], trust_this_run: bool = False) -> list[int]:
    """Return the winners whose weights, output or stored export is damaged or missing.

    `trust_this_run` passes over what the current run stored, so that a store which damages everything cannot keep one
    run training for ever.
    """
    damaged = []
    for id in winners:
        result = journal.ledger.results[id]
        keys = [key for key in (result.model, result.export) if key and re.search(STEP_NAME, key)]
        unchecked = (key for key in keys if not (trust_this_run and f"/{journal.head.epoch}-" in key))
        if not all(_is_sound(plan, journal, id, key) for key in unchecked):
            damaged.append(id)
    return damaged


def damaged_teachers(plan: Plan, journal: Journal, students: list[int]) -> list[int]:
    """Return the trials that taught these students and have lost their weights. A teacher need not be a winner."""
    ledger = journal.ledger
    keys = {teacher.key for id in students if (teacher := ledger.trials[id].teacher)}
    teachers = [id for id, result in ledger.results.items() if result.model in keys]
    return damaged_winners(plan, journal, teachers, trust_this_run=True)


def _is_sound(plan: Plan, journal: Journal, id: int, key: str) -> bool:
    if not (content := journal.store.get(key)):
        return False
    if key.endswith(".zip"):
        return is_intact(content)
    if CHECKSUM.match(content):
        return not is_damaged(content)
    # Format 3 had no checksums, so only the score shows damage. It had no code of the user's either.
    if not isinstance(plan, Manifest) or plan.spec.space.has_user_code:
        return False
    from nasflow.search.trained.model import TrainedModel
    from nasflow.search.trained.rescoring import check_score, torch_runner
    from nasflow.training.weights import read_weights

    trial, result = journal.ledger.trials[id], journal.ledger.results[id]
    try:
        served, inputs = TrainedModel(journal.store, plan, trial, result, read_weights(journal.store, key)).serving
        check_score(torch_runner(served), journal.store, plan, trial, result, inputs[-1].shape[1:])
    except DamagedError:
        return False
    except StoreError:  # Without the validation split, nothing speaks against the weights.
        pass
    return True
