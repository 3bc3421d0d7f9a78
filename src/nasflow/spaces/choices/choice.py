"""One entry of `space.decisions`: a list of values, or a range of integers or of real numbers."""

import math
import reprlib
from collections import Counter
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, StrictFloat, StrictInt, field_validator, model_validator

from nasflow.common.settings import Settings
from nasflow.spaces.choices.text import typed, value_text

MAX_OPTIONS = 1001  # A list may have this many values. A range that has more is sampled at this many points.
MAX_LIST_VALUE = 100  # A value that is itself a list may have this many items.
MAX_BOUND = 1e15


def _number(given: Any) -> Any:
    if not is_number(number := typed(given)) or not abs(number) <= MAX_BOUND:
        raise ValueError(f"expected a number within ±{MAX_BOUND:g} and without quotes, not {reprlib.repr(given)}")
    return number


Number = Annotated[StrictInt | StrictFloat, BeforeValidator(_number)]


class Choice(Settings):
    """The values that one decision may take, and the values of other decisions under which it applies."""

    values: list[Any] | None = Field(None, min_length=1, max_length=MAX_OPTIONS)
    low: Number | None = None
    high: Number | None = None
    step: Number | None = None
    log: bool = False
    when: dict[str, Annotated[list[Any], Field(min_length=1, max_length=MAX_OPTIONS)]] = Field({})

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_values(cls, given: Any) -> Any:
        if given is None:
            raise ValueError("give a list of values, or `low` and `high`")
        return given if isinstance(given, dict | Choice) else {"values": _listed(given)}

    @field_validator("when", mode="before")
    @classmethod
    def _expand_bare_conditions(cls, when: Any) -> Any:
        return {name: _listed(values) for name, values in when.items()} if isinstance(when, dict) else when

    @field_validator("values")
    @classmethod
    def _check_values(cls, values: list[Any] | None) -> list[Any] | None:
        values = values and [*map(_value, values)]
        for text, count in Counter(map(value_text, values or [])).items():
            if count > 1:
                raise ValueError(f"{text[:60]} is listed twice")
        return values

    @field_validator("when")
    @classmethod
    def _check_conditions(cls, when: dict[str, list[Any]]) -> dict[str, list[Any]]:
        return {name: [*map(_value, values)] for name, values in when.items()}

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.values:
            if self.log or (self.low, self.high, self.step) != (None, None, None):
                raise ValueError("give either `values` or a range, not both")
        elif self.low is None or self.high is None:
            raise ValueError("give a list of values, or `low` and `high`")
        elif self.low > self.high:
            raise ValueError(f"low is {self.low}, which is above high, {self.high}")
        elif self.log and (self.low <= 0 or self.step):
            raise ValueError("a logarithmic range needs a `low` above 0, and takes no `step`")
        elif self.step is not None and not self.step >= 1 / MAX_BOUND:
            raise ValueError("step must be above 0")
        return self

    @cached_property
    def options(self) -> list[Any]:
        """The values that a strategy chooses among. A logarithmic range of integers repeats its small ones."""
        if self.values:
            return self.values
        assert self.low is not None and self.high is not None
        if self.low == self.high:
            return [self.low]
        if self.log:
            points = np.geomspace(self.low, self.high, MAX_OPTIONS).tolist()
            gaps = [point * math.expm1(math.log(self.high / self.low) / MAX_OPTIONS) for point in points]
        elif step := self.step or int(self.is_integer):
            steps = math.floor((self.high - self.low) / step + 1e-9)
            counts = np.linspace(0, steps, min(steps + 1, MAX_OPTIONS)).tolist()
            points = [self.low + step * round(count) for count in counts]
            gaps = [step * 1e-6] * len(points)  # Only the error of floating-point arithmetic is rounded away.
        else:
            points = np.linspace(self.low, self.high, MAX_OPTIONS).tolist()
            gaps = [points[1] - points[0]] * MAX_OPTIONS
        if self.is_integer:
            return [round(point) for point in points]
        # Each value keeps only the digits that tell it from its neighbours.
        rounded = (
            round(point, -math.floor(math.log10(gap) + 1e-6)) if gap else point
            for point, gap in zip(points, gaps, strict=True)
        )
        return [float(min(max(point, self.low), self.high)) + 0.0 for point in rounded]

    @property
    def is_integer(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int) and not isinstance(self.step, float)

    @property
    def is_ordered(self) -> bool:
        """Whether the decision is a range, or a list of three or more numbers that rise or fall."""
        if not self.values:
            return len(self.options) > 1
        if len(self.values) < 3 or not all(map(is_number, self.values)):
            return False
        return len({later > earlier for earlier, later in pairwise(self.values)}) == 1

    def accepted(self, value: Any) -> Any:
        """Return a value as this decision spells it, or raise ValueError if the decision cannot take it."""
        if self.values:
            for option in self.values:
                if is_same(option, value):
                    return option
            raise ValueError(f"it is one of {', '.join(map(value_text, self.values[:10]))}")
        if not (is_number(value) and self.low <= value <= self.high) or (self.is_integer and value % 1):
            raise ValueError(f"it is {'an integer' if self.is_integer else 'a number'} from {self.low} to {self.high}")
        return int(value) if self.is_integer else float(value)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_same(first: Any, second: Any) -> bool:
    """Compare two values as Python does, except that true is not 1."""
    return first == second and isinstance(first, bool) == isinstance(second, bool)


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _value(given: Any) -> Any:
    if isinstance(given, list) and len(given) <= MAX_LIST_VALUE:
        return [*map(_scalar, given)]
    return _scalar(given)


def _scalar(given: Any) -> Any:
    value = typed(given)
    if isinstance(value, str) and not value.isprintable():
        raise ValueError(f"{reprlib.repr(value)} has a character that cannot be printed")
    if not (value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))):
        raise ValueError(
            f"a value is a number, a text, true, false, null, or a list of up to {MAX_LIST_VALUE} of these"
        )
    return value
