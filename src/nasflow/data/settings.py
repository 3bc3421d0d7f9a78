"""The `data` part of a spec."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from nasflow.common.labels import caseless
from nasflow.common.settings import Settings
from nasflow.targets import TARGETS

Side = Annotated[int, Field(ge=1, le=1024)]
NO_DATA = "(none)"  # This is the source of a search whose command reads its own data.


class Data(Settings):
    """Where the data is, and how it is prepared."""

    is_for_training: ClassVar[bool] = True  # Data that is only scored needs no second class and no training split.

    source: str = Field(min_length=1)
    limit: int | None = Field(None, ge=2)
    validation: int | None = Field(None, ge=1)
    unit: Literal["word", "character"] = "word"
    vocabulary: int = Field(10_000, ge=3, le=1_000_000)
    size: tuple[Side, Side] | None = None
    channels: int | None = Field(None, ge=1, le=4)
    layout: Literal["table", "folders", "classes"] | None = None
    path_column: str | None = None
    label_column: str | Annotated[list[str], Field(min_length=1)] | None = None
    label_separator: str | None = Field(None, min_length=1, max_length=10)
    target: str | None = None
    group_column: str | None = None
    groups: Literal["folders", "none"] | None = None
    exact_labels: bool = False
    intensity: tuple[float, float] | None = None
    encoding: str | None = None

    @property
    def label_columns(self) -> list[str]:
        return [self.label_column] if isinstance(self.label_column, str) else self.label_column or []

    @field_validator("label_column", mode="wrap")
    @classmethod
    def _check_columns(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            columns = validate(given)
        except ValidationError:  # pydantic's own error for a union names its internal types.
            raise ValueError("give a column's name, or a list of them") from None
        if isinstance(columns, list) and len({*map(caseless, columns)}) < len(columns):
            raise ValueError("list each column once")
        return columns

    @field_validator("target")
    @classmethod
    def _check_target(cls, target: str | None) -> str | None:
        return target if target is None or TARGETS[target] else None

    @model_validator(mode="after")
    def _check_separator(self) -> Self:
        if self.label_separator and (len(self.label_columns) > 1 or self.target in ("class", "number")):
            raise ValueError("label_separator divides one column into several labels, so it does not apply here")
        return self

    @field_validator("intensity")
    @classmethod
    def _check_order(cls, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        if ends and ends[0] >= ends[1]:
            raise ValueError("give the value of black and then the higher value of white")
        return ends

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError("give one of Python's encodings, such as utf-8, cp1251 or shift_jis") from None
        return encoding

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        if self.groups and self.group_column:
            raise ValueError("give either groups or group_column")
        return self

    @field_validator("size", mode="before")
    @classmethod
    def _expand_single_side(cls, size: Any) -> Any:
        return [size, size] if isinstance(size, str | int) else size


class ScoredData(Data):
    """Data that a model is scored on, and not trained on."""

    is_for_training = False
