"""The target interface, which holds everything that depends on what is predicted.

`outputs` are an exported model's outputs, with a row for each image. `labels` are the true values, as `read` gave them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from nasflow.common.labels import matched_classes, some
from nasflow.errors import InputError
from nasflow.records.metric import Interval, Metric
from nasflow.records.trial import Result
from nasflow.targets.reading import Reading, Written

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from nasflow.targets.ridge import Head, Regression

Array = NDArray[Any]
Loss = Callable[["Tensor", "Tensor"], "Tensor"]
Costs = Mapping[str, Mapping[str, float]]  # This maps a true class and a predicted class to the cost of that mistake.

DRAWS = 400  # An interval comes from this many reweightings of the images.
IMAGINED_GUESSES = 2  # An interval allows for this many random answers, so that a perfect score is not certain.


class Verdict(NamedTuple):
    """How a model's answer for one image compares with its label."""

    label: str
    predicted: str
    is_wrong: bool
    doubt: float  # This grows as the answer contradicts the label more firmly. It is 1 for a flat contradiction.
    probability: float | None = None  # This is the probability of the answer, if it has one.
    output: int = 0  # This output explains the answer best, so a heatmap shows it.


class Table(NamedTuple):
    """A table of text for the report. Its first `named` columns hold names, and the others numbers."""

    id: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    named: int = 1


class Chart(NamedTuple):
    """A chart for the report. `line`, `dots` and `marks` each hold pairs of x and y."""

    title: str
    caption: str
    axes: tuple[str, str]
    line: Sequence[Sequence[float]] = ()
    dots: Sequence[Sequence[float]] = ()
    marks: Sequence[Sequence[float]] = ()
    has_shares: bool = False


class Section(NamedTuple):
    """What the report says about a tested model, in its target's own terms."""

    sentences: Sequence[str] = ()
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    confusion: Sequence[tuple[int, int, int]] = ()  # These are the cells of a confusion matrix that are not 0.


class Target(BaseModel, ABC):
    """What a network predicts for an image, and how that is learned, scored and shown.

    The fields are stored in the manifest and in model.json. Methods that need torch import it themselves.
    """

    metrics: ClassVar[list[str]]  # The first is the default.
    training_defaults: ClassVar[dict[str, Any]] = {}  # No recipe changes these, which keep the labels true.
    survives_mirroring: ClassVar[bool] = True  # If this is not set, mirroring must earn its place on validation.
    has_rare_strata: ClassVar[bool] = False  # If this is set, even a stratum of three images is in every split.

    kind: str
    names: list[str]

    # Reading labels

    @classmethod
    @abstractmethod
    def read(cls, written: Written) -> Reading:
        """Turn the written labels into values, or raise a LabelError."""

    @classmethod
    @abstractmethod
    def of(cls, names: list[str], labels: Array) -> Self:
        """Return the target with what it must know of the training labels, or raise an InputError if they are alike."""

    @property
    @abstractmethod
    def description(self) -> str:
        """Words that follow "images", such as `in 10 classes`."""

    @property
    def counts(self) -> list[int]:
        """The number of training images for each name, if that can be counted."""
        return []

    def warnings(self, labels: Mapping[str, Array]) -> list[str]:
        """Say what the splits, given by name, lack."""
        return []

    def imbalance_warnings(self) -> list[str]:
        """Warn if the default metric would mislead, since some labels are much rarer than others."""
        return []

    def with_costs(self, weights: Any, costs: Costs) -> Self:
        """Return the target with the spec's `class_weights` and `confusion_costs`."""
        raise InputError(
            f"class_weights and confusion_costs need one class for each image, not data.target: {self.kind}"
        )

    def after(self, earlier: Self) -> Self:
        """Return the target for a network that starts from an earlier model's weights."""
        return self

    def adopted(self, names: Sequence[str], labels: Array, outputs: Array) -> tuple[Self, Array, Array, list[str]]:
        """Match other data's labels to the outputs by name. Return the target, labels, outputs and warnings."""
        columns = matched_classes(self.names, names) if len(names) > 1 or len(self.names) > 1 else [0]
        if None in columns:
            raise InputError(f"the data's labels are {some(names)}, but the model's are {some(self.names)}")
        is_renamed = matched_classes(self.names, names) == [None]
        return (
            self,
            labels[:, np.array(columns)],
            outputs,
            [f"the data's {names[0]} is taken for {self.names[0]}"] * is_renamed,
        )

    # Training

    @property
    def units(self) -> tuple[list[float], list[float]] | None:
        """The factors and the offsets that turn a network's outputs into the exported ones, if the two differ."""
        return None

    def in_units(self, outputs: Array) -> Array:
        scales, offsets = np.array(self.units or (1, 0), np.float32)
        return np.asarray(outputs * scales + offsets)

    def out_of_units(self, outputs: Array) -> Array:
        scales, offsets = np.array(self.units or (1, 0), np.float32)
        return np.asarray((outputs - offsets) / scales)

    @abstractmethod
    def loss(self, smoothing: float, device: "torch.device") -> Loss:
        """Return the function that gives the mean loss of a network's outputs, given the labels."""

    def imitation(self, outputs: "Tensor", teachers: "Tensor") -> "Tensor":
        """Return the loss of a network's outputs, given a teacher network's."""
        return (outputs - teachers).abs().mean()

    def fit_head(self, regression: "Regression", labels: "Tensor") -> "Head":
        """Fit a network's last layer in closed form, so that a training can start from it."""
        return regression.fitted(labels)

    # Deciding and scoring

    def calibrated(self, outputs: Array, labels: Array) -> Self:
        """Return the target with whatever its answers take from the validation split, such as thresholds."""
        return self

    def operating_at(
        self, outputs: Array, labels: Array, recall: Mapping[str, float], costs: Costs
    ) -> tuple[Self, list[str]]:
        """Move a calibrated target's operating point, given the validation split. Return it with any warnings."""
        raise InputError(f"--recall and --cost do not apply to data.target: {self.kind}")

    @staticmethod
    @abstractmethod
    def answerer() -> Callable[[Array, Mapping[str, Any]], list[dict[str, Any]]]:
        """Return the function that turns outputs and this target's fields into the rows of `predict`.

        predict.py gets a copy of that function, so it must be at the top of its module and need only NumPy.
        """

    def metric(self, name: str | None) -> Metric:
        return Metric(name or self.metrics[0])

    @abstractmethod
    def score(self, metric: str, outputs: Array, labels: Array, weights: Array | None = None) -> float:
        """Return the score of the answers. `weights` says how much each image counts."""

    def validation_score(self, metric: str, outputs: Array, labels: Array) -> float:
        """Return the score of the answers that these very images would calibrate."""
        return self.calibrated(outputs, labels).score(metric, outputs, labels)

    def interval(self, metric: str, outputs: Array, labels: Array, groups: Sequence[int] = ()) -> Interval:
        """Return the score's 95% interval, from a Bayesian bootstrap that reweights each group as a whole."""
        rng, count, score = np.random.RandomState(0), len(labels), self.score(metric, outputs, labels)
        numbers = np.array(groups or [-1] * count)
        _, units = np.unique(np.where(numbers < 0, count + np.arange(count), numbers), return_inverse=True)
        doubled = np.concatenate([outputs, outputs[rng.permutation(count)]]), np.concatenate([labels, labels])

        def drawn() -> Array:
            guessed = rng.gamma(IMAGINED_GUESSES / count, size=count) * count / (units.max() + 1)
            return np.concatenate([rng.gamma(1, size=units.max() + 1)[units], guessed])

        low, high = np.quantile([self.score(metric, *doubled, drawn()) for _ in range(DRAWS)], [0.025, 0.975]).tolist()
        return min(low, score), max(high, score)

    @abstractmethod
    def constant(self, metric: str, labels: Array) -> float:
        """Return the score of the answer that ignores the image, as chosen on the training split."""

    def recorded_constant(self, metric: str, result: Result) -> float | None:
        return result.constant

    def tolerance(self, metric: Metric, labels: Array) -> float:
        """Return how far a score on these labels may move when another device rounds differently."""
        return 0.02 * abs(self.constant(metric.name, labels))

    def agreement(self, outputs: Array, others: Array) -> tuple[float, float]:
        """Return how nearly two models' answers are the same, as a share, and how nearly they would be by chance."""
        return max(0.0, 1 - float(np.mean(np.abs(outputs - others).mean(0) / (outputs.std(0) + 1e-12)))), 0.0

    # Showing

    @abstractmethod
    def verdicts(self, outputs: Array, labels: Array) -> list[Verdict]:
        """Compare each image's answer with its label."""

    def uncertainty(self, outputs: Array) -> Array:
        """Return how unsure each answer is, from 0 to 1."""
        return np.ones(len(outputs))

    def findings(self, outputs: Array, labels: Array, groups: Sequence[int] = ()) -> dict[str, Any]:
        """Return the keys that this target adds to the output of `evaluate`."""
        return {}

    def record(self, result: Result, metric: str, outputs: Array, labels: Array, groups: Sequence[int] = ()) -> None:
        """Write the test split's scores into a result, with all that `section` needs."""
        result.test, result.constant = self.score(metric, outputs, labels), self.constant(metric, labels)
        result.test_interval = self.interval(metric, outputs, labels, groups)
        result.findings = self.findings(outputs, labels, groups)

    def section(self, result: Result) -> Section:
        return Section()


def wrong_rows(verdicts: Sequence[Verdict]) -> list[int]:
    """List the images that have wrong answers, the most confident first."""
    rows = [row for row, each in enumerate(verdicts) if each.is_wrong]
    return sorted(rows, key=lambda row: -(verdicts[row].probability or verdicts[row].doubt))


def shown_share(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
