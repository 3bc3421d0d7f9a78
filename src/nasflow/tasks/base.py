"""The task interface, which holds everything that differs between kinds of data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import BaseModel

from nasflow.data.images import Split
from nasflow.data.prepared.split_files import Examples
from nasflow.data.shapes import Dimensions
from nasflow.records.cards import ModelInterface
from nasflow.records.metric import Metric, MetricName
from nasflow.records.outputs import DataSummary
from nasflow.records.trial import Result
from nasflow.training.settings import Training

if TYPE_CHECKING:
    import torch
    from torch import Tensor, nn

    from nasflow.training.trainable import Trainable


class Task(BaseModel, ABC):
    """A search's prepared data, and how networks are trained, scored and exported on that kind of data.

    The fields are stored in the manifest. Methods that need torch import it themselves, so `status` stays quick.
    """

    name: ClassVar[str]
    example_name: ClassVar[str]  # what messages call one example, such as "image" or "token"
    default_space: ClassVar[str]
    training_class: ClassVar[type[Training]]
    data_keys: ClassVar[set[str]]  # the keys of the spec's `data` that apply to this task alone
    metrics: ClassVar[list[MetricName]]  # the metrics that the task supports, of which the first is the default
    baseline: ClassVar[str]  # the genotype of the baseline network
    baseline_title: ClassVar[str]

    counts: dict[Split, int]
    test_held_out: bool = False  # True if the source had no test split, so one was cut from the training data
    fingerprint: str  # a hash of the source data, before it is split
    warnings: list[str] = []

    @classmethod
    def training(cls, values: Mapping[str, Any]) -> Training:
        """Build training settings from the values that apply to this task, with its defaults for the others."""
        return cls.training_class(**{key: values[key] for key in cls.training_class.model_fields.keys() & values})

    @property
    @abstractmethod
    def labels(self) -> list[str]:
        """The names of a network's outputs."""

    @property
    def dimensions(self) -> Dimensions:
        return Dimensions(len(self.labels))

    @property
    @abstractmethod
    def description(self) -> str:
        """A short description of the data, such as `8x8x1 images in 10 classes`."""

    def overview(self) -> str:
        """Describe the data and the size of each split."""
        counts = ", ".join(f"{count:,} {split}" for split, count in self.counts.items())
        return f"{self.description}, {counts}" + " (held out, as the source has no test split)" * self.test_held_out

    def notes(self) -> list[str]:
        """Return more lines about the data, to print when a search starts."""
        return []

    def imbalance_warnings(self) -> list[str]:
        """Return a warning if the classes differ so much in size that plain accuracy would mislead."""
        return []

    def summary(self) -> DataSummary:
        counts = self.counts
        return DataSummary(
            classes=self.labels, train=counts["train"], validation=counts["validation"], test=counts["test"]
        )

    def metric(self, name: MetricName | None) -> Metric:
        """Return the named metric, or the task's default metric if `name` is None."""
        return Metric(name or self.metrics[0])

    def constant_score(self, metric: Metric, result: Result) -> float | None:
        """Return the test score of the answer that ignores the input, as chosen on the training split, if it is known.

        `result` is that of any training that was tested.
        """
        return None

    def resolved(self, training: Any) -> Training:
        """Fill in the training settings whose defaults depend on the data."""
        settings: Training = training
        return settings

    def baseline_network(self, genotype: str) -> "nn.Module | None":
        """Build the baseline network if the genotype names it and no space can build it. Otherwise return None."""
        return None

    @abstractmethod
    def on_device(self, examples: Examples, device: "torch.device") -> Any:
        """Move a split to the device, in the form that `trainable` reads."""

    @abstractmethod
    def trainable(self, network: Any, splits: Callable[[Split], Any], training: Any, metric: Metric) -> "Trainable":
        """Combine a network with its batches, its loss and its score, for the training loop."""

    @staticmethod
    @abstractmethod
    def blank_inputs(network: Any, data: Dimensions) -> "tuple[Tensor, ...]":
        """Return a network's inputs for one example, so that its operations can be counted."""

    @abstractmethod
    def serving(self, network: Any, training: Any, examples: Any) -> "tuple[nn.Module, tuple[Tensor, ...]]":
        """Wrap a trained network in the exported model's interface, and turn the examples into inputs for it."""

    @abstractmethod
    def interface(self, inputs: "tuple[Tensor, ...]") -> ModelInterface:
        """Describe the exported model's inputs, outputs and preprocessing for model.json, given example inputs."""
