"""The keys of stored weights, and their cleanup. To keep the store small, only the best child keeps its weights."""

import re
from uuid import uuid4

from nasflow.errors import DamagedError
from nasflow.records.metric import Metric
from nasflow.records.trial import FEATURES_FOLDER, Trial
from nasflow.search.journal.gaps import STEP_NAME
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Ledger
from nasflow.search.selection.ranking import kept_children
from nasflow.store.base import Store, in_parallel

FOLDER = "weights"
CHECKPOINT = "-checkpoint."
TENSORS = "safetensors"  # This is the file type of weights. A command's output is a zip archive.
# Only keys of this form are ever deleted, so that a file which someone else put there is left alone.
OWN_KEY = re.compile(rf"{FOLDER}/(\d{{6,}})/{STEP_NAME}-(checkpoint|progress|model-[0-9a-f]{{8}})\.\w+")
FEATURES_KEY = re.compile(rf"{FEATURES_FOLDER}/[0-9a-f]{{64}}\.safetensors")


def checkpoint_key(id: int, attempt: str, file_type: str = TENSORS) -> str:
    return f"{FOLDER}/{id:06d}/{attempt}{CHECKPOINT}{file_type}"


def checkpoint_keys(store: Store, id: int) -> list[str]:
    """Return the keys of a trial's checkpoints, the earliest attempt's first."""
    return [key for key in store.keys(f"{FOLDER}/{id:06d}") if CHECKPOINT in key and OWN_KEY.fullmatch(key)]


def progress_key(id: int, attempt: str) -> str:
    """Return the key of a running attempt's transcript. It lies beside the checkpoint, so one sweep finds both."""
    return f"{FOLDER}/{id:06d}/{attempt}-progress.json"


def new_model_key(id: int, attempt: str, file_type: str = TENSORS) -> str:
    """Return a unique key for an attempt's weights.

    A retried pod repeats the same attempt, so a fixed key could pair a result with another pod's weights.
    """
    return f"{FOLDER}/{id:06d}/{attempt}-model-{uuid4().hex[:8]}.{file_type}"


class BestWeights:
    """Tracks the best child that has stored weights, and deletes the weights of the other children."""

    def __init__(self, ledger: Ledger, metric: Metric, to_delete: list[str]) -> None:
        self.ledger, self.metric, self.to_delete = ledger, metric, to_delete
        self.kept = [trial.id for trial in kept_children(ledger, metric)]

    @property
    def score(self) -> float | None:
        """The score that a new child must beat for its weights to be kept. On a front, any score may be kept."""
        best = self.ledger.results[self.kept[-1]] if self.kept else None
        return best.score if best and best.cost is None else None

    def offer(self, trial: Trial) -> None:
        """Compare a finished trial with the best so far, and queue the losers' weights for deletion."""
        rivals = [*self.kept, trial.id]
        self.kept = [each.id for each in kept_children(self.ledger, self.metric, rivals)]
        self.to_delete += [key for id in rivals if id not in self.kept and (key := self.ledger.results[id].model)]

    def delete_queued(self, store: Store) -> None:
        """Delete the weights that are queued for deletion.

        Call this only after the commit, since until then the stored ledger still names the old best model.
        """
        while self.to_delete:
            store.delete(self.to_delete.pop())

    def sweep(self, journal: Journal) -> None:
        """Delete the weights, checkpoints and transcripts that killed processes left behind for finished trials.

        At the search's end, the shared features go too. Call this before the commit. That is safe, and no later step
        would clean up after the search's last commit.
        """
        keys, wanted = (
            journal.store.keys(FOLDER),
            {*self.to_delete, *(self.ledger.results[id].model for id in self.kept)},
        )
        features = journal.store.keys(FEATURES_FOLDER) if self.ledger.ending else []
        withdrawn = {trial.id for trial in self.ledger.trials if trial.is_withdrawn}
        # The claim is checked after the listing, so that no listed key can belong to a run that took over.
        journal.check_claim(journal.head.epoch)
        in_parallel(journal.store.delete, [key for key in features if FEATURES_KEY.fullmatch(key)])
        for key in keys:
            if not (match := OWN_KEY.fullmatch(key)):
                continue
            if result := self.ledger.results.get(int(match[1])):
                is_final = self.ledger.trials[int(match[1])].is_final and key in (result.model, result.export)
                if not is_final and key not in wanted:
                    journal.store.delete(key)
            elif int(match[1]) in withdrawn:
                journal.store.delete(key)


def with_cure(error: DamagedError, trial: Trial) -> DamagedError:
    """Append recovery instructions to an error about a trial's weights or output."""
    cure = "run the command that began the search, which trains a winner again if its weights are damaged or missing"
    doubt = "" if trial.is_final else "if a better child replaced it, try again, and otherwise "
    return DamagedError(f"{error}; {doubt}{cure}")
