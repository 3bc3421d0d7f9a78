"""What `status` and `trials` report, as plain data."""

from collections import Counter
from math import ceil, log2
from typing import Any

from nasflow.data.prepared import DataInfo, TextInfo
from nasflow.metric import Metric
from nasflow.search.heartbeat import STALE_SECONDS, sign_of_life
from nasflow.search.journal import Journal
from nasflow.search.ledger import CANCELLED, SUBMITTED, Ledger
from nasflow.search.ranking import best_architecture
from nasflow.search.records import Manifest
from nasflow.search.standings import leader, strategy_standing
from nasflow.trial import BASELINE, RETRAIN, Trial


def search_status(manifest: Manifest, journal: Journal) -> dict[str, Any]:
    ledger, metric, data = journal.ledger, manifest.metric, manifest.data
    states = Counter(result.state for result in ledger.results.values())
    done = Counter(ledger.trials[id].strategy for id in ledger.results)
    state, waiting = _state(journal)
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
            "unfinished": len(ledger.trials) - len(ledger.results),
        },
        "metric": metric.name,
        "strategies": [
            {"name": s.label, "children": done[s.label], **strategy_standing(ledger, metric, s.label)}
            for s in manifest.strategies
        ],
        "data": {**_kind_of_data(data), **data.counts},
        "train_seconds": sum(result.train_seconds for result in ledger.results.values()),
        "best": leader(best_architecture(ledger, metric)),
        "winner": _winner(journal, metric),
        "baseline": _baseline(ledger),
        "error": ledger.ending.error if ledger.ending else None,
    }


def trial_rows(journal: Journal) -> list[dict[str, Any]]:
    unfinished = "running" if _state(journal)[0] == "running" else "pending"
    return [_row(trial, journal.ledger, unfinished) for trial in journal.ledger.trials]


def planned_trials(manifest: Manifest, ledger: Ledger) -> int:
    """More than the spec's own count after a larger budget has brought a second grid and final training."""
    planned = manifest.planned
    if ledger.ending and ledger.ending.final is not None:
        return len(ledger.trials)
    if hours := manifest.spec.budget.hours:
        planned["search"] = min(planned["search"], _affordable(ledger, hours) + manifest.retrainings)
    earlier_endings = sum(t.stage != "search" for t in ledger.trials[: _last_child(ledger)])
    return max(len(ledger.trials), sum(planned.values()) + earlier_endings)


def _affordable(ledger: Ledger, hours: float) -> int:
    """Children, at the pace so far."""
    children = [trial for trial in ledger.trials if trial.stage == "search" and trial.strategy != RETRAIN]
    seconds = [ledger.results[trial.id].budget_seconds for trial in children if trial.id in ledger.results]
    return max(len(children), ceil(3600 * hours * len(seconds) / sum(seconds)) if any(seconds) else 0)


def _last_child(ledger: Ledger) -> int:
    return next((trial.id for trial in reversed(ledger.trials) if trial.stage == "search"), 0)


def _state(journal: Journal) -> tuple[str, list[str]]:
    """And what a running search is waiting for."""
    if ending := journal.ledger.ending:
        return "failed" if ending.final is None else "finished", []
    owner = journal.head.owner
    if owner is None or owner.is_alive() is False:
        return "interrupted", []
    if owner.engine == CANCELLED:
        return "cancelled", []
    heartbeat = None if owner.is_alive() else sign_of_life(journal)
    # Only these two beat all the time. A pipeline's rounds are silent while their pods wait for a node.
    if heartbeat and (owner.pid or heartbeat.run == owner.run):
        return ("running", heartbeat.waiting) if heartbeat.age < STALE_SECONDS else ("interrupted", [])
    return "running", ["the controller has not started yet"] if owner.engine == SUBMITTED else []


def _kind_of_data(data: DataInfo) -> dict[str, Any]:
    if isinstance(data, TextInfo):
        return {"classes": [], "unit": data.unit, "vocabulary": len(data.vocabulary)}
    return {"classes": data.classes}


def _winner(journal: Journal, metric: Metric) -> dict[str, Any] | None:
    ledger = journal.ledger
    if not ledger.ending or ledger.ending.final is None:
        return None
    trial, result = ledger.trials[ledger.ending.final], ledger.results[ledger.ending.final]
    scores = {"validation": result.score, "test": result.test}
    bits = {split: score and log2(score) for split, score in scores.items()}
    return {
        "genotype": trial.genotype,
        **scores,
        **({"bits_per_character": bits} if metric.by_character else {}),
        "params": result.params,
        "train_seconds": result.train_seconds,
        "training": trial.training.model_dump(),
        "trial": trial.id,
        "model": f"{journal.store.location}/{result.model}",
    }


def _baseline(ledger: Ledger) -> dict[str, Any] | None:
    trial = next((trial for trial in reversed(ledger.trials) if trial.stage == "final"), None)
    if not trial or trial.strategy != BASELINE or not (result := ledger.results.get(trial.id)):
        return None
    outcome = result.model_dump(include={"test", "params", "train_seconds", "error"})
    return {"genotype": trial.genotype, "validation": result.score, **outcome}


def _row(trial: Trial, ledger: Ledger, unfinished: str) -> dict[str, Any]:
    fields = ("score", "test", "train_seconds", "params", "error", "log", "device", "threads", "curve")
    result = ledger.results.get(trial.id)
    outcome = result.model_dump(include={"state", *fields}) if result else {"state": unfinished} | dict.fromkeys(fields)
    return trial.model_dump() | outcome
