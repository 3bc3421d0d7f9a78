"""Finding the earlier trial whose result a new trial can copy instead of being run."""

from collections.abc import Hashable
from typing import Any

from nasflow.records.curve import Curve
from nasflow.records.trial import Trial
from nasflow.search.journal.ledger import Ledger
from nasflow.search.manifest import Plan

# These fields are reset when a result is copied into a trial that reuses it.
NOT_COPIED: dict[str, Any] = {
    "train_seconds": 0.0,
    "curve": Curve(),
    "model": None,
    "log": None,
    "started": None,
    "ended": None,
}


class Reuse:
    """An index of the trials that were run, by the work that they did."""

    def __init__(self, plan: Plan, ledger: Ledger) -> None:
        self.plan, self.spec, self.ledger = plan, plan.spec, ledger
        self.trial_by_key = {
            self._key(trial): trial.id for trial in ledger.trials if trial.reuses is None and not trial.is_final
        }

    def register(self, trial: Trial) -> int | None:
        """Return the id of the trial whose result a new trial may reuse. If there is none, index the new trial."""
        key = self._key(trial)
        if key in self.trial_by_key and self._can_reuse(self.trial_by_key[key], trial):
            return self.trial_by_key[key]
        self.trial_by_key[key] = trial.id
        return None

    def _key(self, trial: Trial) -> Hashable:
        """Return a key that is equal for two trials if they would give the same result."""
        training, evaluator = self.plan.resolved(self.plan.training(trial)), self.spec.space.evaluator(trial.stage)
        # A probe (a linear classifier on frozen features) is deterministic, so all its repeats share one key.
        if trial.is_search and self.spec.space.shortlisted:
            return trial.canonical, "probe"
        return trial.canonical, trial.repeat, training, trial.start_weights, evaluator

    def _can_reuse(self, earlier: int, trial: Trial) -> bool:
        """Check whether `trial` may reuse the result of the trial `earlier`.

        A failure other than divergence may be the machine's fault, so it is not reused. The stages after the search
        need complete trainings, so they do not reuse a stopped one.
        """
        if not (result := self.ledger.results.get(earlier)):
            return not self.ledger.trials[earlier].is_withdrawn
        return {"succeeded": True, "failed": result.diverged, "stopped": trial.is_search}[result.state]
