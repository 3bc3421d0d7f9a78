"""Quantising a trained model, and recovering what that loses by fitting its last layer again."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import cache, partial
from typing import Any, NamedTuple

import onnx
import torch

from nasflow.data.images import Images, Split
from nasflow.records.metric import Metric
from nasflow.runtimes import runtime_of
from nasflow.runtimes.base import Runtime
from nasflow.runtimes.graphs import as_onnx
from nasflow.runtimes.layers import last_layer, with_last_layer
from nasflow.spec.budget import Latency
from nasflow.targets.base import Array, Target
from nasflow.targets.ridge import Regression
from nasflow.tasks.images.serving import all_outputs, input_batches
from nasflow.training.hooks import CheckpointHooks

CALIBRATION_IMAGES = 128
REFITTED_IMAGES, REFITTED_PER_OUTPUT = 2000, 20
REFITTED = ", with the last layer fitted again"


class Int8(NamedTuple):
    """A quantised ONNX file, and how it was made."""

    recipe: str
    model: bytes


def int8_versions(
    runtime: Runtime, model: bytes, recipes: Sequence[str], target: Target, train: Images
) -> Iterator[Int8]:
    """Yield the model under each recipe, first as it is and then with its last layer fitted to the int8 features."""
    size = [each.dim_value for each in onnx.load_from_string(model).graph.input[0].type.tensor_type.shape.dim[2:]]
    fitted = train[: max(REFITTED_IMAGES, REFITTED_PER_OUTPUT * len(target.names))]
    for recipe in recipes:
        quantised = runtime.quantised(model, [*input_batches(train[:CALIBRATION_IMAGES], size)], recipe)
        yield Int8(recipe, quantised)
        if layer := last_layer(onnx.load_from_string(quantised).graph):
            _, features = split_outputs(runtime, quantised, fitted, [layer.features])
            head = target.fit_head(Regression(torch.from_numpy(features)), torch.from_numpy(fitted.labels))
            weight, bias = head.weight / head.std, head.outputs(torch.zeros_like(head.mean))
            yield Int8(recipe + REFITTED, with_last_layer(quantised, weight.numpy(), bias.numpy()))


def score_in_int8(
    trainable: Any,
    task: Any,
    metric: Metric,
    settings: Latency,
    read: Callable[[Split], Any],
    hooks: CheckpointHooks,
    is_users: bool,
) -> Int8:
    """Quantise a trained network, and have its `trainable` score the version that is best on the validation split."""
    runtime = runtime_of(Latency(runtime=settings.runtime, threads=torch.get_num_threads()))
    hooks.pause()  # Exporting and quantising give no sign of progress.
    network = deepcopy(trainable.model).cpu()
    served, image = task.served(network, trainable.settings)
    model = as_onnx(task.in_units(served), (image,), is_users=is_users)
    versions = [*int8_versions(runtime, model, runtime.recipes[:1], task.target, read("train"))]

    @cache
    def outputs(version: Int8, split: Split) -> tuple[Array, Array]:
        return split_outputs(runtime, version.model, images := read(split), pulse=hooks.pulse)[0], images.labels

    best = max(
        versions,
        key=lambda each: metric.fitness(task.target.validation_score(metric.name, *outputs(each, "validation"))),
    )
    trainable.predict = partial(outputs, best)
    return best


def split_outputs(
    runtime: Runtime, model: bytes, images: Images, inner: Sequence[str] = (), pulse: Callable[[], None] = lambda: None
) -> list[Array]:
    """Run an ONNX file on a stored split, and return its outputs and then each of the `inner` tensors."""
    session = runtime.open(model, inner)

    def run(batch: Array) -> list[Array]:
        pulse()
        return session(batch)

    return all_outputs(run, input_batches(images, session.input_shape[1:]))
