"""Choosing the file that an export of images runs, and fitting to that file all that its answers need."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, cast

import numpy as np
import onnx
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from nasflow.common.devices import thread_count
from nasflow.data.images import Images, Split
from nasflow.data.prepared.split_files import read_split, test_split_at
from nasflow.errors import InputError
from nasflow.model.unknown import textures, unknown_record
from nasflow.records.cards import INT8_FILE, ONNX_FILE, ModelCard
from nasflow.records.trial import Result, Trial
from nasflow.runtimes import runtime_of
from nasflow.runtimes.layers import last_layer
from nasflow.search.manifest import Manifest
from nasflow.search.selection.certainty import warnings_of
from nasflow.search.trained.read_card import target_keys
from nasflow.search.trained.rescoring import require_recorded, scored_examples
from nasflow.spec.budget import Latency
from nasflow.store.base import Store
from nasflow.targets.base import Array, Costs, Target
from nasflow.targets.costs import ConfusionCosts
from nasflow.tasks.images.serving import all_outputs, input_batches
from nasflow.tasks.images.task import ImageTask
from nasflow.training.weights import read_int8

KNOWN_IMAGES, KNOWN_PER_OUTPUT = 1000, 5  # This many training images show what the model knows.
OPERATING_KEYS = ("positive", "positives", "misses", "false_alarms", "cost")

Recalls = dict[str, Annotated[float, Field(gt=0, lt=1)]]


class OperatingPoint(NamedTuple):
    """What `--recall` and `--cost` ask of a model's decisions."""

    recall: Mapping[str, float]
    costs: Costs

    @classmethod
    def checked(cls, recall: Any, costs: Any) -> Self:
        """Convert what a user gave, or raise an InputError."""
        parts: list[Any] = []
        for given, kind, advice in [
            (recall, Recalls, "--recall takes a class and a share between 0 and 1, as in cracked=0.95"),
            (costs, ConfusionCosts, "--cost takes two classes and a cost from 1 to 100, as in cracked:ok=10"),
        ]:
            try:
                parts.append(
                    TypeAdapter(kind, config=ConfigDict(coerce_numbers_to_str=True)).validate_python(given or {})
                )
            except ValidationError:
                raise InputError(advice) from None
        return cls(*parts)


class Exported:
    """A trial whose model reads images, with its search's splits and runtime."""

    def __init__(self, store: Store, manifest: Manifest, trial: Trial, result: Result, point: OperatingPoint) -> None:
        self.store, self.manifest, self.trial, self.result, self.point = store, manifest, trial, result, point
        self.task, self.runtime_name = cast(ImageTask, manifest.task), manifest.spec.latency.runtime
        self.runtime = runtime_of(Latency(runtime=self.runtime_name, threads=thread_count()))

    @cached_property
    def train(self) -> Images:
        return self.split("train")

    @cached_property
    def validation(self) -> Images:
        return cast(Images, scored_examples(self.store, self.manifest, self.trial))

    def split(self, name: Split) -> Images:
        return cast(Images, read_split(self.store, name))


class ModelFile:
    """One ONNX file of a trial's model, as the search's runtime runs it."""

    def __init__(self, exported: Exported, model: bytes) -> None:
        self.exported, self.model, layer = exported, model, last_layer(onnx.load_from_string(model).graph)
        self.tensor = layer.pooled if layer else ""  # Without a last linear layer, the outputs serve as features.
        self.session = exported.runtime.open(model, [self.tensor] if layer else [])

    def run(self, images: Images) -> tuple[Array, Array, Array]:
        """Return the images' outputs, their features and their textures."""

        def run(batch: Array) -> Sequence[Array]:
            outputs = self.session(batch)
            return outputs[0], outputs[-1], textures(batch)

        outputs, features, seen = all_outputs(run, input_batches(images, self.session.input_shape[1:]))
        return outputs, features, seen

    @cached_property
    def on_validation(self) -> tuple[Array, Array, Array]:
        return self.run(self.exported.validation)

    @cached_property
    def on_training(self) -> tuple[Array, Array, Array]:
        return self.run(self.exported.train[: max(KNOWN_IMAGES, KNOWN_PER_OUTPUT * len(self.exported.task.labels))])

    @cached_property
    def on_test(self) -> tuple[Array, Array]:
        """The outputs and the labels of the test split."""
        _, height, width = self.session.input_shape
        images = self.exported.split(
            test_split_at((height, width)) if self.exported.manifest.spec.space.test_sizes else "test"
        )
        return self.run(images)[0], images.labels

    @cached_property
    def calibrated(self) -> tuple[Target, list[str]]:
        """The target with this file's calibration and operating point, and any warnings about that point."""
        exported, outputs, labels = self.exported, self.on_validation[0], self.exported.validation.labels
        target = exported.task.target_of(exported.result).calibrated(outputs, labels)
        return target.operating_at(outputs, labels, *exported.point) if any(exported.point) else (target, [])

    def calibration(self) -> dict[str, Any]:
        """Return the keys of model.json that turn this file's outputs into answers."""
        (_, trained, seen), (_, held_out, also_seen) = self.on_training, self.on_validation
        unknown = unknown_record(self.tensor, trained, held_out, np.concatenate([seen, also_seen]))
        return target_keys(self.calibrated[0]) | {"unknown": unknown}

    def scores(self, metric: str) -> Result:
        """Return the trial's result with this file's scores. A trial that was not tested stays so."""
        exported, target = self.exported, self.calibrated[0]
        result = exported.result.model_copy()
        result.score = target.score(metric, self.on_validation[0], exported.validation.labels)
        if result.test is not None:
            target.record(result, metric, *self.on_test, exported.task.test_groups)
        return result


def ship(exported: Exported, folder: Path, card: ModelCard) -> ModelFile:
    """Write the file that the trial was scored by, in its runtime's format, and complete the card for that file.

    Raise DamagedError unless the file gives the trial's recorded score.
    """
    manifest, result, runtime = exported.manifest, exported.result, exported.runtime
    files = [INT8_FILE if result.quantisation else ONNX_FILE]
    if result.quantisation:
        (folder / INT8_FILE).write_bytes(read_int8(exported.store, result.model or ""))
    shipped = ModelFile(exported, (folder / files[0]).read_bytes())
    found = exported.task.scored(shipped.on_validation[0], exported.validation.labels, manifest.metric, result)
    recorded = card["scores"]["validation"] = result.score if result.quantisation else result.score_of_weights
    require_recorded(manifest, exported.trial, recorded, *found)
    for name, content in zip(runtime.file_names, runtime.converted(shipped.model), strict=True):
        (folder / name).write_bytes(content)
    card["runtime"] = {"name": exported.runtime_name, "precision": "float", "files": [*runtime.file_names] or files}
    if result.quantisation:
        card["runtime"].update({"precision": "int8", "recipe": result.quantisation.recipe})
    card.update(shipped.calibration())  # type: ignore[typeddict-item]
    if any(exported.point):
        result = _moved(shipped, card)
    if point := {key: result.findings[key] for key in OPERATING_KEYS if result.findings and key in result.findings}:
        card["scores"]["operating_point"] = point
    is_plain = (
        card["target"]["kind"] == "class" and not card["target"]["decision"] and card["runtime"]["files"] == [ONNX_FILE]
    )
    card["format"] = card["format"] if is_plain else 3
    return shipped


def _moved(shipped: ModelFile, card: ModelCard) -> Result:
    """Give the card the scores at the operating point that the user chose, and return them as a result."""
    exported, scores = shipped.exported, card["scores"]
    target, warnings = shipped.calibrated
    metric = target.metric(None if scores["metric"] == target.metrics[0] else scores["metric"])
    result = shipped.scores(metric.name)
    scores.update({"metric": metric.name, "validation": result.score, "test": result.test, "constant": result.constant})
    scores["test_interval"] = [*result.test_interval] if result.test_interval else None
    source = card["provenance"]  # `--from` carries these costs over, and says that it cannot carry a recall.
    if costs := getattr(target, "costs", None):
        source["confusion_costs"] = costs.by_name(target.names)
    if exported.point.recall:
        source["recall"] = {**exported.point.recall}
    # A chosen recall may well cost more accuracy than the constant answer loses.
    judged = exported.result if exported.point.recall else result
    card["warnings"] = [*warnings, *warnings_of(exported.manifest, judged, None if exported.point.recall else metric)]
    return result
