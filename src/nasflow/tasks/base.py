"""The task interface, which holds everything that differs between kinds of data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import BaseModel, Field

from nasflow.data.images import Split
from nasflow.data.prepared.split_files import Examples
from nasflow.data.shapes import Dimensions
from nasflow.records.cards import ModelInterface
from nasflow.records.metric import Metric
from nasflow.records.outputs import DataSummary
from nasflow.records.trial import Result
from nasflow.targets.base import Costs, Target
from nasflow.tasks.text.stream_loss import Runner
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
    reads_images: ClassVar[bool] = False  # Only such a task has latencies, teachers and costs of mistakes.
    baseline: ClassVar[str]  # the genotype of the baseline network
    baseline_title: ClassVar[str]

    target: Target | None = Field(None, exclude=True)  # It is None for text, whose labels are its next tokens.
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

    @property
    def can_split_again(self) -> bool:
        """Whether the source would give the same splits again, if the store lost one."""
        return True

    @property
    def training_defaults(self) -> Mapping[str, Any]:
        """The training settings that keep this data's labels true. They override a space's defaults and recipes."""
        return {}

    @property
    def doubtful_keys(self) -> set[str]:
        """The training keys that may falsify this data's labels, so that only a better score can turn them on."""
        return set()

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

    def metric(self, name: str | None) -> Metric:
        """Return the named metric, or the default one if `name` is None. Raise an InputError if it does not apply."""
        return Metric(name or "accuracy")

    def with_costs(self, weights: Any, costs: Costs) -> Self:
        """Return the task with the spec's `class_weights` and `confusion_costs`."""
        raise NotImplementedError

    def rescored(
        self, run: Runner, examples: Any, shape: Sequence[int], metric: Metric, result: Result
    ) -> tuple[float, float]:
        """Score an exported model on validation examples. Return the score, and how far it may be off the record.

        `shape` is that of the model's last input without the batch: an image, or a language model's state.
        """
        raise NotImplementedError

    def origin(self) -> dict[str, Any]:
        """Return what a model's provenance records of this data, beyond its source and its size."""
        return {}

    def preprocessing(self, size: Sequence[int] | None = None) -> dict[str, Any]:
        """Return the keys of model.json's `preprocessing` that depend on the data, for a network of this input size."""
        return {}

    def after(self, data: Mapping[str, Any], target: Target | None) -> Self:
        """Return the task as an earlier model's weights need it, given that model's `origin` and target."""
        return self

    def in_units(self, served: "nn.Module") -> "nn.Module":
        """Give a served network's outputs the labels' own units, if those differ."""
        return served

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

    def before_training(self, train: Any) -> None:
        """Make the training split, as `on_device` gave it, ready to be read many times."""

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
