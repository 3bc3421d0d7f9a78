"""The `data` part of a spec."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from nasflow.common.settings import Settings

Side = Annotated[int, Field(ge=1, le=1024)]


class Data(Settings):
    """Where the data is, and how it is prepared."""

    source: str = Field(min_length=1)
    limit: int | None = Field(None, ge=2)
    validation: int | None = Field(None, ge=1)
    unit: Literal["word", "character"] = "word"
    vocabulary: int = Field(10_000, ge=3, le=1_000_000)
    size: tuple[Side, Side] | None = None

    @field_validator("size", mode="before")
    @classmethod
    def _expand_single_side(cls, size: Any) -> Any:
        return [size, size] if isinstance(size, str | int) else size
