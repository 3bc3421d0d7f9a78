"""The two records that the controller and the trainer exchange."""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from nasflow.spec import Training

Stage = Literal["search", "grid", "final"]


class Trial(BaseModel):
    id: int
    stage: Stage
    strategy: str
    child: int  # its number within the strategy
    genotype: str  # as proposed
    canonical: str  # as trained
    repeat: int
    seed: int
    training: Training
    reuses: int | None = None  # the earlier trial whose result stands for this one
    notes: dict[str, float] = {}


@dataclass(slots=True)  # not a model, since a long search holds a million of them
class CurvePoint:
    epoch: int
    loss: float
    validation: float | None = None


class Result(BaseModel):
    state: Literal["succeeded", "failed"]
    score: float | None = Field(None, allow_inf_nan=False)
    test: float | None = Field(None, allow_inf_nan=False)
    error: str | None = None
    diverged: bool = False  # the one failure that is surely the trial's own and not the machine's
    train_seconds: float = 0.0
    params: int | None = None
    device: str | None = None
    threads: int | None = None
    curve: list[CurvePoint] = []
    model: str | None = None  # the key of the weights

    @model_validator(mode="after")
    def _check_score(self) -> Self:
        if (self.state == "succeeded") != (self.score is not None):
            raise ValueError("a result has a score if, and only if, it succeeded")
        return self
