"""Which architecture and which settings are ahead."""

from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

from nasflow.metric import Metric
from nasflow.search.ledger import Ledger
from nasflow.trial import Trial


class Ranked(NamedTuple):
    trial: Trial
    score: float


def ranked_architectures(ledger: Ledger, metric: Metric, strategy: str | None = None) -> list[Ranked]:
    """The best first, by the mean over a network's distinct trainings. A tie goes to the smaller network."""
    firsts: dict[str, Trial] = {}
    scores: dict[str, dict[int, float]] = defaultdict(dict)
    for trial in ledger.trials:
        result = ledger.results.get(trial.id)
        if not result or trial.stage != "search" or strategy not in (None, trial.strategy):
            continue
        if result.score is not None:
            firsts.setdefault(trial.canonical, trial)
            scores[trial.canonical][trial.repeat] = result.score
        elif result.diverged:
            scores[trial.canonical][trial.repeat] = metric.worst
    ranked = (Ranked(trial, fmean(scores[canonical].values())) for canonical, trial in firsts.items())
    return sorted(ranked, key=lambda r: (-metric.fitness(r.score), ledger.results[r.trial.id].params or 0))


def best_architecture(ledger: Ledger, metric: Metric) -> Ranked | None:
    return next(iter(ranked_architectures(ledger, metric)), None)


def best_grid_trial(ledger: Ledger, metric: Metric, canonical: str) -> Trial | None:
    scored = [
        Ranked(trial, score)
        for trial in ledger.trials
        if trial.stage == "grid" and trial.canonical == canonical and (score := ledger.score(trial)) is not None
    ]
    return max(scored, key=lambda ranked: metric.fitness(ranked.score)).trial if scored else None
