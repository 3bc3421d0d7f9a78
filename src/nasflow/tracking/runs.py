"""A search and its trials in the terms that trackers share: runs with parameters, tags and series of values."""

import hashlib
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol

from nasflow.records.trial import Result, Trial
from nasflow.search.manifest import Manifest

Series = dict[str, dict[int, float]]  # This maps a metric's name to its value at each step.


@dataclass(frozen=True)
class SearchRun:
    """The run that stands for a whole search."""

    id: str  # This stays the same when the search is resumed or moved, and differs for a new search of the same name.
    name: str
    location: str
    started: float
    params: dict[str, Any]


@dataclass(frozen=True)
class TrialRun:
    """The run that stands for one trial's result."""

    id: int
    version: str  # This changes if the trial is run again, after a fault, and gets another result.
    name: str
    state: str
    started: float
    ended: float
    params: dict[str, Any]
    tags: dict[str, str]
    curves: Series
    scores: dict[str, float]

    def points(self) -> Iterator[tuple[str, int, float, float]]:
        """Yield each curve's points as a name, a step, a value and a time, which is estimated from the step."""
        last = max((step for curve in self.curves.values() for step in curve), default=0) or 1
        for name, curve in self.curves.items():
            for step, value in curve.items():
                yield name, step, value, self.started + (self.ended - self.started) * step / last


class Tracker(Protocol):
    """One search in one tracker. Its constructor reads what the tracker already has, so that nothing is sent twice.

    Each method may be called again after a failure or a kill, by a new object, and then completes what was begun.
    """

    def send(self, run: TrialRun) -> None:
        """Send a trial unless the tracker has it, and withdraw any earlier version of it."""

    def has_model(self, run: TrialRun) -> bool: ...

    def send_model(self, run: TrialRun, folder: Path) -> None:
        """Send the export of a trial that has been sent."""

    def set_outcome(self, state: str, winner: TrialRun | None) -> None:
        """Record that the search is `running`, `finished` or `failed`."""


def search_run(manifest: Manifest, location: str, first_step: str, results: list[Result]) -> SearchRun:
    """Describe a search by the keys that no resume can change. `first_step` names its first journal entry."""
    spec = manifest.spec
    params = {
        "space": spec.space.kind,
        "strategies": ", ".join(each.label for each in manifest.strategies) or "none",
        "metric": manifest.metric.name,
        "data": manifest.task.description,
        "seed": spec.seed,
    }
    started = min((result.started for result in results if result.started), default=time.time())
    return SearchRun(first_step.split("-")[1], spec.name, location, started, params)


def trial_run(manifest: Manifest, trial: Trial, result: Result) -> TrialRun:
    spec, metric = manifest.spec, manifest.metric
    # A command has only the training keys that the user wrote for it.
    given = {*manifest.given.get("training", {}), *(() if trial.is_search else (*spec.grid, *spec.final_keys))}
    training = {key: value for key, value in trial.training.items() if key in given or not spec.space.is_command}
    params = {f"training.{key}": value for key, value in training.items() if value is not None} | trial.choices
    own = {"genotype": trial.genotype, "stage": trial.stage, "strategy": trial.strategy, "seed": trial.seed}
    tags = {"state": result.state, "error": result.error, "reuses": trial.reuses, "device": result.device}
    curves = _curves(result, metric.name if metric.goal else f"validation_{metric.name}")
    scores = {
        "params": result.params,
        "latency_ms": trial.latency_ms,
        "train_seconds": result.train_seconds,
        **result.metrics,
        "score": result.score,
        f"test_{metric.name}": result.test,
    }
    identity = (result.state, result.score, result.test, result.error, result.ended, result.model)
    ended = result.ended or time.time()  # Format 3 kept no times.
    return TrialRun(
        id=trial.id,
        version=hashlib.sha256(repr(identity).encode()).hexdigest()[:12],
        name=f"trial-{trial.id:04d}-{'baseline' if trial.is_baseline else trial.stage}",
        state=result.state,
        started=result.started or ended - result.train_seconds,
        ended=ended,
        params={_key(name): value for name, value in (own | params).items()},
        tags={name: str(value) for name, value in tags.items() if value is not None},
        curves=curves,
        scores={_key(name): value for name, value in scores.items() if value is not None and _key(name) not in curves},
    )


def _curves(result: Result, score_name: str) -> Series:
    points = list(result.curve)
    steps = [point.epoch for point in points]
    if any(later <= earlier for earlier, later in pairwise(steps)):  # A command may report several times in an epoch.
        steps = list(range(1, len(points) + 1))
    columns = {"train_loss": [at.loss for at in points], _key(score_name): [at.validation for at in points]}
    curves = {
        name: {step: value for step, value in zip(steps, values, strict=True) if value is not None}
        for name, values in columns.items()
    }
    return {name: curve for name, curve in curves.items() if curve}


def _key(name: str) -> str:
    """Spell a user's name for a metric or a decision in the way that MLflow demands, which is that of a plain path."""
    parts = (re.sub(r"[^\w. -]|^\.+", "_", part) for part in name[:200].split("/") if part)
    return "/".join(parts) or "_"
