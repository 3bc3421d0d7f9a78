"""The settings for training one network: the spec's `training` section, which its `grid` and `final` override."""

from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from nasflow.common.settings import Settings


class Training(Settings):
    """The training keys that every task has. A task's subclass adds its own keys and defaults."""

    task_defaults: ClassVar[dict[str, Any]] = {}
    optimiser_defaults: ClassVar[dict[str, dict[str, Any]]] = {}

    epochs: int = Field(5, ge=1)
    batch_size: int = Field(64, ge=2)
    optimiser: Literal["sgd", "adam", "adamw"] = "sgd"
    lr: float = Field(0.03, gt=0)
    momentum: float = Field(0.9, ge=0, lt=1)
    weight_decay: float = Field(5e-4, ge=0)
    clip: float | None = Field(None, gt=0)
    decay_epoch: tuple[Annotated[int, Field(ge=1)], ...] | None = None
    decay_every: int | None = Field(None, ge=1)
    decay: float = Field(0.1, gt=0, le=1)
    average: float = Field(0.0, ge=0, le=0.25)  # the share of the steps that the weights' moving average spans
    mixed_precision: bool = True
    limit: int | None = Field(None, ge=2)
    best_of_last: int = Field(1, ge=1)

    @property
    def examples_per_row(self) -> int:
        """How many training examples one row of a batch holds."""
        return 1

    @property
    def rate_ratio(self) -> float:
        """The learning rate of a part of the network, relative to the rate of the part after it."""
        return 1.0

    @model_validator(mode="before")
    @classmethod
    def _add_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        values = cls.task_defaults | given
        return cls.optimiser_defaults.get(str(values.get("optimiser", "sgd")), {}) | values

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

    def changed(self, changes: dict[str, Any]) -> Self:
        """Apply the changes. A momentum at the old optimiser's default becomes the new optimiser's default."""
        values = self.model_dump()
        if "optimiser" in changes and self.momentum == self.model_validate({"optimiser": self.optimiser}).momentum:
            del values["momentum"]
        return self.model_validate(values | changes) if changes else self

    def stretched(self, epochs: int) -> Self:
        """Return these settings with the learning-rate schedule scaled to another number of epochs."""

        def scaled(epoch: int) -> int:
            return max(1, round(epoch * epochs / self.epochs))

        falls = self.decay_epoch and [scaled(epoch) for epoch in self.decay_epoch]
        return self.changed(
            {"epochs": epochs, "decay_epoch": falls, "decay_every": self.decay_every and scaled(self.decay_every)}
        )
