"""Ranking a search's architectures, and finding its best weights."""

from collections import defaultdict
from collections.abc import Collection
from statistics import fmean
from typing import NamedTuple

from nasflow.records.metric import Metric
from nasflow.records.trial import RETRAIN, Trial
from nasflow.search.journal.ledger import Ledger


class Ranked(NamedTuple):
    """An architecture's mean score, with a trial that evaluated the architecture."""

    trial: Trial
    score: float


def ranked_architectures(ledger: Ledger, metric: Metric, strategies: Collection[str] | None = None) -> list[Ranked]:
    """Return the architectures, best first, ranked by the mean score of their distinct trainings.

    A tie goes to the smaller network.
    """
    first_trials: dict[str, Trial] = {}
    scores: dict[str, dict[int, float]] = defaultdict(dict)
    for trial in ledger.trials:
        result = ledger.results.get(trial.id)
        if not result or not trial.is_search or (strategies is not None and trial.strategy not in strategies):
            continue
        if (score := ledger.score(trial)) is not None:
            first_trials.setdefault(trial.canonical, trial)
            scores[trial.canonical][trial.repeat] = score
        elif result.diverged:
            scores[trial.canonical][trial.repeat] = metric.worst
    ranked = (Ranked(trial, fmean(scores[canonical].values())) for canonical, trial in first_trials.items())
    return sorted(ranked, key=lambda r: (-metric.fitness(r.score), ledger.results[r.trial.id].params or 0))


def best_architecture(ledger: Ledger, metric: Metric) -> Ranked | None:
    return next(iter(contenders(ledger, metric)), None)


def contenders(ledger: Ledger, metric: Metric) -> list[Ranked]:
    """Return the architectures that may win, best first: the shortlisted or retrained ones if there are any.

    Those architectures have more reliable scores. The others have only a linear probe's score or their search
    scores, which may be high by luck.
    """
    shortlist = [trial for trial in ledger.trials if trial.stage == "shortlist"]
    if scored := [Ranked(trial, score) for trial in shortlist if (score := ledger.score(trial)) is not None]:
        first_trials = {trial.canonical: trial for trial in reversed(ledger.trials)}
        scored.sort(key=lambda ranked: (-ranked.trial.notes["rung"], -metric.fitness(ranked.score)))
        return [Ranked(first_trials[trial.canonical], score) for trial, score in scored]
    retrained = {trial.canonical for trial in ledger.trials if trial.strategy == RETRAIN and trial.id in ledger.results}
    ranked = ranked_architectures(ledger, metric)
    return [each for each in ranked if not retrained or each.trial.canonical in retrained]


def best_model(ledger: Ledger, metric: Metric) -> Trial | None:
    """Return the trial whose weights are exported as the search's model.

    That is the winner. Before the search ends, it is the latest final training with weights or, on a front, the best
    one. Before there is any, it is the best child.
    """
    if ledger.winner:
        return ledger.winner
    with_weights = (ledger.trials[id] for id, result in reversed(ledger.results.items()) if result.model)
    finals = [trial for trial in with_weights if trial.is_final]
    if finals and finals[0].cost is not None:
        finals.sort(key=lambda trial: -metric.fitness(ledger.score(trial) or metric.worst))
    return finals[0] if finals else best_kept_child(ledger, metric)


def best_kept_child(ledger: Ledger, metric: Metric) -> Trial | None:
    """Return the best trial that stored its weights, leaving out the final trainings."""
    kept = [
        ledger.trials[id] for id, result in ledger.results.items() if result.model and not ledger.trials[id].is_final
    ]
    return max(kept, key=lambda trial: metric.fitness(ledger.score(trial) or metric.worst), default=None)
