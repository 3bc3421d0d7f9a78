"""The front: the architectures that no other architecture beats in both score and cost."""

from collections.abc import Sequence

import numpy as np

from nasflow.records.metric import Metric
from nasflow.search.journal.ledger import Ledger
from nasflow.search.manifest import Plan
from nasflow.search.recovery.divergence import abandoned
from nasflow.search.selection.ranking import Ranked, contenders


def leaders(plan: Plan, ledger: Ledger) -> list[str]:
    """Return the genotypes that would be the winners if the search ended now, starting with the best score."""
    given_up = abandoned(ledger)
    if plan.genotype:
        return [] if given_up else [plan.genotype]
    ranked = [each for each in contenders(ledger, plan.metric) if each.trial.canonical not in given_up]
    chosen = (
        spread_over(front_of(ranked, plan.metric), plan.metric, plan.most_winners)
        if plan.spec.objective
        else ranked[:1]
    )
    return [each.trial.genotype for each in chosen]


def front_of(ranked: Sequence[Ranked], metric: Metric) -> list[Ranked]:
    """Return the architectures on the front, cheapest first."""
    front: list[Ranked] = []
    for each in sorted(ranked, key=lambda each: (each.trial.cost or 0, -metric.fitness(each.score))):
        if not front or metric.beats(each.score, front[-1].score):
            front.append(each)
    return front


def spread_over(front: Sequence[Ranked], metric: Metric, count: int) -> list[Ranked]:
    """Choose up to `count` architectures that stand for a front, starting with its best score.

    Each next choice adds the most area under the curve of the best score against the logarithm of the cost.
    """
    fitnesses = np.array([metric.fitness(each.score) for each in front])
    widths = np.diff(np.log([max(each.trial.cost or 0, 1e-9) for each in front]))
    chosen = [len(front) - 1] if front else []

    def area_with(candidate: int) -> float:
        reached = np.full(len(front), fitnesses[0])
        reached[[*chosen, candidate]] = fitnesses[[*chosen, candidate]]
        return float(np.maximum.accumulate(reached)[:-1] @ widths)

    while len(chosen) < min(count, len(front)):
        chosen.append(max((at for at in range(len(front)) if at not in chosen), key=area_with))
    return [front[at] for at in chosen]


def nearest_to_front(ranked: Sequence[Ranked], metric: Metric, count: int) -> list[Ranked]:
    """Choose `count` architectures from the front and then, if it has too few, from the front of the others."""
    chosen: list[Ranked] = []
    while ranked and len(chosen) < count:
        chosen += spread_over(front_of(ranked, metric), metric, count - len(chosen))
        taken = {each.trial.id for each in chosen}
        ranked = [each for each in ranked if each.trial.id not in taken]
    return chosen
