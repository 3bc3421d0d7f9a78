"""Measuring a strategy's regret over many seeds: how far its choice falls below the table's best score."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from nasflow.bench.simulation import Finished, simulate
from nasflow.bench.table import Table
from nasflow.errors import InputError
from nasflow.records.outputs import BenchRow
from nasflow.spec.budget import Budget
from nasflow.spec.loading import validate_spec
from nasflow.spec.model import Spec
from nasflow.strategies.base import StrategySettings


def contestants(
    strategies: list[Any], children: int, parallel: int, is_async: bool, first_seed: int, seeds: int
) -> tuple[Spec, range]:
    """Check the settings of a comparison, and return them as a spec and the seeds of each strategy's searches."""
    if seeds < 1 or first_seed < 0:
        raise InputError(f"--seeds must be 1 or more and --first-seed 0 or more, not {seeds} and {first_seed}")
    budget = {"children": children, "parallel": parallel, "mode": "async" if is_async else "rounds"}
    spec = validate_spec({"name": "bench", "data": {"source": "table"}, "strategies": strategies, "budget": budget})
    return spec, range(first_seed, first_seed + seeds)


def compared(table: Table, spec: Spec, seeds: range) -> list[BenchRow]:
    return [measure(table, settings, spec.budget, seeds) for settings in spec.strategies]


def measure(table: Table, strategy: StrategySettings, budget: Budget, seeds: Iterable[int]) -> BenchRow:
    """Simulate one search for each seed, and summarise the strategy's regret."""
    curves, run_totals, front_regrets = [], [], []
    for seed in seeds:
        children = simulate(table, strategy, budget, seed)
        curves.append(regret_curve(table, children))
        if table.highest_cost is not None:
            front_regrets.append(front_regret(table, [child.trial.canonical for child in children]))
        run_totals.append((len(children), sum(child.score is None for child in children), children[-1].clock))
    longest = max(map(len, curves))
    regrets = np.array([curve + curve[-1:] * (longest - len(curve)) for curve in curves])
    means = regrets.mean(0).tolist()
    errors = (regrets.std(0, ddof=int(len(curves) > 1)) / np.sqrt(len(curves))).tolist()
    lengths, failures, durations = zip(*run_totals, strict=True)
    row = BenchRow(
        strategy=strategy.label,
        regret_mean=means[-1],
        regret_stderr=errors[-1],
        found_best=float(np.mean(regrets[:, -1] == 0)),
        children_mean=fmean(lengths),
        failed_mean=fmean(failures),
        seconds_mean=fmean(durations) if budget.mode == "async" else None,
        regrets=regrets[:, -1].tolist(),
        curve_mean=means,
        curve_stderr=errors,
        budget=budget.children,
        seeds=len(curves),
        parallel=budget.parallel,
        best=table.best,
    )
    if front_regrets:
        row["front_regret_mean"] = fmean(front_regrets)
        row["front_regret_stderr"] = float(np.std(front_regrets, ddof=int(len(curves) > 1)) / np.sqrt(len(curves)))
    return row


def front_regret(table: Table, genotypes: Iterable[str]) -> float:
    """Return how far the genotypes fall below the table's best score within a cost limit, averaged over ten limits.

    The limits are the deciles of the table's costs. If no genotype is within a limit, the table's worst score counts.
    """
    costs, scores = np.array([(entry.cost, entry.score) for entry in table.entries.values()]).T
    is_found = np.isin(list(table.entries), list(genotypes))
    return fmean(
        scores[costs <= limit].max() - scores[(costs <= limit) & is_found].max(initial=scores.min())
        for limit in np.quantile(costs, np.arange(1, 11) / 10)
    )


def regret_curve(table: Table, children: Sequence[Finished]) -> list[float]:
    """Return the regret after each child, for the architecture with the best mean observed score so far.

    Until a child has succeeded, the regret is that of the table's worst architecture.
    """
    true_scores = [entry.score for entry in table.entries.values()]
    best, worst = max(true_scores), min(true_scores)
    observed: dict[str, dict[int, float]] = defaultdict(dict)
    means: dict[str, float] = {}
    leader, curve = None, []
    for trial, score, _ in children:
        if score is not None:
            observed[trial.canonical][trial.repeat] = score
            means[trial.canonical] = fmean(observed[trial.canonical].values())
            # If the leader's own mean has changed, any architecture may now lead.
            rivals = means if leader in (None, trial.canonical) else [str(leader), trial.canonical]
            leader = max(rivals, key=means.__getitem__)
        curve.append(best - (worst if leader is None else table.entries[leader].score))
    return curve
