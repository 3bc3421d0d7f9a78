"""Ranking a search's architectures, and finding its best weights."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from math import inf
from statistics import fmean
from typing import NamedTuple

from nasflow.errors import InputError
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
        # Format 4's shortlist had rungs of growing length, whose scores cannot be compared with each other.
        scored.sort(key=lambda ranked: (-ranked.trial.notes.get("rung", inf), -metric.fitness(ranked.score)))
        return [Ranked(first_trials[trial.canonical], score) for trial, score in scored]
    retrained = {trial.canonical for trial in ledger.trials if trial.strategy == RETRAIN and trial.id in ledger.results}
    ranked = ranked_architectures(ledger, metric)
    return [each for each in ranked if not retrained or each.trial.canonical in retrained]


def best_trial(ledger: Ledger, metric: Metric, trials: Iterable[Trial]) -> Trial | None:
    """Return the first of these trials that has the best score, or None if none has a score."""
    fitness = {trial.id: metric.fitness(score) for trial in trials if (score := ledger.score(trial)) is not None}
    return ledger.trials[max(fitness, key=fitness.__getitem__)] if fitness else None


def best_stock_probe(ledger: Ledger, metric: Metric) -> Trial | None:
    """Return the best probe of a whole backbone within the limits, if there is one."""
    return best_trial(ledger, metric, (trial for trial in ledger.trials if trial.is_stock and trial.is_search))


def tested_stock(ledger: Ledger) -> Trial | None:
    """Return the trial that scored the best stock network on the test split, once it has succeeded."""
    promotions = (trial for trial in reversed(ledger.trials) if trial.is_stock and trial.is_final)
    return next((trial for trial in promotions if ledger.score(trial) is not None), None)


def final_models(ledger: Ledger, metric: Metric) -> list[Ranked]:
    """Return the final trials that may win, best first. A tie goes to the latest final training."""
    finals = (trial for trial in reversed(ledger.trials) if trial.is_final and trial.contends)
    scored = (Ranked(trial, score) for trial in finals if (score := ledger.score(trial)) is not None)
    return sorted(scored, key=lambda each: (-metric.fitness(each.score), bool(each.trial.promotion)))


def best_model(ledger: Ledger, metric: Metric) -> Trial | None:
    """Return the trial whose weights are exported as the search's model.

    That is the winner. Before there is one, it is the best final trial that has weights. Before there is any, it is
    the best child.
    """
    if ledger.standing_winner:
        return ledger.standing_winner
    with_weights = (trial for trial, _ in final_models(ledger, metric) if ledger.results[trial.id].model)
    return next(with_weights, None) or best_kept_child(ledger, metric)


def best_kept_child(ledger: Ledger, metric: Metric) -> Trial | None:
    """Return the best trial that stored its weights, leaving out the final trainings."""
    return next(reversed(kept_children(ledger, metric)), None)


def kept_children(ledger: Ledger, metric: Metric, among: Iterable[int] | None = None) -> list[Trial]:
    """Return the trials, other than final trainings, whose weights or output are kept. The best comes last.

    That is only the best trial, unless commands report costs. Then it is every trial on the front.
    """
    results = ledger.results
    scores = {
        id: score
        for id in (results if among is None else among)
        if results[id].model and (score := results[id].score) is not None
    }
    kept: list[Trial] = []
    for id in sorted(scores, key=lambda id: (results[id].cost or 0, -metric.fitness(scores[id]))):
        if not ledger.trials[id].is_final and (not kept or metric.beats(scores[id], scores[kept[-1].id])):
            kept.append(ledger.trials[id])
    return kept


def trial_to_export(ledger: Ledger, metric: Metric, id: int | None, location: str) -> Trial:
    """Return the trial with this id, or by default the best model. Raise an InputError if its weights are not kept."""
    if id is None:
        if trial := best_model(ledger, metric):
            return trial
        raise InputError(f"{location} has no trained model yet; wait for a child to finish")
    kept = [at for at, result in ledger.results.items() if result.model and ledger.trials[at].is_final]
    if id not in (kept := kept + [child.id for child in kept_children(ledger, metric)]):
        others = f"give one of {', '.join(map(str, sorted(kept)))}" if kept else "no trial has any yet"
        raise InputError(f"the search has no weights for trial {id!r}; {others}")
    return ledger.trials[id]
