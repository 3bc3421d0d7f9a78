"""Scoring a model on a search's validation split through its exported interface, and comparing that with its record."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn

from nasflow.data.prepared.split_files import read_split
from nasflow.errors import DamagedError
from nasflow.records.trial import Result, Trial
from nasflow.search.manifest import Manifest
from nasflow.store.base import Store
from nasflow.tasks.base import Runner


def torch_runner(model: nn.Module) -> Runner:
    @torch.no_grad()
    def run(inputs: dict[str, NDArray[Any]]) -> list[NDArray[Any]]:
        outputs = model(*map(torch.from_numpy, inputs.values()))
        return [each.numpy() for each in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


def scored_examples(store: Store, manifest: Manifest, trial: Trial) -> Any:
    """Return the validation examples that a trial was scored on. A probe may read only the first of them."""
    space, limit = manifest.spec.space, None
    if trial.is_search and space.shortlisted:
        _, limit = space.probed_images(manifest.task.counts, manifest.dimensions, manifest.training(trial).limit)
    return read_split(store, "validation")[:limit]


def check_score(
    run: Runner, store: Store, manifest: Manifest, trial: Trial, result: Result, shape: Sequence[int]
) -> None:
    """Raise DamagedError unless the model gives the validation score that its trial recorded."""
    found = manifest.task.rescored(run, scored_examples(store, manifest, trial), shape, manifest.metric, result)
    require_recorded(manifest, trial, result.score_of_weights, *found)


def require_recorded(manifest: Manifest, trial: Trial, recorded: float | None, score: float, tolerance: float) -> None:
    if recorded is not None and not abs(score - recorded) <= tolerance:
        show = manifest.metric.show
        found = f"scores {show(score)}" if math.isfinite(score) else "gives outputs that are not finite"
        raise DamagedError(
            f"trial {trial.id} recorded {show(recorded)} on the validation split, but its model now {found}"
        )
