"""The two records that the controller and the trainer exchange."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from nasflow.records.curve import Curve, CurveField

StageName = Literal["search", "grid", "final"]

# In place of a strategy's name.
RETRAIN = "retrain"
BASELINE = "baseline"

LOG_LINES, LOG_CHARACTERS = 40, 4000


class Trial(BaseModel):
    id: int
    stage: StageName
    strategy: str
    child: int  # its number within the strategy
    genotype: str  # as proposed
    canonical: str  # as trained
    repeat: int
    seed: int
    training: dict[str, Any]  # every key of the task's training class
    reuses: int | None = None  # the earlier trial whose result stands for this one
    notes: dict[str, float] = {}
    cutoffs: dict[int, float | None] = {}  # by epoch: it is scored there, and stopped if it falls short
    to_beat: float | None = None  # or else its weights are not kept
    keeps_weights: bool = True
    start_weights: str | None = None  # the key of stored weights to start from

    @property
    def is_search(self) -> bool:
        """Whether its score counts in ranking the architectures."""
        return self.stage == "search"

    @property
    def is_child(self) -> bool:
        """Whether a strategy proposed it."""
        return self.is_search and self.strategy != RETRAIN

    @property
    def is_final(self) -> bool:
        """Whether it is scored in every epoch and on the test split, with all the cores, and is never reused."""
        return self.stage == "final"

    @property
    def is_baseline(self) -> bool:
        return self.is_final and self.strategy == BASELINE


@dataclass(slots=True)
class ClassErrors:
    count: int
    wrong: int
    mistaken_for: int | None  # most often


class Result(BaseModel):
    state: Literal["succeeded", "stopped", "failed"]
    score: float | None = Field(None, allow_inf_nan=False)
    test: float | None = Field(None, allow_inf_nan=False)
    metrics: dict[str, Annotated[float, Field(allow_inf_nan=False)]] = {}  # other measurements, by name
    started: float | None = None  # the Unix times of the attempt that gave the result
    ended: float | None = None
    error: str | None = None
    log: str | None = None  # its last lines, if it failed
    diverged: bool = False  # the one failure that is surely the trial's own and not the machine's
    train_seconds: float = 0.0
    params: int | None = None
    device: str | None = None
    threads: int | None = None
    curve: CurveField = Curve()
    model: str | None = None  # the key of the weights
    classes: list[ClassErrors] | None = None  # on the test split

    @property
    def budget_seconds(self) -> float:
        """A failure or a reuse is not free, or `budget.hours` would never end a search that has nothing else."""
        return max(self.train_seconds, 0 if self.curve and self.score is not None else 1)

    @model_validator(mode="after")
    def _check_score(self) -> Self:
        if (self.state == "failed") != (self.score is None):
            raise ValueError("a result lacks a score if, and only if, it failed")
        return self


def log_tail(lines: Iterable[str]) -> str | None:
    kept = "\n".join(line.rstrip() for line in lines if line.strip()).splitlines()[-LOG_LINES:]
    return "\n".join(line[:300] for line in kept)[-LOG_CHARACTERS:].encode(errors="replace").decode() or None


def cause_of(error: str) -> str:
    """Reasons that differ only in their numbers are one cause."""
    return re.sub(r"\b(nan|inf|\d[\d.,e+-]*)", "", error)
