"""The keys of stored weights, and their cleanup. To keep the store small, only the best child keeps its weights."""

from uuid import uuid4

from nasflow.records.metric import Metric
from nasflow.records.trial import Result
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Ledger
from nasflow.search.ranking import best_kept_child
from nasflow.store.base import Store

FOLDER = "weights"
CHECKPOINT = "-checkpoint.safetensors"


def checkpoint_key(id: int, attempt: str) -> str:
    return f"{FOLDER}/{id:06d}/{attempt}{CHECKPOINT}"


def checkpoint_keys(store: Store, id: int) -> list[str]:
    """Return the keys of a trial's checkpoints, the earliest attempt's first."""
    return [key for key in store.keys(f"{FOLDER}/{id:06d}") if key.endswith(CHECKPOINT)]


def new_model_key(id: int, attempt: str) -> str:
    """Return a unique key for an attempt's weights.

    A retried pod repeats the same attempt, so a fixed key could pair a result with another pod's weights.
    """
    return f"{FOLDER}/{id:06d}/{attempt}-model-{uuid4().hex[:8]}.safetensors"


class BestWeights:
    """Tracks the best child that has stored weights, and deletes the weights of the other children."""

    def __init__(self, ledger: Ledger, metric: Metric) -> None:
        best = best_kept_child(ledger, metric)
        self.ledger, self.metric, self.best = ledger, metric, best and ledger.results[best.id]
        self.to_delete: list[str] = []

    @property
    def score(self) -> float | None:
        return self.best.score if self.best else None

    def offer(self, result: Result) -> None:
        """Compare a result with the best so far, and queue the loser's weights for deletion."""
        if not result.model or result.score is None:
            return
        loser: Result | None = result
        if self.metric.beats(result.score, self.score):
            self.best, loser = result, self.best
        self.to_delete += [loser.model] if loser and loser.model else []

    def delete_queued(self, store: Store) -> None:
        """Delete the weights that are queued for deletion.

        Call this only after the commit, since until then the stored ledger still names the old best model.
        """
        while self.to_delete:
            store.delete(self.to_delete.pop())

    def sweep(self, journal: Journal) -> None:
        """Delete the weights and checkpoints that killed processes left behind for finished trials.

        Call this before the commit. That is safe, and no later step would clean up after the search's last commit.
        """
        keys, wanted = journal.store.keys(FOLDER), {*self.to_delete, self.best and self.best.model}
        # The claim is checked after the listing, so that no listed key can belong to a run that took over.
        journal.check_claim(journal.head.epoch)
        for key in keys:
            name = key.split("/")[1]
            if name.isdecimal() and (result := self.ledger.results.get(int(name))):
                is_final = self.ledger.trials[int(name)].is_final and key == result.model
                if not is_final and key not in wanted:
                    journal.store.delete(key)
