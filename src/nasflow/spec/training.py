"""Checking the keys of `training`, `grid` and `final` before the data has shown which task they are for."""

import reprlib
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError, create_model

from nasflow.common.settings import unknown
from nasflow.tasks import TASKS

# This model accepts the training settings of all tasks.
EveryTrainingKey = create_model("EveryTrainingKey", __base__=tuple(task.training_class for task in TASKS))
DEFAULTS = {key: field.default for task in TASKS for key, field in task.training_class.model_fields.items()}


def with_every_key(training: Mapping[str, Any]) -> dict[str, Any]:
    """Add the other tasks' keys at their defaults, since the JSON outputs promise all the keys for every trial."""
    return {**DEFAULTS, **training}


def training_value(key: object, value: Any) -> Any:
    """Check and convert one value of `grid` or `final`."""
    if not isinstance(key, str) or key not in DEFAULTS:
        raise ValueError(unknown("key", key, list(DEFAULTS)))
    if isinstance(value, dict) or (isinstance(value, list) and key != "decay_epoch"):
        raise ValueError(f"{key} takes a single value here, not a {type(value).__name__}")
    try:
        return getattr(EveryTrainingKey.model_validate({key: value}), key)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].lower().removeprefix("value error, ")
        raise ValueError(f"{key} cannot be {reprlib.repr(value)}: {reason}") from None
