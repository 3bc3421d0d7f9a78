"""Writing an 8-bit copy of a float model for `export --int8`, and measuring what that gains and loses."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nasflow.errors import NasflowError
from nasflow.model.export.shipped import ModelFile
from nasflow.records.cards import INT8_FILE, Quantised
from nasflow.runtimes import runtime_of
from nasflow.runtimes.quantising import int8_versions
from nasflow.runtimes.timing import MIN_SPEED_UP, time_model
from nasflow.spec.budget import Latency
from nasflow.targets.base import Array

log = logging.getLogger(__name__)
MIN_KAPPA = 0.85


class Agreement(NamedTuple):
    """How often a quantised model gives the float model's answer, and how often it would do so by chance."""

    share: float
    by_chance: float

    @property
    def is_close(self) -> bool:
        """Whether Cohen's kappa is high enough. The plain share would pass a model that has lost a rare class."""
        return 1 - self.share <= (1 - MIN_KAPPA) * (1 - self.by_chance)


class Candidate(NamedTuple):
    """The model under one recipe of quantisation."""

    recipe: str
    file: ModelFile
    agreement: Agreement
    speed_up: float


def write_int8(floats: ModelFile, folder: Path, metric: str) -> Quantised:
    """Quantise the model in each of its runtime's ways, keep the best, and return its measurements.

    The best agrees most with the float model among those that are close to it and, if any is, faster than it.
    Raise NasflowError if none is close.
    """
    exported, target = floats.exported, floats.calibrated[0]
    timer = runtime_of(Latency(runtime=exported.runtime_name, threads=exported.manifest.spec.latency.threads))
    expected, candidates = _compared_outputs(floats), []
    for recipe, model in int8_versions(
        exported.runtime, floats.model, timer.recipes, exported.task.target, exported.train
    ):
        file, timing = ModelFile(exported, model), time_model(timer, model, floats.model)
        agreement = Agreement(*target.agreement(expected, _compared_outputs(file)))
        candidates.append(Candidate(recipe, file, agreement, timing.reference_ms / timing.ms))
    best = max(candidates, key=lambda each: (each.agreement.is_close, each.speed_up >= MIN_SPEED_UP, each.agreement))
    _require_close(best.agreement, len(expected))
    # The test images choose no recipe, but they may show a fault that the model's own training images hide.
    outputs, labels = best.file.on_test
    _require_close(Agreement(*target.agreement(floats.on_test[0], outputs)), len(labels))
    (folder / INT8_FILE).write_bytes(best.file.model)
    timing, own = time_model(timer, best.file.model, floats.model), best.file.calibrated[0]
    if timing.reference_ms < MIN_SPEED_UP * timing.ms:
        log.warning("warning: %s is no faster than model.onnx on this machine; time both on your device", INT8_FILE)
    return {
        "recipe": best.recipe,
        "agreement": best.agreement.share,
        "validation": own.score(metric, best.file.on_validation[0], exported.validation.labels),
        "test": own.score(metric, outputs, labels),
        "test_interval": [*own.interval(metric, outputs, labels, exported.task.test_groups)],
        "latency_ms": timing.ms,
        "float_latency_ms": round(timing.reference_ms, 4),
        "timed_on": timing.machine,
        "calibration": best.file.calibration(),
    }


def _compared_outputs(file: ModelFile) -> Array:
    return np.concatenate([file.on_validation[0], file.on_training[0]])


def _require_close(agreement: Agreement, count: int) -> None:
    if not agreement.is_close:
        raise NasflowError(
            f"in 8 bits this network's answers are only {agreement.share:.0%} the same on {count:,} images, so nothing "
            "was exported; export it without --int8, or search with latency.precision: int8"
        )
