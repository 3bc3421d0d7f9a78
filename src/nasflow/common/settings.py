"""The base class and the field types that the parts of a spec share."""

import re
import reprlib
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator


def _allow_exponent(count: Any) -> Any:
    """Convert text such as "2e6" to a number, so that a count may be written with an exponent."""
    return float(count) if isinstance(count, str) and re.fullmatch(r"\d+(\.\d+)?[eE]\+?\d\d?", count) else count


Count = Annotated[int, BeforeValidator(_allow_exponent), Field(ge=1)]
Probability = Annotated[float, Field(ge=0, le=1)]

# Stored records are validated with this pydantic context. It allows unknown keys, which a later version of nasflow may
# have written.
STORED = {"stored": True}


class Unquoted(str):
    """A YAML scalar that was written without quotes, and so may stand for a number or a truth value."""


class Settings(BaseModel):
    """The base class of every part of a spec. It is immutable, and refuses unknown keys except in stored records."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, serialize_by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, dict) and info.context != STORED:
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in given:
                if key not in known:
                    raise ValueError(unknown("key", key, known))
        return given


def unknown(what: str, given: object, known: list[str]) -> str:
    """Return the error message for a name that is not among the known names."""
    if nearest := get_close_matches(str(given).lower(), known, n=1):
        return f"unknown {what} {given!r}; did you mean {nearest[0]!r}?"
    return f"unknown {what} {given!r}; use one of {', '.join(known)}"


def not_a_mapping(given: object) -> str:
    """Return the error message for a value that should have been a mapping."""
    return f"expected {{key: value}} pairs, not {reprlib.repr(given)}"


def flattened(value: Any, path: str = "") -> dict[str, Any]:
    """Flatten nested settings into a mapping from dotted keys, such as `budget.hours`, to values."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {path.lstrip("."): value}
    return {key: leaf for name, inner in value.items() for key, leaf in flattened(inner, f"{path}.{name}").items()}
