"""Only the best child's weights stay in the store, so that an unfinished search has a model and stays small."""

from nasflow.metric import Metric
from nasflow.search.ledger import Ledger
from nasflow.search.ranking import best_kept_child
from nasflow.store.base import Store
from nasflow.trial import Result


class KeptModel:
    def __init__(self, ledger: Ledger, metric: Metric) -> None:
        best = best_kept_child(ledger, metric)
        self.metric, self.best = metric, best and ledger.results[best.id]
        self.outdone: list[str] = []

    @property
    def score(self) -> float | None:
        return self.best.score if self.best else None

    def offer(self, result: Result) -> None:
        if not result.model or result.score is None:
            return
        loser: Result | None = result
        if self.metric.beats(result.score, self.score):
            self.best, loser = result, self.best
        self.outdone += [loser.model] if loser and loser.model else []

    def clear_away(self, store: Store) -> None:
        """Only after the commit, since until then readers take an outdone model for the best."""
        while self.outdone:
            store.delete(self.outdone.pop())
