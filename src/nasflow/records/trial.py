"""The two records that the controller and the workers exchange: a trial and its result."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from nasflow.records.curve import Curve, CurveField
from nasflow.records.metric import Interval

StageName = Literal["search", "shortlist", "grid", "final"]
Precision = Literal["float", "int8"]

# `Trial.strategy` has these values for the retraining of top networks, the baseline network and the stock networks.
RETRAIN = "retrain"
BASELINE = "baseline"
STOCK = "stock"
WITHDRAWN = "withdrawn"  # A trial gets this value when the extension of the search that it belongs to is withdrawn.

FEATURES_FOLDER = "features"  # Workers share what they have computed through this folder, until the search ends.
BASE64 = "^[A-Za-z0-9+/=]*$"
LOG_LINES, LOG_CHARACTERS = 40, 4000  # A result keeps at most this much of a log.


class Teacher(BaseModel):
    """The trained network that a final training is distilled from."""

    name: str  # This is the spec's `final.teacher` or, for a winner of the same search, its genotype.
    key: str  # This is the store key of its weights if it has a `training`, and otherwise of its ONNX file.
    training: dict[str, Any] | None = None
    outputs: list[int] | None = None  # This is its output for each of the search's classes, if the orders may differ.


class Promotion(BaseModel):
    """The earlier trial whose model a final trial tests and keeps, with no further training."""

    trial: int
    is_probe: bool
    weights: str | None  # If the store does not have these weights, the earlier trial's work is repeated.


class Trial(BaseModel):
    """One training that the controller has issued: the network, its settings and its seed."""

    id: int
    stage: StageName
    strategy: str
    child: int  # This is the trial's number within its strategy.
    genotype: str  # This is the architecture as the strategy wrote it.
    canonical: str  # This is the form that all equivalent genotypes share, and the form that is trained.
    repeat: int  # Trainings of one network with different `repeat` numbers get different seeds.
    seed: int
    training: dict[str, Any]  # This holds every one of the task's training settings.
    choices: dict[str, Any] = {}  # These are the genotype's values for the decisions that the user wrote.
    reuses: int | None = None  # If this is set, the trial is not run, and copies the result of the trial with this id.
    notes: dict[str, float] = {}
    cutoffs: dict[int, float | None] = {}  # This maps an epoch to the score that the training must reach to go on.
    to_beat: float | None = None  # The trial's weights are kept only if it beats this score.
    keeps_weights: bool = True
    start_weights: str | None = None  # If this is set, training starts from the weights at this store key.
    teacher: Teacher | None = None
    promotion: Promotion | None = None
    is_stock: bool = False  # This is set for the probes of whole backbones, and for the promotion of the best of them.
    cost: float | None = None  # This is the network's value of the cost that the spec's `objectives` name.
    latency_ms: float | None = None
    precision: Precision = "float"  # The network is timed in this precision, and after the search stage scored in it.
    timed_on: str | None = None  # This describes the machine that `latency_ms` was measured on.

    @property
    def is_search(self) -> bool:
        """Whether the trial's score counts in ranking the architectures."""
        return self.stage == "search"

    @property
    def is_child(self) -> bool:
        """Whether a strategy proposed the trial."""
        return self.is_search and self.strategy != RETRAIN and not self.is_stock

    @property
    def is_final(self) -> bool:
        """Whether the trial is scored on the test split: a final training, a promotion or the baseline."""
        return self.stage == "final"

    @property
    def is_baseline(self) -> bool:
        return self.is_final and self.strategy == BASELINE

    @property
    def is_withdrawn(self) -> bool:
        return self.strategy == WITHDRAWN

    @property
    def contends(self) -> bool:
        """Whether the trial's model may become a winner, which the baseline's and a withdrawn trial's may not."""
        return self.strategy not in (BASELINE, WITHDRAWN)

    @property
    def training_done(self) -> dict[str, Any]:
        """The settings that a final model was trained with. A promoted probe was trained for no epochs."""
        return self.training | ({"epochs": 0} if self.promotion and self.promotion.is_probe else {})


@dataclass(slots=True)
class ClassErrors:
    """How a model misclassified one class. Format 3 stored these in place of a confusion matrix."""

    count: int
    wrong: int
    mistaken_for: int | None  # This is the index of the wrong class that was predicted most often.


class ShownImage(BaseModel):
    """A test image with a model's answer for it, for the report."""

    row: int  # This is the image's place in the test split.
    label: str | int  # Store format 4 has the numbers of classes here.
    predicted: str | int
    probability: float | None = None  # This is the calibrated probability of the predicted class.
    thumbnail: str = Field(pattern=BASE64)  # This is a JPEG file.
    heatmap: str = Field("", pattern=BASE64)  # This is a translucent PNG file, to be stretched over the thumbnail.


class Quantisation(BaseModel):
    """How the int8 file that a trial was scored by was made."""

    recipe: str
    float_score: float  # This is the validation score before quantising.


class Result(BaseModel):
    """The outcome of a trial: its scores or its error, and what the training cost."""

    state: Literal["succeeded", "stopped", "failed"]
    score: float | None = Field(None, allow_inf_nan=False)
    test: float | None = Field(None, allow_inf_nan=False)
    test_interval: Interval | None = None
    metrics: dict[str, Annotated[float, Field(allow_inf_nan=False)]] = {}  # These are any other measurements.
    cost: float | None = None  # A command reports the cost that `objectives` name, which then becomes the trial's.
    started: float | None = None  # `started` and `ended` are the Unix times of the attempt that gave the result.
    ended: float | None = None
    error: str | None = None
    log: str | None = None  # A failed trial keeps the last lines of its log here.
    diverged: bool = False  # Divergence counts as the trial's fault, and not the machine's.
    is_over_limit: bool = False  # A command reported a cost that `limits` forbid, which is the trial's fault too.
    train_seconds: float = 0.0
    params: int | None = None
    device: str | None = None
    threads: int | None = None
    batch_size: int | None = None  # This is set if the trial's own batches did not fit in the GPU's memory.
    curve: CurveField = Curve()
    model: str | None = None  # This is the store key of the trained weights, or of a command's output.
    export: str | None = None  # This is the store key of a user's network as exported files, which need no user code.
    classes: list[ClassErrors] | None = None
    # This lists the cells of the test split's confusion matrix that are not 0, as a label, a prediction and a count.
    confusion: list[tuple[int, int, int]] | None = None
    constant: float | None = None  # This is the test score of the answer that ignores the input.
    findings: dict[str, Any] | None = None  # The target records here what its section of the report needs.
    mistakes: list[ShownImage] | None = None  # These are the test split's most confident mistakes, the worst first.
    right: list[ShownImage] | None = None  # These are a few test images that the model got right.
    quantisation: Quantisation | None = None
    is_untilted: bool = False  # Only format 4 leaves this unset. Its logits include any costs of mistakes.

    @property
    def budget_seconds(self) -> float:
        """The seconds that the result counts against `budget.hours`.

        A failed or reused result costs at least a second, so that a search with only such results still ends.
        """
        return max(self.train_seconds, 0 if self.curve and self.score is not None else 1)

    @property
    def score_of_weights(self) -> float | None:
        """The validation score of the stored weights, which are those of the last epoch and not of the best."""
        if self.quantisation:
            return self.quantisation.float_score
        return self.curve[-1].validation if self.curve else self.score

    @property
    def changed_training(self) -> dict[str, Any]:
        """The training settings in which the worker had to depart from the trial's."""
        return {"batch_size": self.batch_size} if self.batch_size else {}

    @property
    def may_be_machines_fault(self) -> bool:
        """Whether the trial failed, and not by diverging or by reporting a cost that is over its limit."""
        return self.state == "failed" and not self.diverged and not self.is_over_limit

    @model_validator(mode="after")
    def _check_score(self) -> Self:
        if (self.state == "failed") != (self.score is None):
            raise ValueError("a result lacks a score if, and only if, it failed")
        return self


def log_tail(lines: Iterable[str]) -> str | None:
    """Return the last non-blank lines of a log, cut to a size that fits in a result."""
    kept = "\n".join(line.rstrip() for line in lines if line.strip()).splitlines()[-LOG_LINES:]
    return "\n".join(line[:300] for line in kept)[-LOG_CHARACTERS:].encode(errors="replace").decode() or None


def cause_of(error: str) -> str:
    """Strip the numbers from an error message, so that errors that differ only in numbers count as one cause."""
    return re.sub(r"\b(nan|inf|\d[\d.,e+-]*)", "", error)
