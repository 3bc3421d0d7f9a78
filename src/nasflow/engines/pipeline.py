"""What a compiled pipeline needs in advance: its strategies, and how many rounds to loop over."""

from collections import Counter
from math import ceil

from nasflow.search.ledger import Ledger
from nasflow.search.records import Manifest
from nasflow.spec import Spec
from nasflow.specfile import validate_spec

MIN_SPARE_ROUNDS = 2
SPARE_SHARE = 0.1


def with_strategies(spec: Spec, kinds: list[str]) -> Spec:
    """Exactly these kinds: first those that the spec lists, with its settings and in its order."""
    listed = [strategy.model_dump(exclude_unset=True) | {"kind": strategy.kind} for strategy in spec.strategies]
    kept = [strategy for strategy in listed if strategy["kind"] in kinds]
    added = [{"kind": kind} for kind in kinds if all(strategy["kind"] != kind for strategy in kept)]
    return validate_spec(spec.model_dump(exclude_unset=True) | {"strategies": kept + added})


def rounds_needed(manifest: Manifest, ledger: Ledger) -> int:
    """An upper bound, if no attempt is lost."""
    if ledger.ending:
        return 0
    budget = manifest.spec.budget
    asked = Counter(trial.strategy for trial in ledger.trials)
    children = short_rounds = 0
    for strategy in manifest.strategies:
        left = budget.children - asked[strategy.label]
        children += left
        # A round is short only if every strategy is spent or waiting, and then each completes a batch.
        batches = ceil(left / (strategy.waits_every(budget.parallel) or budget.children))
        short_rounds = max(short_rounds, batches + (0 < left < budget.children))
    search = short_rounds + ceil((children - short_rounds) / budget.parallel)
    unfinished, grid = (ceil(count / budget.parallel) for count in (len(ledger.attempts), manifest.planned["grid"]))
    return unfinished + search + ceil(manifest.retrainings / budget.parallel) + grid + manifest.planned["final"]


def rounds_with_spares(manifest: Manifest, ledger: Ledger) -> int:
    needed = rounds_needed(manifest, ledger)
    return needed + max(MIN_SPARE_ROUNDS, ceil(SPARE_SHARE * needed)) if needed else 0
