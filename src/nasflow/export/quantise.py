"""Writing an export's model in 8-bit integers, and measuring what that gains and loses."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import onnx
from numpy.typing import NDArray

from nasflow.common.cpus import thread_count
from nasflow.data.images import Split
from nasflow.data.split_files import test_split_at
from nasflow.latency.stopwatch import onnx_session, time_model
from nasflow.records.cards import INT8_FILE, Quantised
from nasflow.search.rescoring import image_batches, onnx_runner, predictions
from nasflow.search.trained_model import TrainedModel
from nasflow.tasks.images.scores import Confusion
from nasflow.tasks.images.task import ImageTask

log = logging.getLogger(__name__)
CALIBRATION_IMAGES = 128
MIN_SPEED_UP = 1.05  # A smaller gain is within the error of a timing.
MAX_QUIET_LOSS = 0.01  # A larger fall in the validation score gets a warning.


class Candidate(NamedTuple):
    """The model under one recipe of quantisation."""

    recipe: str
    model: bytes
    validation: float
    speed_up: float


def write_int8(trained: TrainedModel, folder: Path) -> Quantised:
    """Quantise the folder's model.onnx in several ways, keep the best, and return its measurements.

    The best has the highest validation score among those that are faster than the float model, if any is.
    """
    source, threads = (folder / "model.onnx").read_bytes(), trained.manifest.spec.latency.threads
    task = cast(ImageTask, trained.manifest.task)
    metric, candidates = trained.manifest.metric.name, []

    def validation_score(model: bytes) -> float:
        return _confusion(trained, model, "validation").score(metric, task.costs)

    for recipe, model in _quantised(trained, folder):
        timing = time_model(model, source, threads)
        candidates.append(Candidate(recipe, model, validation_score(model), timing.reference_ms / timing.ms))
    best = max(candidates, key=lambda each: (each.speed_up >= MIN_SPEED_UP, each.validation, each.speed_up))
    (folder / INT8_FILE).write_bytes(best.model)
    timing = time_model(best.model, source, threads)
    if timing.reference_ms < MIN_SPEED_UP * timing.ms:
        log.warning("warning: %s is no faster than model.onnx on this machine; time both on your device", INT8_FILE)
    if (loss := validation_score(source) - best.validation) > MAX_QUIET_LOSS:
        log.warning("warning: %s scores %.1f points below model.onnx on the validation split", INT8_FILE, 100 * loss)
    height, width = trained.serving[1][0].shape[2:]
    test = test_split_at((height, width)) if trained.manifest.spec.space.test_sizes else "test"
    tested = _confusion(trained, best.model, test)
    return {
        "recipe": best.recipe,
        "validation": best.validation,
        "test": tested.score(metric, task.costs),
        "test_interval": [*tested.interval(metric, task.costs)],
        "latency_ms": timing.ms,
        "float_latency_ms": round(timing.reference_ms, 4),
        "timed_on": timing.machine,
    }


class _Calibration:
    """The first training images, in the form that onnxruntime's quantiser reads."""

    def __init__(self, trained: TrainedModel) -> None:
        self.batches = _batches(trained, "train", CALIBRATION_IMAGES)

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(({"image": images} for images, _ in self.batches), None)


def _quantised(trained: TrainedModel, folder: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the ONNX file of each recipe. All quantise weights by channel, and activations as bytes."""
    from onnxruntime import quantization

    nodes = onnx.load(folder / "model.onnx").graph.node
    first_convolution = next((at for at, node in enumerate(nodes) if node.op_type == "Conv"), 0)
    last_pooling = max((at for at, node in enumerate(nodes) if node.op_type == "ReduceMean"), default=len(nodes))
    # The normalisation of the image and the classifier cost little, and they lose the most precision.
    ends = [node.name for node in [*nodes[:first_convolution], *nodes[last_pooling:]]]
    recipes: dict[str, dict[str, Any]] = {
        "every layer": {},
        "every layer, averaged ranges": {"extra_options": {"CalibMovingAverage": True}},
        "matrix products": {"op_types_to_quantize": ["MatMul", "Conv"], "nodes_to_exclude": ends + _depthwise(nodes)},
    }
    for recipe, options in recipes.items():
        with redirect_stdout(StringIO()), _root_logger_silenced():
            quantization.quantize_static(
                folder / "model.onnx",
                folder / INT8_FILE,
                _Calibration(trained),
                activation_type=quantization.QuantType.QUInt8,
                per_channel=True,
                reduce_range=True,  # With all 8 bits of the weights, sums overflow on x86 processors without VNNI.
                **{"nodes_to_exclude": ends} | options,
            )
        yield recipe, (folder / INT8_FILE).read_bytes()


def _depthwise(nodes: Any) -> list[str]:
    return [node.name for node in nodes if any(each.name == "group" and each.i > 1 for each in node.attribute)]


@contextmanager
def _root_logger_silenced() -> Iterator[None]:
    """Hide the advice that the quantiser logs, and keep it from installing a handler on the root logger."""
    root, handler = logging.getLogger(), logging.NullHandler()
    root.addHandler(handler)
    try:
        yield
    finally:
        root.removeHandler(handler)


def _confusion(trained: TrainedModel, model: bytes, split: Split) -> Confusion:
    task = cast(ImageTask, trained.manifest.task)
    return task.confusion(*predictions(onnx_runner(onnx_session(model, thread_count())), _batches(trained, split)))


def _batches(
    trained: TrainedModel, split: Split, limit: int | None = None
) -> Iterator[tuple[NDArray[np.float32], NDArray[np.int64]]]:
    return image_batches(trained.store, trained.manifest, trained.trial, split, trained.serving[1][0].shape[1:], limit)
