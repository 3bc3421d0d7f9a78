"""Planning a pipeline run: its strategies, its number of rounds, and whether Argo can store a workflow that large.

A round is one controller step followed by the trials that the step issued. The number of rounds is fixed before the
pipeline's loop starts.
"""

from collections import Counter
from math import ceil

from nasflow.search.journal.ledger import Ledger
from nasflow.search.manifest import Plan
from nasflow.search.stages.sequence import STAGES, planned_by_stage
from nasflow.spec.loading import validate_spec
from nasflow.spec.model import Spec

# Spare rounds retry lost attempts and diverged final trainings. A run gets SPARE_SHARE of the rounds that it needs, or
# MIN_SPARE_ROUNDS if more.
MIN_SPARE_ROUNDS = 2
SPARE_SHARE = 0.1
# Argo fails a workflow whose compressed status record passes 1 MiB.
# docs/guides/kubeflow.md says how the sizes below were measured.
MAX_RECORD_BYTES = 800_000
BYTES_PER_ROUND = 8800
BYTES_PER_BUNDLE = 3800  # This covers one worker pod and the three driver pods that KFP runs for it.


def with_strategies(spec: Spec, kinds: list[str]) -> Spec:
    """Return the spec with exactly these kinds of strategy. The kinds that it lists keep their settings and order."""
    listed = [strategy.model_dump(exclude_unset=True) | {"kind": strategy.kind} for strategy in spec.strategies]
    kept = [strategy for strategy in listed if strategy["kind"] in kinds]
    added = [{"kind": kind} for kind in kinds if all(strategy["kind"] != kind for strategy in kept)]
    return validate_spec(spec.model_dump(exclude_unset=True) | {"strategies": kept + added})


def rounds_needed(plan: Plan, ledger: Ledger) -> int:
    """Return an upper bound on the rounds that are left, provided that no attempt is lost and no winner diverges."""
    if ledger.ending:
        return 0
    budget = plan.spec.budget
    asked = Counter(trial.strategy for trial in ledger.trials if trial.is_child)
    children = short_rounds = 0
    for strategy in plan.strategies:
        left = max(0, budget.children - asked[strategy.label])
        children += left
        # A short round has fewer than `parallel` children. It occurs only when every strategy has used its budget or
        # awaits a batch's results, so there are no more short rounds than the most batches of any strategy.
        batches = ceil(left / (strategy.waits_every(budget.parallel) or budget.children))
        is_under_way = 0 < left < budget.children
        short_rounds = max(short_rounds, batches + int(is_under_way))
    search_rounds = short_rounds + ceil((children - short_rounds) / budget.parallel)
    stages = [] if plan.ends_at_best_trial else STAGES
    other_trial_counts = [len(ledger.attempts), len(ledger.to_retry), len(plan.stock_networks)]
    other_trial_counts += [count for stage in stages for count in stage.batches(plan)]
    return search_rounds + sum(ceil(count / budget.parallel) for count in other_trial_counts)


def rounds_with_spares(plan: Plan, ledger: Ledger) -> int:
    needed = rounds_needed(plan, ledger)
    return 0 if ledger.ending else needed + max(MIN_SPARE_ROUNDS, ceil(SPARE_SHARE * needed))


def loop_round_count(plan: Plan, ledger: Ledger) -> int:
    """Return the number of rounds in the pipeline's loop.

    With `budget.hours` the number of children is open-ended, so the rounds are capped at what Argo's record can hold.
    """
    budget, rounds = plan.spec.budget, rounds_with_spares(plan, ledger)
    full_round = BYTES_PER_ROUND + BYTES_PER_BUNDLE * ceil(budget.parallel / budget.per_pod)
    return min(rounds, max(1, MAX_RECORD_BYTES // full_round)) if budget.hours else rounds


def why_too_large(plan: Plan, ledger: Ledger, rounds: int) -> str | None:
    """Say why that many rounds of the search would overflow one workflow's record, if they would."""
    budget = plan.spec.budget
    trials = min(sum(planned_by_stage(plan).values()) - len(ledger.results), rounds * budget.parallel)
    bundles = min(trials, rounds + trials // budget.per_pod, rounds * ceil(budget.parallel / budget.per_pod))
    if BYTES_PER_ROUND * rounds + BYTES_PER_BUNDLE * bundles <= MAX_RECORD_BYTES:
        return None
    return f"{trials:,} trials in up to {rounds:,} rounds would overflow Argo's 1 MiB record of a run"
