"""Statistics of each strategy's progress: its best architecture, its top scores and its generations."""

from collections import defaultdict
from statistics import fmean, median

import numpy as np

from nasflow.records.metric import Metric
from nasflow.records.outputs import Generation, Leader, Standing
from nasflow.records.trial import Trial
from nasflow.search.journal.ledger import Ledger
from nasflow.search.manifest import Plan
from nasflow.search.selection.ranking import Ranked, ranked_architectures

TOPS = (1, 5, 15)  # The mean of a strategy's k best scores is reported for each k here.


def strategy_standing(ledger: Ledger, metric: Metric, strategy: str, children: int) -> Standing:
    """Return a strategy's best architecture, the means of its top scores, and its generations."""
    ranked = ranked_architectures(ledger, metric, [strategy])
    return {
        "name": strategy,
        "children": children,
        "best": leader(ranked[0] if ranked else None),
        "top": {str(top): fmean(entry.score for entry in ranked[:top]) if len(ranked) >= top else None for top in TOPS},
        "generations": _generations(ledger, metric, strategy),
    }


def score_kind(plan: Plan, ledger: Ledger, trial: Trial) -> str:
    """Name what a trial's score is the score of. Only scores of one kind show which network is the better."""
    if trial.promotion:
        return score_kind(plan, ledger, ledger.trials[trial.promotion.trial])
    if trial.is_search:
        return "probe" if plan.spec.space.shortlisted else "child"
    return {"shortlist": "short training", "grid": "grid training", "final": "final training"}[trial.stage]


def best_scores(plan: Plan, ledger: Ledger) -> dict[str, float]:
    """Return the best validation score of each kind, the best first."""
    best: dict[str, float] = {}
    metric = plan.metric
    for trial in ledger.trials:
        if trial.contends and not trial.promotion and (score := ledger.score(trial)) is not None:
            kind = score_kind(plan, ledger, trial)
            best[kind] = score if metric.beats(score, best.get(kind)) else best[kind]
    return dict(sorted(best.items(), key=lambda pair: -metric.fitness(pair[1])))


def leader(best: Ranked | None) -> Leader | None:
    """Convert a ranked architecture to its JSON output."""
    return best and {"genotype": best.trial.genotype, "validation": best.score, "strategy": best.trial.strategy}


def _generations(ledger: Ledger, metric: Metric, strategy: str) -> list[Generation]:
    """Return the statistics of each generation of a genetic strategy.

    An individual's score is the mean of its network's trainings up to that generation.
    """
    generations: dict[int, list[Trial]] = defaultdict(list)
    for trial in ledger.trials:
        if trial.strategy == strategy and "generation" in trial.notes and trial.id in ledger.results:
            generations[int(trial.notes["generation"])].append(trial)
    trainings: dict[str, list[float]] = defaultdict(list)
    rows = []
    for number, trials in generations.items():
        for trial in trials:
            if (score := ledger.score(trial)) is not None:
                trainings[trial.canonical].append(score)
        scored = [Ranked(trial, fmean(trainings[trial.canonical])) for trial in trials if trainings[trial.canonical]]
        scores = [individual.score for individual in scored]
        best = max(scored, key=lambda individual: metric.fitness(individual.score), default=None)
        rows.append(
            Generation(
                generation=number,
                children=len(trials),
                max=max(scores, default=None),
                min=min(scores, default=None),
                mean=fmean(scores) if scores else None,
                median=median(scores) if scores else None,
                std=float(np.std(scores)) if scores else None,
                best=best.trial.genotype if best else None,
            )
        )
    return rows
