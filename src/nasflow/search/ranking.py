"""Which architecture and which settings are ahead."""

from collections import defaultdict
from collections.abc import Collection
from statistics import fmean
from typing import NamedTuple

from nasflow.records.metric import Metric
from nasflow.records.trial import RETRAIN, Trial
from nasflow.search.journal.ledger import Ledger


class Ranked(NamedTuple):
    trial: Trial
    score: float


def ranked_architectures(ledger: Ledger, metric: Metric, strategies: Collection[str] | None = None) -> list[Ranked]:
    """The best first, by the mean over a network's distinct trainings. A tie goes to the smaller network."""
    firsts: dict[str, Trial] = {}
    scores: dict[str, dict[int, float]] = defaultdict(dict)
    for trial in ledger.trials:
        result = ledger.results.get(trial.id)
        if not result or not trial.is_search or (strategies is not None and trial.strategy not in strategies):
            continue
        if (score := ledger.score(trial)) is not None:
            firsts.setdefault(trial.canonical, trial)
            scores[trial.canonical][trial.repeat] = score
        elif result.diverged:
            scores[trial.canonical][trial.repeat] = metric.worst
    ranked = (Ranked(trial, fmean(scores[canonical].values())) for canonical, trial in firsts.items())
    return sorted(ranked, key=lambda r: (-metric.fitness(r.score), ledger.results[r.trial.id].params or 0))


def best_architecture(ledger: Ledger, metric: Metric) -> Ranked | None:
    """Among the retrained, if there are any: another's single score may be above their means by luck alone."""
    retrained = {trial.canonical for trial in ledger.trials if trial.strategy == RETRAIN and trial.id in ledger.results}
    ranked = ranked_architectures(ledger, metric)
    return next((each for each in ranked if not retrained or each.trial.canonical in retrained), None)


def best_model(ledger: Ledger, metric: Metric) -> Trial | None:
    """The trial whose weights are the search's: the winner's final training, or until there is one the best child."""
    finals = (ledger.trials[id] for id, result in reversed(ledger.results.items()) if result.model)
    return ledger.winner or next((trial for trial in finals if trial.is_final), None) or best_kept_child(ledger, metric)


def best_kept_child(ledger: Ledger, metric: Metric) -> Trial | None:
    kept = [
        ledger.trials[id] for id, result in ledger.results.items() if result.model and not ledger.trials[id].is_final
    ]
    return max(kept, key=lambda trial: metric.fitness(ledger.score(trial) or metric.worst), default=None)
