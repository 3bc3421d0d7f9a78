"""The two records that the controller and the trainer exchange."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from nasflow.records.curve import Curve, CurveField

StageName = Literal["search", "shortlist", "grid", "final"]

# These values stand in `Trial.strategy` for trials that no strategy proposed.
RETRAIN = "retrain"
BASELINE = "baseline"

LOG_LINES, LOG_CHARACTERS = 40, 4000


class Trial(BaseModel):
    """One training that the controller has issued: the network, its settings and its seed."""

    id: int
    stage: StageName
    strategy: str
    child: int  # the trial's number within its strategy
    genotype: str  # as proposed
    canonical: str  # as trained
    repeat: int
    seed: int
    training: dict[str, Any]  # every key of the task's training class
    reuses: int | None = None  # the earlier trial whose result stands for this one
    notes: dict[str, float] = {}
    cutoffs: dict[int, float | None] = {}  # by epoch, the score below which the training is stopped
    to_beat: float | None = None  # the score that the trial must beat for its weights to be kept
    keeps_weights: bool = True
    start_weights: str | None = None  # the key of stored weights to start from

    @property
    def is_search(self) -> bool:
        """Whether the trial's score counts in ranking the architectures."""
        return self.stage == "search"

    @property
    def is_child(self) -> bool:
        """Whether a strategy proposed the trial."""
        return self.is_search and self.strategy != RETRAIN

    @property
    def is_final(self) -> bool:
        """Whether the trial is a final training.

        A final training is scored in every epoch and on the test split, gets all the cores, and is never reused.
        """
        return self.stage == "final"

    @property
    def is_baseline(self) -> bool:
        return self.is_final and self.strategy == BASELINE


@dataclass(slots=True)
class ClassErrors:
    """The number of examples of one class, and how a model misclassified them."""

    count: int
    wrong: int
    mistaken_for: int | None  # the class that was most often predicted instead


class Result(BaseModel):
    """The outcome of a trial: its scores or its error, and what the training cost."""

    state: Literal["succeeded", "stopped", "failed"]
    score: float | None = Field(None, allow_inf_nan=False)
    test: float | None = Field(None, allow_inf_nan=False)
    metrics: dict[str, Annotated[float, Field(allow_inf_nan=False)]] = {}  # other measurements, by name
    started: float | None = None  # the Unix times of the attempt that gave the result
    ended: float | None = None
    error: str | None = None
    log: str | None = None  # the last lines of a failed trial's log
    diverged: bool = False  # the only failure that is surely caused by the trial and not by the machine
    train_seconds: float = 0.0
    params: int | None = None
    device: str | None = None
    threads: int | None = None
    curve: CurveField = Curve()
    model: str | None = None  # the key of the weights
    classes: list[ClassErrors] | None = None  # on the test split

    @property
    def budget_seconds(self) -> float:
        """The seconds that the result counts against `budget.hours`.

        A failure or a reuse costs at least a second, or else a search that yields nothing else would never end.
        """
        return max(self.train_seconds, 0 if self.curve and self.score is not None else 1)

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
