"""The custom space, whose decisions and whose network or command all come from the user."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from nasflow.data.shapes import Dimensions
from nasflow.records.trial import StageName
from nasflow.spaces.base import SearchSpace
from nasflow.spaces.choices.choice import Choice
from nasflow.spaces.choices.table import MAX_DECISIONS, ChoiceTable, network_choices, training_choices
from nasflow.spaces.choices.text import choices_text, parse_choices
from nasflow.spaces.decisions import Decision

if TYPE_CHECKING:
    from torch import nn

    from nasflow.spaces.custom.network import Builder

MODEL_FORM = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d][\w.]*")


class CustomSpace(SearchSpace):
    """A space of the user's choices, each of which is passed to their `model` function or to their `command`."""

    preparation: ClassVar = "nasflow.spaces.custom.preparation:CustomPreparation"
    has_user_code: ClassVar = True

    kind: Literal["custom"] = "custom"
    entries: dict[str, Choice] = Field(alias="decisions", min_length=1, max_length=MAX_DECISIONS)
    model: str | None = None
    command: list[str] | None = Field(None, min_length=1)
    folder: str | None = None
    files: list[str] = Field([])
    gpus: int | None = Field(None, ge=0, le=64)
    # Reading a stored search never imports its code. Only `use_builder` makes the space able to build networks.
    _builder: "Builder | None" = PrivateAttr(None)

    @field_validator("model")
    @classmethod
    def _check_model(cls, model: str | None) -> str | None:
        if model is not None and (not MODEL_FORM.fullmatch(model) or ".py:" in model):
            raise ValueError("give a module and a function, such as my_nets:build for `build` in my_nets.py")
        return model

    @field_validator("command", mode="before")
    @classmethod
    def _check_command(cls, command: Any) -> Any:
        if isinstance(command, str):
            raise ValueError('no shell is used, so list the arguments, as in [python, train.py, --lr, "{lr}"]')
        return [*map(_argument, command)] if isinstance(command, list) else command

    @field_validator("files", mode="before")
    @classmethod
    def _one_or_several(cls, files: Any) -> Any:
        return [files] if isinstance(files, str) else files

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        if bool(self.model) == bool(self.command):
            raise ValueError(
                "give either `model`, for nasflow to train your network, or `command`, to train it yourself"
            )
        if self.model and self.gpus is not None:
            raise ValueError("`gpus` applies only to a command; nasflow trains a model on one device")
        assert self.table
        return self

    @cached_property
    def table(self) -> ChoiceTable:
        return ChoiceTable(self.entries)

    @property
    def user_decisions(self) -> Mapping[str, Choice]:
        return self.table.entries

    @property
    def is_command(self) -> bool:
        return bool(self.command)

    @property
    def gpus_for_each_trial(self) -> int | None:
        return self.gpus

    @property
    def builder(self) -> "Builder":
        assert self._builder, "the user's code has not been imported"
        return self._builder

    def use_builder(self, builder: "Builder") -> None:
        self._builder = builder

    def decisions(self, child: int) -> list[Decision]:
        return self.table.decisions

    def decode(self, values: Sequence[int]) -> str:
        return choices_text(self.table.chosen(values))

    def format_genotype(self, genotype: str) -> str:
        return choices_text(self.table.checked(genotype))

    def choices_of(self, genotype: str) -> dict[str, Any]:
        return {} if genotype == self.baseline() else parse_choices(genotype)

    def without_training(self, genotype: str) -> str:
        return genotype if genotype == self.baseline() else choices_text(network_choices(parse_choices(genotype)))

    def training_of(self, genotype: str) -> dict[str, Any]:
        return training_choices(self.choices_of(genotype))

    def can_build(self, genotype: str, data: Dimensions) -> bool:
        return genotype == self.baseline() or self.builder.size(self.without_training(genotype), data) is not None

    def module(self, genotype: str, data: Dimensions, training: Any) -> "nn.Module":
        return self.builder.network(self.without_training(genotype), data)

    def size(self, genotype: str, data: Dimensions) -> dict[str, int]:
        from nasflow.spaces.custom.network import UNBUILDABLE

        return self.builder.size(self.without_training(genotype), data) or UNBUILDABLE

    def evaluator(self, stage: StageName) -> str:
        return "command" if self.command else "custom"


def _argument(given: Any) -> str:
    if isinstance(given, dict) and list(given.values()) == [None]:  # YAML reads an unquoted {name} as a mapping.
        return f"{{{next(iter(given))}}}"
    if not isinstance(given, str | int | float):
        raise ValueError("each argument must be a text or a number; put it in quotes")
    if "\0" in str(given):
        raise ValueError("an argument cannot hold a NUL character")
    return str(given)
