"""The task of predicting a target from an image."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from nasflow.data.images import Images, Split
from nasflow.data.shapes import Dimensions, Shape
from nasflow.errors import InputError
from nasflow.records.cards import ModelInterface
from nasflow.records.metric import Metric
from nasflow.records.migrations import with_target
from nasflow.records.outputs import DataSummary
from nasflow.records.trial import Result
from nasflow.targets import TARGETS
from nasflow.targets.base import Array, Costs, Target
from nasflow.tasks.base import Runner, Task
from nasflow.tasks.images.settings import ImageTraining

if TYPE_CHECKING:
    import torch
    from torch import Tensor, nn

    from nasflow.tasks.images.batches import DeviceImages
    from nasflow.training.trainable import Trainable

CLASSES_LISTED = 20  # the most classes that are listed by name when a search starts
# The default random shift is one pixel for every this many pixels of the shorter side: 2 for CIFAR and MNIST.
PIXELS_PER_SHIFT = 14


class ImageTask(Task):
    """The task of predicting a target from images of one shape.

    A network maps (batch, channel, height, width) to one output for each of the target's names.
    """

    name, example_name, default_space = "images", "image", "genetic"
    training_class = ImageTraining
    reads_images = True
    data_keys: ClassVar = {
        *("size", "channels", "intensity", "layout", "path_column", "group_column", "groups"),
        *("target", "label_column", "label_separator", "exact_labels"),
    }
    baseline, baseline_title = "resnet18", "ResNet-18"

    kind: Literal["images"] = "images"
    shape: Shape
    target: Annotated[SerializeAsAny[Target], BeforeValidator(TARGETS.parse)]
    mean: list[float]  # the mean of each channel of the training images, on the scale of 0 to 255
    std: list[float]
    flip: bool  # whether a mirrored image keeps its label
    intensity: tuple[float, float] | None = None  # the values of black and white in files of over 8 bits
    has_stable_splits: bool = False  # whether the source alone gives these splits, which it did not in format 3
    test_groups: list[int] = Field([])  # each test image's group, or -1 for none; empty if no image has one

    _migrate = model_validator(mode="before")(with_target)

    @property
    def labels(self) -> list[str]:
        return self.target.names

    @property
    def dimensions(self) -> Dimensions:
        return Dimensions(len(self.labels), self.shape)

    @property
    def description(self) -> str:
        return f"{self.shape} images {self.target.description}"

    @property
    def can_split_again(self) -> bool:
        return self.has_stable_splits

    @property
    def training_defaults(self) -> Mapping[str, Any]:
        return self.target.training_defaults

    @property
    def doubtful_keys(self) -> set[str]:
        return set() if self.target.survives_mirroring else {"flip", "flip_vertical"}

    def notes(self) -> list[str]:
        counts = self.target.counts
        classes = [f"{name} {count:,}" for name, count in zip(self.labels, counts, strict=False)]
        if len(classes) > CLASSES_LISTED:
            extremes = f"from {min(counts):,} to {max(counts):,}"
            classes[CLASSES_LISTED:] = [f"and {len(classes) - CLASSES_LISTED:,} more classes; {extremes}"]
        return [f"training images: {', '.join(classes)}"] if classes else []

    def imbalance_warnings(self) -> list[str]:
        return self.target.imbalance_warnings()

    def summary(self) -> DataSummary:
        return super().summary() | {"target": self.target.kind}

    def metric(self, name: str | None) -> Metric:
        if name and name not in self.target.metrics:
            cure = f"use {' or '.join(self.target.metrics)}, or set data.target"
            raise InputError(f"bad spec: the metric {name} does not apply to images {self.target.description}; {cure}")
        return self.target.metric(name)

    def with_costs(self, weights: Any, costs: Costs) -> Self:
        return self.model_copy(update={"target": self.target.with_costs(weights, costs)})

    def constant_score(self, metric: Metric, result: Result) -> float | None:
        return self.target.recorded_constant(metric.name, result)

    def target_of(self, result: Result) -> Target:
        """Return the target as it applies to one trial's model."""
        is_tilted = getattr(self.target, "costs", None) and not result.is_untilted
        return self.target.model_copy(update={"is_tilted": True}) if is_tilted else self.target

    def rescored(
        self, run: Runner, examples: Any, shape: Sequence[int], metric: Metric, result: Result
    ) -> tuple[float, float]:
        from nasflow.tasks.images.serving import all_outputs, input_batches

        (outputs,) = all_outputs(lambda batch: run({"image": batch}), input_batches(examples, shape[1:]))
        return self.scored(outputs, examples.labels, metric, result)

    def scored(self, outputs: Array, labels: Array, metric: Metric, result: Result) -> tuple[float, float]:
        """Return the validation score of these outputs, and how far it may be from the one that `result` recorded."""
        target = self.target_of(result)
        score = target.validation_score(metric.name, outputs, labels) if np.isfinite(outputs).all() else np.nan
        return score, target.tolerance(metric, labels)

    def origin(self) -> dict[str, Any]:
        return {"mean": self.mean, "std": self.std, "flip": self.flip}

    def preprocessing(self, size: Sequence[int] | None = None) -> dict[str, Any]:
        height, width = size or self.shape[1:]
        scale = {"intensity": [*self.intensity]} if self.intensity else {}
        return {"channels": self.shape.channels, "height": height, "width": width} | scale

    def after(self, data: Mapping[str, Any], target: Target | None) -> Self:
        changes: dict[str, Any] = {"target": self.target.after(target)} if target else {}
        if len(data.get("mean", [])) == len(data.get("std", [])) == self.shape.channels:
            changes |= {"mean": data["mean"], "std": data["std"]}
        return self.model_copy(update=changes)

    def resolved(self, training: ImageTraining) -> ImageTraining:
        defaults = {"flip": self.flip, "shift": min(self.shape[1:]) // PIXELS_PER_SHIFT * (training.upsample == 1)}
        return training.model_copy(update={k: value for k, value in defaults.items() if getattr(training, k) is None})

    def baseline_network(self, genotype: str) -> "nn.Module | None":
        if genotype != self.baseline:
            return None
        from nasflow.tasks.images.resnet import standard_network

        return standard_network(self.shape, len(self.labels))

    def on_device(self, examples: Any, device: "torch.device") -> "DeviceImages":
        from nasflow.tasks.images.batches import DeviceImages

        return DeviceImages(examples, self.mean, self.std, device)

    def before_training(self, train: "DeviceImages") -> None:
        train.decode_onto_gpu()

    def trainable(
        self, network: "nn.Module", splits: Callable[[Split], Any], training: ImageTraining, metric: Metric
    ) -> "Trainable":
        from nasflow.tasks.images.supervised import Supervised

        return Supervised(network, splits, self.resolved(training), metric.name, self.target, self.test_groups)

    @staticmethod
    def blank_inputs(network: Any, data: Dimensions) -> "tuple[Tensor, ...]":
        import torch

        assert data.image
        return (torch.zeros(1, *data.image),)

    def serving(
        self, network: "nn.Module", training: ImageTraining, examples: Images, device: "torch.device | str" = "cpu"
    ) -> "tuple[nn.Module, tuple[Tensor, ...]]":
        import torch

        from nasflow.tasks.images.serving import Preprocessed

        images = self.on_device(examples, torch.device(device))
        # A network with an `input_size`, as in the pretrained space, normalises its own input and needs no wrapper.
        if size := getattr(network, "input_size", None):
            return network, (images.unnormalised(size).prepared(images.pixels, training, False).contiguous(),)
        return Preprocessed(network, images, training), (images.pixels.permute(0, 3, 1, 2).contiguous() / 255,)

    def served(
        self, network: "nn.Module", training: Any, device: "torch.device | str" = "cpu"
    ) -> "tuple[nn.Module, Tensor]":
        """Wrap a network in the exported model's interface, and return it with a blank image of its input's shape."""
        channels, height, width = self.shape
        blank = Images(np.zeros((1, height, width, channels), np.uint8), np.zeros(1, np.int64))
        served, (image,) = self.serving(network, training, blank, device)
        return served, image

    def in_units(self, served: "nn.Module") -> "nn.Module":
        from nasflow.tasks.images.serving import InUnits

        return InUnits(served, *units) if (units := self.target.units) else served

    def interface(self, inputs: "tuple[Tensor, ...]") -> ModelInterface:
        steps = {"resize": "bilinear", "background": "white", "scale": 1 / 255, "orientation": "exif"}
        return {
            "task": self.name,
            "classes": self.labels,
            "inputs": {"image": ["batch", *inputs[0].shape[1:]]},
            "outputs": {"values" if self.target.units else "logits": ["batch", len(self.labels)]},
            "preprocessing": self.preprocessing(inputs[0].shape[2:]) | steps,  # type: ignore[typeddict-item]
        }
