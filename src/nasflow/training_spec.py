"""How one network is trained: the spec's `training`, which `grid` and `final` vary."""

import reprlib
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, field_validator

from nasflow.settings import Settings, unknown

Dropout = Annotated[float, Field(ge=0, lt=1)]

IMAGE_KEYS = {"flip", "shift", "whiten", "upsample", "bn_epsilon"}
TEXT_KEYS = {"unroll", "init_range", "embedding_dropout", "recurrent_dropout", "layer_dropout"}
TEXT_DEFAULTS: dict[str, Any] = {"batch_size": 20, "optimiser": "adam", "weight_decay": 0.0, "clip": 5.0}
OPTIMISER_DEFAULTS: dict[tuple[str, bool], dict[str, Any]] = {  # by optimiser, and whether it is for text
    ("adam", False): {"lr": 0.002},
    ("adam", True): {"lr": 0.01},
    ("sgd", True): {"lr": 1.0, "momentum": 0.0},
}


class Training(Settings):
    epochs: int = Field(5, ge=1)
    batch_size: int = Field(64, ge=2)
    optimiser: Literal["sgd", "adam"] = "sgd"
    lr: float = Field(0.03, gt=0)
    momentum: float = Field(0.9, ge=0, lt=1)
    weight_decay: float = Field(5e-4, ge=0)
    clip: float | None = Field(None, gt=0)
    decay_epoch: tuple[Annotated[int, Field(ge=1)], ...] | None = None  # None: a warm-up, then a linear fall
    decay_every: int | None = Field(None, ge=1)
    decay: float = Field(0.1, gt=0, le=1)
    limit: int | None = Field(None, ge=2)
    best_of_last: int = Field(1, ge=1)

    flip: bool | None = None  # None: as suits the data, like the shift
    shift: int | None = Field(None, ge=0, le=1024)
    whiten: bool = False
    upsample: float = Field(1.0, ge=1, le=4)
    bn_epsilon: float = Field(1e-5, gt=0)

    unroll: int = Field(35, ge=1, le=10_000)
    init_range: float | None = Field(None, gt=0, le=100)  # None: as suits the width
    embedding_dropout: Dropout = 0.0
    recurrent_dropout: Dropout = 0.0
    layer_dropout: Dropout = 0.0

    @field_validator("decay_epoch", mode="before")
    @classmethod
    def _one_or_several(cls, epochs: Any) -> Any:
        return [epochs] if isinstance(epochs, str | int | float) else epochs

    @field_validator("decay_epoch")
    @classmethod
    def _check_order(cls, epochs: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if any(later < earlier for earlier, later in pairwise(epochs or ())):
            raise ValueError("list the epochs after which the rate falls, in order, not the phases' lengths")
        return epochs

    def with_defaults(self, for_text: bool) -> "Training":
        """Those that depend on the data and the optimiser. They still count as unset."""
        values = (TEXT_DEFAULTS if for_text else {}) | self.model_dump(exclude_unset=True)
        values = OPTIMISER_DEFAULTS.get((values.get("optimiser", self.optimiser), for_text), {}) | values
        return Training.model_construct(self.model_fields_set, **values)

    def changed(self, changes: dict[str, Any]) -> "Training":
        return Training.model_validate(self.model_dump() | changes) if changes else self

    def stretched(self, epochs: int) -> "Training":
        """The same schedule over another number of epochs."""

        def scaled(epoch: int) -> int:
            return max(1, round(epoch * epochs / self.epochs))

        falls = self.decay_epoch and [scaled(epoch) for epoch in self.decay_epoch]
        return self.changed(
            {"epochs": epochs, "decay_epoch": falls, "decay_every": self.decay_every and scaled(self.decay_every)}
        )


def training_value(key: object, value: Any) -> Any:
    """One value of `grid` or `final`, converted as `training` would."""
    if not isinstance(key, str) or key not in Training.model_fields:
        raise ValueError(unknown("key", key, list(Training.model_fields)))
    if isinstance(value, dict) or (isinstance(value, list) and key != "decay_epoch"):
        raise ValueError(f"{key} takes a single value here, not a {type(value).__name__}")
    try:
        return getattr(Training.model_validate({key: value}), key)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].lower().removeprefix("value error, ")
        raise ValueError(f"{key} cannot be {reprlib.repr(value)}: {reason}") from None
