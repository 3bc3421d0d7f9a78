"""The parts of a spec that say how much a search may spend, and on what."""

from typing import Literal, Self

from pydantic import Field, model_validator

from nasflow.common.settings import Count, Settings
from nasflow.records.trial import Precision

MAX_CHILDREN = 1_000_000


class Budget(Settings):
    """The spec's `budget`: how many children a search trains, for how long, and how they are scheduled."""

    children: int = Field(24, ge=1, le=MAX_CHILDREN)
    hours: float | None = Field(None, gt=0)
    parallel: int = Field(2, ge=1, le=10_000)
    mode: Literal["rounds", "async"] = "rounds"
    per_pod: int = Field(1, ge=1, le=64)
    per_process: int = Field(1, ge=1, le=32)  # Each child in a process takes one of torch's 32 CUDA streams.
    checkpoint_seconds: float = Field(60, gt=0)
    hang_seconds: float = Field(300, ge=1)
    command_hours: float = Field(24, gt=0)  # nasflow's own trainings need no such limit, since they count epochs.

    @model_validator(mode="after")
    def _unlimit_children_if_only_hours(self) -> Self:
        if self.hours and "children" not in self.model_fields_set:
            vars(self)["children"] = MAX_CHILDREN  # The model is frozen, so normal assignment would fail.
        return self


class Limits(Settings):
    """The spec's `limits`: upper bounds on the size, the compute cost and the latency of every child."""

    params: Count | None = None
    multiply_adds: Count | None = None
    latency_ms: float | None = Field(None, gt=0)


class Latency(Settings):
    """The spec's `latency`: how and where a network's file is timed, which is also how its export runs."""

    runtime: str = "onnxruntime"
    precision: Literal["float", "int8", "auto"] = "float"
    threads: int = Field(1, ge=1, le=1024)
    provider: str = Field("CPUExecutionProvider", pattern=r"^\w{1,60}$")
    agent: bool = False  # If this is set, `nasflow agent` does the timing, on the user's own device.

    @property
    def precisions(self) -> list[Precision]:
        """The precisions that a network may ship in."""
        return ["float", "int8"] if self.precision == "auto" else [self.precision]


class EarlyStopping(Settings):
    """The spec's `early_stopping`: the epochs at which successive halving stops weak children."""

    first_epoch: int = Field(1, ge=1)
    factor: int = Field(3, ge=2, le=100)


class Retrain(Settings):
    """The spec's `retrain`: how many of the best networks are trained again, and how many times."""

    top: int = Field(3, ge=2, le=100)
    times: int = Field(2, ge=1, le=100)
