"""The task of classifying images."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from nasflow.data.images import Images, Split
from nasflow.data.shapes import Dimensions, Shape
from nasflow.records.cards import ModelInterface
from nasflow.records.metric import Metric, MetricName
from nasflow.records.trial import Result
from nasflow.tasks.base import Task
from nasflow.tasks.images.mistake_costs import MistakeCosts
from nasflow.tasks.images.scores import Confusion, Labels
from nasflow.tasks.images.settings import ImageTraining

if TYPE_CHECKING:
    import torch
    from torch import Tensor, nn

    from nasflow.tasks.images.batches import DeviceImages
    from nasflow.training.trainable import Trainable

CLASSES_LISTED = 20  # the most classes that are listed by name when a search starts
# The default random shift is one pixel for every this many pixels of the shorter side: 2 for CIFAR and MNIST.
PIXELS_PER_SHIFT = 14
IMBALANCE_RATIO = 3  # accuracy gets a warning if the largest class is at least this many times the smallest


class ImageTask(Task):
    """The task of classifying images of one shape.

    A network maps (batch, channel, height, width) to one logit for each class.
    """

    name, example_name, default_space = "images", "image", "genetic"
    training_class = ImageTraining
    data_keys: ClassVar = {
        *("size", "channels", "intensity"),
        *("layout", "path_column", "label_column", "group_column", "groups", "exact_labels"),
    }
    metrics: ClassVar = ["accuracy", "balanced_accuracy", "macro_f1", "weighted_accuracy"]
    baseline, baseline_title = "resnet18", "ResNet-18"

    kind: Literal["images"] = "images"
    shape: Shape
    classes: list[str]
    mean: list[float]  # the mean of each channel of the training images, on the scale of 0 to 255
    std: list[float]
    flip: bool  # whether a mirrored image keeps its label
    class_counts: list[int] = Field([])  # the number of training images in each class
    intensity: tuple[float, float] | None = None  # the values of black and white in files of over 8 bits
    has_stable_splits: bool = False  # False for a search that was stored before photos kept their splits
    costs: MistakeCosts | None = None
    test_groups: list[int] = Field([])  # each test image's group, or -1 for none; empty if no image has one

    @property
    def labels(self) -> list[str]:
        return self.classes

    @property
    def dimensions(self) -> Dimensions:
        return Dimensions(len(self.classes), self.shape)

    @property
    def description(self) -> str:
        return f"{self.shape} images in {len(self.classes):,} classes"

    def notes(self) -> list[str]:
        classes = [f"{name} {count:,}" for name, count in zip(self.classes, self.class_counts, strict=False)]
        if len(classes) > CLASSES_LISTED:
            extremes = f"from {min(self.class_counts):,} to {max(self.class_counts):,}"
            classes[CLASSES_LISTED:] = [f"and {len(classes) - CLASSES_LISTED:,} more classes; {extremes}"]
        return [f"training images: {', '.join(classes)}"] if classes else []

    def imbalance_warnings(self) -> list[str]:
        ratio = max(self.class_counts) / min(filter(None, self.class_counts))
        cure = "consider class_weights: balanced, or metric: balanced_accuracy"
        return [f"the largest class is {ratio:.0f} times the smallest; {cure}"] * (ratio >= IMBALANCE_RATIO)

    def metric(self, name: MetricName | None) -> Metric:
        if self.costs and name in (None, "weighted_accuracy"):
            return Metric("weighted_accuracy", worst=1 - self.costs.highest)
        return super().metric(name)

    def confusion(self, logits: Any, labels: Labels, groups: Sequence[int] = ()) -> Confusion:
        return Confusion.of(labels, logits.argmax(1), len(self.classes), groups)

    def constant_score(self, metric: Metric, result: Result) -> float | None:
        tested = np.array([each.count for each in result.classes or []])
        if result.confusion:
            cells = Confusion.from_cells(result.confusion, len(self.classes))
            tested = np.bincount(cells.labels, cells.counts, len(self.classes))
        if not (tested.any() and self.class_counts):
            return None

        def score(answer: int, counts: Labels) -> float:
            always = Confusion(np.arange(len(counts)), np.full(len(counts), answer), counts, len(counts))
            return always.score(metric.name, self.costs)

        trained = np.array(self.class_counts)
        # A tie goes to the largest class. Rounding keeps the order of a sum from breaking it.
        answer = max(range(len(trained)), key=lambda each: (round(score(each, trained), 9), trained[each]))
        return score(answer, tested)

    def resolved(self, training: ImageTraining) -> ImageTraining:
        defaults = {"flip": self.flip, "shift": min(self.shape[1:]) // PIXELS_PER_SHIFT * (training.upsample == 1)}
        return training.model_copy(update={k: value for k, value in defaults.items() if getattr(training, k) is None})

    def baseline_network(self, genotype: str) -> "nn.Module | None":
        if genotype != self.baseline:
            return None
        from nasflow.tasks.images.resnet import standard_network

        return standard_network(self.shape, len(self.classes))

    def on_device(self, examples: Any, device: "torch.device") -> "DeviceImages":
        from nasflow.tasks.images.batches import DeviceImages

        return DeviceImages(examples, self.mean, self.std, device)

    def trainable(
        self, network: "nn.Module", splits: Callable[[Split], Any], training: ImageTraining, metric: Metric
    ) -> "Trainable":
        from nasflow.tasks.images.classification import Classification

        settings, classes = self.resolved(training), len(self.classes)
        return Classification(network, splits, settings, metric.name, classes, self.costs, self.test_groups)

    @staticmethod
    def blank_inputs(network: Any, data: Dimensions) -> "tuple[Tensor, ...]":
        import torch

        assert data.image
        return (torch.zeros(1, *data.image),)

    def serving(
        self, network: "nn.Module", training: ImageTraining, examples: Images, device: "torch.device | str" = "cpu"
    ) -> "tuple[nn.Module, tuple[Tensor, ...]]":
        import torch

        from nasflow.tasks.images.classification import ServedClassifier

        images = self.on_device(examples, torch.device(device))
        # A network with an `input_size`, as in the pretrained space, normalises its own input and needs no wrapper.
        if size := getattr(network, "input_size", None):
            return network, (images.unnormalised(size).prepared(images.pixels, training, False).contiguous(),)
        return ServedClassifier(network, images, training), (images.pixels.permute(0, 3, 1, 2).contiguous() / 255,)

    def served(
        self, network: "nn.Module", training: Any, device: "torch.device | str" = "cpu"
    ) -> "tuple[nn.Module, Tensor]":
        """Wrap a network in the exported model's interface, and return it with a blank image of its input's shape."""
        channels, height, width = self.shape
        blank = Images(np.zeros((1, height, width, channels), np.uint8), np.zeros(1, np.int64))
        served, (image,) = self.serving(network, training, blank, device)
        return served, image

    def interface(self, inputs: "tuple[Tensor, ...]") -> ModelInterface:
        _, channels, height, width = inputs[0].shape
        return {
            "task": self.name,
            "classes": self.classes,
            "inputs": {"image": ["batch", channels, height, width]},
            "outputs": {"logits": ["batch", len(self.classes)]},
            "preprocessing": {
                "channels": channels,
                "height": height,
                "width": width,
                "resize": "bilinear",
                "background": "white",
                "scale": 1 / 255,
                "orientation": "exif",
                **({"intensity": list(self.intensity)} if self.intensity else {}),
            },
        }
