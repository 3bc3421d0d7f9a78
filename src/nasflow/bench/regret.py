"""Measuring a strategy's regret over many seeds: how far its choice falls below the table's best score."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from heapq import heappop, heappush
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from nasflow.bench.table import Table
from nasflow.data.settings import Data
from nasflow.errors import InputError
from nasflow.records.outputs import BenchRow
from nasflow.records.trial import Result, Trial
from nasflow.search.controller import Controller
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Owner
from nasflow.search.journal.tickets import Ticket, write_result
from nasflow.search.manifest import Plan
from nasflow.spec.budget import MAX_CHILDREN, Budget
from nasflow.spec.loading import validate_spec
from nasflow.spec.model import Spec
from nasflow.store.memory import MemoryStore
from nasflow.strategies.base import StrategySettings
from nasflow.worker.evaluator import Attempt, Evaluator


class Finished(NamedTuple):
    """A finished child of a simulated search."""

    trial: Trial
    score: float | None  # This is the score that the strategy was told, which may be a noisy sample.
    clock: float  # The child ended at this simulated time, in seconds.


class TableEvaluator(Evaluator):
    """An evaluator that looks up a trial's score and training time in a table."""

    def __init__(self, table: Table) -> None:
        self.table = table

    def evaluate(self, trial: Trial, attempt: Attempt) -> tuple[Result, None]:
        if entry := self.table.entries.get(trial.canonical):
            score = entry.samples[trial.seed % len(entry.samples)]
            return Result(state="succeeded", score=score, train_seconds=entry.seconds), None
        return Result(state="failed", error="the table has no score for it"), None


def simulate(table: Table, strategy: StrategySettings, budget: Budget, seed: int) -> list[Finished]:
    """Run one search, and return its children in the order in which their results came."""
    spec = Spec(name="bench", data=Data(source="table"), space=table, strategies=[strategy], budget=budget, seed=seed)
    if table.highest_cost is not None:
        spec = spec.model_copy(update={"objectives": ["score", "params"]})
    journal, evaluator = Journal(MemoryStore()).claim(Owner(engine="bench")), TableEvaluator(table)
    # Failed trials never stop the search, because a table may hold few of its space's architectures.
    controller = Controller(
        Plan(spec=spec, genotype=None), journal, saves_state=False, failures_to_stop=MAX_CHILDREN + 1
    )
    ledger, clock = journal.ledger, 0.0
    running: list[tuple[float, Ticket]] = []  # This is a heap of attempts, ordered by end time.
    ends: dict[int, float] = {}  # This maps every trial's id to its end time, even if the trial reuses a result.
    while True:
        for ticket in controller.step({ticket.id for _, ticket in running}):
            result, _ = evaluator.evaluate(ledger.trials[ticket.id], Attempt())
            write_result(journal.store, ticket, result)
            heappush(running, (clock + result.train_seconds, ticket))
        for id in range(len(ends), len(ledger.trials)):
            reused = ledger.trials[id].reuses
            own_end = next((end for end, ticket in running if ticket.id == id), clock)
            ends[id] = own_end if reused is None else max(clock, ends[reused])
        if ledger.ending or not ledger.trials[-1].is_child:
            children = (
                Finished(trial, ledger.score(trial), ends[trial.id]) for trial in ledger.trials if trial.is_child
            )
            return sorted(children, key=lambda child: child.clock)
        clock, _ = heappop(running)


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
