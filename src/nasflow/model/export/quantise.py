"""Writing an export's model in 8-bit integers, and measuring what that gains and loses."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import numpy as np
import onnx
from numpy.typing import NDArray

from nasflow.common.devices import thread_count
from nasflow.data.images import Split
from nasflow.data.prepared.split_files import test_split_at
from nasflow.errors import NasflowError
from nasflow.records.cards import INT8_FILE, Quantised
from nasflow.runtimes.onnx_runtime import onnx_session, time_model
from nasflow.search.trained.model import TrainedModel
from nasflow.search.trained.rescoring import image_batches, onnx_runner, predictions
from nasflow.tasks.images.scores import Labels
from nasflow.tasks.images.task import ImageTask

log = logging.getLogger(__name__)
CALIBRATION_IMAGES = 128
MIN_SPEED_UP = 1.05  # A smaller gain is within the error of a timing.
COMPARED_IMAGES = 1000  # The two models are compared on the validation split, with training images up to this number.
MIN_KAPPA = 0.85

Batches = Iterator[tuple[NDArray[np.float32], Labels]]


class Agreement(NamedTuple):
    """How often a quantised model gives the float model's label, and how often it would do so by chance."""

    share: float
    by_chance: float

    @classmethod
    def of(cls, labels: Labels, others: Labels) -> Self:
        classes = max(labels.max(), others.max()) + 1
        first, second = (np.bincount(each, minlength=classes) / len(each) for each in (labels, others))
        return cls(float(np.mean(labels == others)), float(first @ second))

    @property
    def is_close(self) -> bool:
        """Whether Cohen's kappa is high enough. The plain share would pass a model that has lost a rare class."""
        return 1 - self.share <= (1 - MIN_KAPPA) * (1 - self.by_chance)


class Candidate(NamedTuple):
    """The model under one recipe of quantisation."""

    recipe: str
    model: bytes
    agreement: Agreement
    speed_up: float


def write_int8(trained: TrainedModel, folder: Path) -> Quantised:
    """Quantise the folder's model.onnx in several ways, keep the best, and return its measurements.

    The best agrees most with the float model among those that are close to it and, if any is, faster than it.
    Raise NasflowError if none is close.
    """
    source, threads = (folder / "model.onnx").read_bytes(), trained.manifest.spec.latency.threads
    task = cast(ImageTask, trained.manifest.task)
    metric, extra = trained.manifest.metric.name, COMPARED_IMAGES - task.counts["validation"]

    def outputs(model: bytes, *batches: Batches) -> tuple[NDArray[np.float32], Labels]:
        return predictions(onnx_runner(onnx_session(model, thread_count())), chain(*batches))

    def compared_labels(model: bytes) -> Labels:
        training = [_batches(trained, "train", extra)] if extra > 0 else []
        labels: Labels = outputs(model, _batches(trained, "validation"), *training)[0].argmax(1)
        return labels

    expected, candidates = compared_labels(source), []
    for recipe, model in _quantised(trained, folder):
        timing, agreement = time_model(model, source, threads), Agreement.of(compared_labels(model), expected)
        candidates.append(Candidate(recipe, model, agreement, timing.reference_ms / timing.ms))
    best = max(candidates, key=lambda each: (each.agreement.is_close, each.speed_up >= MIN_SPEED_UP, each.agreement))
    _require_close(best.agreement, len(expected))
    height, width = trained.serving[1][0].shape[2:]
    test = test_split_at((height, width)) if trained.manifest.spec.space.test_sizes else "test"
    logits, labels = outputs(best.model, _batches(trained, test))
    # The test images choose no recipe, but they may show a fault that the model's own training images hide.
    _require_close(Agreement.of(logits.argmax(1), outputs(source, _batches(trained, test))[0].argmax(1)), len(labels))
    (folder / INT8_FILE).write_bytes(best.model)
    timing, tested = time_model(best.model, source, threads), task.confusion(logits, labels, task.test_groups)
    if timing.reference_ms < MIN_SPEED_UP * timing.ms:
        log.warning("warning: %s is no faster than model.onnx on this machine; time both on your device", INT8_FILE)
    return {
        "recipe": best.recipe,
        "agreement": best.agreement.share,
        "validation": task.confusion(*outputs(best.model, _batches(trained, "validation"))).score(metric, task.costs),
        "test": tested.score(metric, task.costs),
        "test_interval": [*tested.interval(metric, task.costs)],
        "latency_ms": timing.ms,
        "float_latency_ms": round(timing.reference_ms, 4),
        "timed_on": timing.machine,
    }


def _require_close(agreement: Agreement, count: int) -> None:
    if not agreement.is_close:
        raise NasflowError(
            f"in 8 bits this network changes its label for {round(count * (1 - agreement.share)):,} of {count:,} "
            "images, so nothing was exported; export it without --int8"
        )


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


def _batches(trained: TrainedModel, split: Split, limit: int | None = None) -> Batches:
    return image_batches(trained.store, trained.manifest, trained.trial, split, trained.serving[1][0].shape[1:], limit)
