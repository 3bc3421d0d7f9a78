"""The output of the `status` and `trials` commands, as plain data."""

from collections import Counter
from math import ceil, log2
from typing import cast

from nasflow.records.outputs import Baseline, Epoch, FinalScores, Status, TrialRow, Winner
from nasflow.records.trial import WITHDRAWN, Result, Trial
from nasflow.runtimes.requests import unanswered
from nasflow.search.journal.heartbeat import STALE_SECONDS, owner_heartbeat
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import CANCELLED, SUBMITTED, Ledger
from nasflow.search.manifest import Manifest
from nasflow.search.recovery.divergence import divergence_notes
from nasflow.search.selection.certainty import constant_score, interval_of, latest_baseline, leads, warnings_of
from nasflow.search.selection.ranking import best_architecture, tested_stock
from nasflow.search.selection.standings import best_scores, leader, strategy_standing
from nasflow.search.selection.timer import waiting_for_agent
from nasflow.search.setup.origin.notes import carried_over
from nasflow.search.stages.retraining import Retraining
from nasflow.search.stages.sequence import planned_by_stage
from nasflow.spec.training import with_every_key


def search_status(manifest: Manifest, journal: Journal) -> Status:
    ledger, metric = journal.ledger, manifest.metric
    states = Counter(result.state for result in ledger.results.values())
    done = Counter(ledger.trials[id].strategy for id in ledger.results if ledger.trials[id].is_child)
    state, waiting = _state(journal)
    if state == "running" and manifest.spec.latency.agent and unanswered(journal.store):
        waiting = [*waiting, waiting_for_agent(journal.store.location)]
    elif state == "running" and manifest.spec.is_timed and not ledger.trials and not waiting:
        count = max(0, len(journal.store.keys("timings")) - 1)
        waiting = [f"sample networks are being timed before the first trial; {count:,} are done"]
    winner, winners = ledger.standing_winner, sorted(ledger.standing_winners, key=lambda trial: trial.cost or 0)
    result = ledger.results[winner.id] if winner else None
    return {
        "name": manifest.spec.name,
        "state": state,
        "waiting": waiting,
        "stage": ledger.trials[-1].stage if ledger.trials else None,
        "trials": {
            "planned": planned_trials(manifest, ledger),
            "done": len(ledger.results),
            "succeeded": states["succeeded"],
            "stopped": states["stopped"],
            "failed": states["failed"],
            "unfinished": _wanted_trials(ledger) - len(ledger.results),
        },
        "metric": metric.name,
        **({"goal": metric.goal} if metric.goal else {}),  # type: ignore[typeddict-item]
        "strategies": [strategy_standing(ledger, metric, each.label, done[each.label]) for each in manifest.strategies],
        "data": manifest.task.summary(),
        "train_seconds": sum(result.train_seconds for result in ledger.results.values()),
        "best": leader(best_architecture(ledger, metric)),
        "best_scores": best_scores(manifest, ledger),
        "winner": _winner(manifest, journal, winner) if winner else None,
        "winners": [_winner(manifest, journal, trial) for trial in winners],
        "objective": manifest.spec.objective,
        "timed_on": ledger.trials[0].timed_on if ledger.trials else None,
        "constant": constant_score(manifest, result),
        "stock": _winner(manifest, journal, stock) if (stock := tested_stock(ledger)) else None,
        "baseline": _baseline(manifest, ledger),
        "leads": [*leads(manifest, ledger)],
        "started_from": manifest.origin.name if manifest.origin else None,
        "notes": [*carried_over(manifest), *divergence_notes(ledger), *_promotion_notes(winners)],
        "warnings": warnings_of(manifest, result),
        "error": ledger.ending.error if ledger.ending else None,
    }


def trial_rows(journal: Journal) -> list[TrialRow]:
    unfinished = "running" if _state(journal)[0] == "running" else "pending"
    return [_row(trial, journal.ledger.results.get(trial.id), unfinished) for trial in journal.ledger.trials]


def planned_trials(manifest: Manifest, ledger: Ledger) -> int:
    """Estimate the total number of trials in the search.

    The total exceeds the spec's count if a raised budget has led to a second grid and final training.
    """
    planned = planned_by_stage(manifest)
    if ledger.winner:
        return _wanted_trials(ledger)
    if seconds := manifest.children_seconds:
        others = Retraining().planned(manifest) + len(manifest.stock_networks)
        planned["search"] = min(planned["search"], _children_within(ledger, seconds) + others)
    earlier_grids_and_finals = sum(not t.is_search for t in ledger.trials[: _last_search_trial_id(ledger)])
    return max(_wanted_trials(ledger), sum(planned.values()) + earlier_grids_and_finals)


def _wanted_trials(ledger: Ledger) -> int:
    """Count the trials, apart from those that were withdrawn before they ended."""
    return sum(trial.id in ledger.results or not trial.is_withdrawn for trial in ledger.trials)


def _children_within(ledger: Ledger, allowed: float) -> int:
    """Estimate how many children fit in `allowed` seconds at the pace so far."""
    children = [trial for trial in ledger.trials if trial.is_child]
    seconds = [ledger.results[trial.id].budget_seconds for trial in children if trial.id in ledger.results]
    return max(len(children), ceil(allowed * len(seconds) / sum(seconds)) if any(seconds) else 0)


def _last_search_trial_id(ledger: Ledger) -> int:
    return next((trial.id for trial in reversed(ledger.trials) if trial.is_search), 0)


def _state(journal: Journal) -> tuple[str, list[str]]:
    """Return the state of the search and, if it is running, what it is waiting for."""
    if ending := journal.ledger.ending:
        return "finished" if ending.winners else "failed", []
    owner = journal.head.owner
    if owner is None or journal.owner_is_alive() is False:
        return "interrupted", []
    if owner.engine == CANCELLED:
        return "cancelled", []
    heartbeat = None if owner.is_alive() else owner_heartbeat(journal)
    # Only a local process and a controller pod write heartbeats all the time. A Kubeflow pipeline in rounds writes none
    # while its pods wait for a node.
    if heartbeat and (owner.pid or heartbeat.run == owner.run):
        return ("running", heartbeat.waiting) if heartbeat.age < STALE_SECONDS else ("interrupted", [])
    return "running", ["the controller has not started yet"] if owner.engine == SUBMITTED else []


def _winner(manifest: Manifest, journal: Journal, trial: Trial) -> Winner:
    result = journal.ledger.results[trial.id]
    winner: Winner = {
        **_final_scores(manifest, trial, result),  # type: ignore[typeddict-item]  # mypy wants the optional key too.
        "training": with_every_key(trial.training_done | result.changed_training),
        "trial": trial.id,
        "model": f"{journal.store.location}/{result.model}",
        "cost": trial.cost,
        "teacher": trial.teacher.name if trial.teacher else None,
        "choices": trial.choices,
        "metrics": result.metrics | _operating_point(result),
        "precision": trial.precision,
    }
    if manifest.metric.by_character:
        scores = {"validation": result.score, "test": result.test}
        winner["bits_per_character"] = {split: score and log2(score) for split, score in scores.items()}
    return winner


def _operating_point(result: Result) -> dict[str, float]:
    found = result.findings or {}
    return {key: found[key] for key in ("cost", "misses", "false_alarms", "brier") if key in found}


def _promotion_notes(winners: list[Trial]) -> list[str]:
    return [
        f"{trial.genotype} is the {'probe' if trial.promotion.is_probe else 'short training'} of trial "
        f"{trial.promotion.trial}, which no final training beat on the validation split"
        for trial in winners
        if trial.promotion
    ]


def _baseline(manifest: Manifest, ledger: Ledger) -> Baseline | None:
    if not (trial := latest_baseline(ledger)):
        return None
    return {**_final_scores(manifest, trial, ledger.results[trial.id]), "error": ledger.results[trial.id].error}


def _final_scores(manifest: Manifest, trial: Trial, result: Result) -> FinalScores:
    return {
        "genotype": trial.genotype,
        "validation": result.score,
        "test": result.test,
        "test_interval": interval_of(manifest, result),
        "params": result.params,
        "train_seconds": result.train_seconds,
        "latency_ms": trial.latency_ms or result.metrics.get("latency_ms"),
    }


def _row(trial: Trial, result: Result | None, unfinished: str) -> TrialRow:
    """Build a row of `trials` from only the keys of `TrialRow`, since other fields may change between versions."""
    values = {
        "state": WITHDRAWN if trial.is_withdrawn else unfinished,
        "metrics": {},
        **vars(result or trial),
        **vars(trial),
    }
    values["training"] = with_every_key(trial.training)
    if result:
        values["test_interval"] = result.test_interval and [*result.test_interval]
        values["curve"] = [Epoch(epoch=at.epoch, loss=at.loss, validation=at.validation) for at in result.curve]
    return cast(TrialRow, {key: values.get(key) for key in TrialRow.__annotations__})
