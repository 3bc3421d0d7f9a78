"""Scoring a model on a search's stored splits through its exported interface, and comparing that with its record."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from nasflow.data.images import Images, Split
from nasflow.data.prepared.split_files import read_split
from nasflow.data.text import SCORED_STREAMS
from nasflow.errors import DamagedError
from nasflow.records.trial import Result, Trial
from nasflow.search.manifest import Manifest
from nasflow.store.base import Store
from nasflow.tasks.images.calibration import fitted_temperature
from nasflow.tasks.images.task import ImageTask
from nasflow.tasks.text.stream_loss import Runner, perplexity, token_losses

BATCH = 16
# Another device rounds differently. So a perplexity may move by this fraction, and a classifier's score by this amount
# and the worth of one example.
TOLERANCE = 0.02


def onnx_runner(session: Any) -> Runner:
    return lambda inputs: session.run(None, inputs)


def torch_runner(model: nn.Module) -> Runner:
    @torch.no_grad()
    def run(inputs: dict[str, NDArray[Any]]) -> list[NDArray[Any]]:
        outputs = model(*map(torch.from_numpy, inputs.values()))
        return [each.numpy() for each in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


def check_score(
    run: Runner, store: Store, manifest: Manifest, trial: Trial, result: Result, shape: Sequence[int]
) -> float | None:
    """Raise DamagedError unless the model gives the validation score that its trial recorded.

    For a classifier, return the temperature that calibrates its probabilities on those validation images.
    `shape` is that of the model's last input without the batch: an image, or a language model's state.
    """
    metric, task, space, limit = manifest.metric, manifest.task, manifest.spec.space, None
    if (recorded := result.score_of_weights) is None:
        return None
    if isinstance(task, ImageTask):
        if trial.is_search and space.shortlisted:
            _, limit = space.probed_images(task.counts, manifest.dimensions, manifest.training(trial).limit)
        logits, labels = predictions(run, image_batches(store, manifest, trial, "validation", shape, limit))
        score = task.confusion(logits, labels).score(metric.name, task.costs) if np.isfinite(logits).all() else math.nan
        counts = np.unique(labels, return_counts=True)[1]
        shares = {"accuracy": len(labels), "weighted_accuracy": counts.min()}
        allowed = TOLERANCE + (1 - metric.worst) / shares.get(metric.name, len(counts) * counts.min())
    else:
        score, allowed = _perplexity(run, read_split(store, "validation"), shape), TOLERANCE * recorded
    if not abs(score - recorded) <= allowed:
        found = f"scores {metric.show(score)}" if math.isfinite(score) else "gives outputs that are not finite"
        raise DamagedError(
            f"trial {trial.id} recorded {metric.show(recorded)} on the validation split, but its model now {found}"
        )
    return fitted_temperature(logits, labels) if isinstance(task, ImageTask) else None


def image_batches(
    store: Store, manifest: Manifest, trial: Trial, split: Split, shape: Sequence[int], limit: int | None = None
) -> Iterator[tuple[NDArray[np.float32], NDArray[np.int64]]]:
    """Yield a split's images as the trial's exported model takes them, which is in `shape`, with their labels."""
    examples, task, space = read_split(store, split), manifest.task, manifest.spec.space
    assert isinstance(examples, Images) and isinstance(task, ImageTask)
    # The task needs only a network's input size. A stand-in gives that without running any code of the user's.
    network: Any = nn.Identity()
    if space.input_size(trial.canonical, task.dimensions) or tuple(shape) != tuple(task.shape):
        network.input_size = tuple(shape[1:])
    count, training = min(len(examples), limit or len(examples)), manifest.training(trial)
    for start in range(0, count, BATCH):
        batch = examples[np.arange(start, min(start + BATCH, count))]
        yield task.serving(network, training, batch)[1][0].numpy(), batch.labels  # type: ignore[arg-type]


def predictions(
    run: Runner, batches: Iterator[tuple[NDArray[np.float32], NDArray[np.int64]]]
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Return the model's logits for the images, and their labels."""
    pairs = [(run({"image": images})[0], labels) for images, labels in batches]
    logits, labels = map(np.concatenate, zip(*pairs, strict=True))
    return logits, labels


def _perplexity(run: Runner, tokens: Any, state_shape: Sequence[int]) -> float:
    with np.errstate(all="ignore"):  # Damaged weights give outputs that are not finite.
        return perplexity(token_losses(run, tokens, SCORED_STREAMS, state_shape, line_end=0).mean())
