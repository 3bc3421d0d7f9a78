"""Extending a search with more children, epochs or grid points, and withdrawing an extension that has not finished."""

from typing import Any

from nasflow.search.journal.ledger import Ledger
from nasflow.search.manifest import Finished, Manifest
from nasflow.spec.budget import MAX_CHILDREN
from nasflow.spec.model import Spec


def as_last_finished(stored: Manifest, ledger: Ledger) -> Manifest:
    """Return the manifest without any unfinished extension. A resumed search may not ask for less than this."""
    if ledger.winner or not (finished := stored.finished):
        return stored
    keys = {"budget": finished.budget, "grid": finished.grid, "final": finished.final}
    return stored.model_copy(update={"spec": stored.spec.model_copy(update=keys)})


def losses(stored: Manifest, spec: Spec, ledger: Ledger) -> list[str]:
    """Describe each way in which `spec` asks for less work than the stored spec."""
    return _shrunken_budget(stored, spec, ledger) + _shrunken_stages(stored, spec, ledger)


def changed_fields(stored: Manifest, spec: Spec, ledger: Ledger) -> dict[str, Any]:
    """Return the manifest's fields that change if `spec` extends a finished search, or withdraws an extension."""
    before = stored.spec
    if ledger.winner:
        finished = Finished(trials=len(ledger.trials), budget=before.budget, grid=before.grid, final=before.final)
        return {"finished": finished}
    is_less = (
        losses(stored, spec, ledger)
        or (spec.final.get("epochs") or 0) < (before.final.get("epochs") or 0)
        or spec.baseline < before.baseline
    )
    if not (stored.finished and is_less):
        return {}
    # A final training that has succeeded stays a candidate. The stages issue again whatever `spec` still asks for.
    added = ledger.trials[stored.finished.trials :]
    ids = [each.id for each in added if each.stage == "grid" or (each.is_final and ledger.score(each) is None)]
    return {"withdrawn": ids}


def has_failed(ledger: Ledger) -> bool:
    """Check whether the last run ended with an error, or the latest final training failed."""
    final = next((trial for trial in reversed(ledger.trials) if trial.is_final and trial.contends), None)
    result = final and ledger.results.get(final.id)
    return bool((ledger.ending and ledger.ending.error) or (result and result.state == "failed"))


def _shrunken_budget(stored: Manifest, spec: Spec, ledger: Ledger) -> list[str]:
    """Return a list with one message if `budget.children` was lowered too far, and otherwise an empty list."""
    before, after = stored.spec.budget.children, spec.budget.children
    if before < MAX_CHILDREN:
        return [f"budget.children was {before} and may only grow"] if after < before else []
    # Only `budget.hours` bounded the search, so `budget.children` may be any number that covers the children so far.
    most = max((trial.child + 1 for trial in ledger.trials if trial.is_child), default=0)
    return [f"a strategy has had {most} children, so budget.children cannot be {after}"] if after < most else []


def _shrunken_stages(stored: Manifest, spec: Spec, ledger: Ledger) -> list[str]:
    """Describe each value that `grid` has lost, and a final training that would be shorter.

    Without this check, a command that forgot a --set would replace the winner with a weaker one.
    """
    changes = [
        f"grid.{key} was {values} and may only gain values"
        for key, values in stored.spec.grid.items()
        if any(value not in spec.grid.get(key, []) for value in values)
    ]
    if stored.genotype and ledger.standing_winner and not stored.spec.grid:  # No trial has the winner's settings yet.
        used = stored.resolved(stored.spec.training_of(stored.genotype)).model_dump()
        changes += [
            f"grid.{key} must list the winner's own {used[key]} too"
            for key, own in spec.grid.items()
            if used[key] not in own
        ]
    before, after = (each.final.get("epochs") for each in (stored.spec, spec))
    if before != after and not has_failed(ledger):
        trained = [each for each in ledger.trials if (each.is_final or stored.ends_at_best_trial) and each.contends]
        least = before or max((each.training["epochs"] for each in trained), default=0)
        changes += [f"final.epochs was {least} and may only grow"] * ((after or 0) < least)
    return changes
