"""How each strategy is doing, in the terms that the papers report."""

from collections import defaultdict
from statistics import fmean, median
from typing import Any

import numpy as np

from nasflow.metric import Metric
from nasflow.search.ledger import Ledger
from nasflow.search.ranking import Ranked, ranked_architectures
from nasflow.trial import Trial

TOPS = (1, 5, 15)


def strategy_standing(ledger: Ledger, metric: Metric, strategy: str) -> dict[str, Any]:
    ranked = ranked_architectures(ledger, metric, [strategy])
    return {
        "best": leader(ranked[0] if ranked else None),
        "top": {str(top): fmean(r.score for r in ranked[:top]) if len(ranked) >= top else None for top in TOPS},
        "generations": _generations(ledger, metric, strategy),
    }


def leader(best: Ranked | None) -> dict[str, Any] | None:
    return best and {"genotype": best.trial.genotype, "validation": best.score, "strategy": best.trial.strategy}


def _generations(ledger: Ledger, metric: Metric, strategy: str) -> list[dict[str, Any]]:
    """An individual counts with its fitness: the mean of its network's trainings up to that generation."""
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
        scores = [each.score for each in scored]
        figures: dict[str, Any] = {"max": max, "min": min, "mean": fmean, "median": median, "std": np.std}
        rows.append(
            {"generation": number, "children": len(trials)}
            | {name: float(figure(scores)) if scores else None for name, figure in figures.items()}
            | {"best": max(scored, key=lambda each: metric.fitness(each.score)).trial.genotype if scored else None}
        )
    return rows
