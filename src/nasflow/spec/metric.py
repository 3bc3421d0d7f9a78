"""The spec's `metric`, for a command that reports its own."""

from typing import Any, get_args

from pydantic import Field, field_validator

from nasflow.common.settings import Settings, unknown
from nasflow.records.metric import Goal, MetricName

GOALS = {"minimise": "minimize", "min": "minimize", "maximise": "maximize", "max": "maximize"}
METRIC_NAME = r"^[^\x00-\x1f\x7f]{1,100}$"


class ReportedMetric(Settings):
    """The name under which a command reports its score, and whether a lower or a higher score is better."""

    name: str = Field(pattern=METRIC_NAME)
    goal: Goal

    @field_validator("goal", mode="before")
    @classmethod
    def _accept_other_spellings(cls, goal: Any) -> Any:
        return GOALS.get(goal, goal) if isinstance(goal, str) else goal


def parse_metric(given: Any, is_command: bool, context: Any) -> Any:
    """Return a built-in metric's name, or a `ReportedMetric` if the space has a command."""
    if is_command:
        if not isinstance(given, dict | ReportedMetric):
            raise ValueError("name what the command reports, as in {name: val_loss, goal: minimize}")
        return ReportedMetric.model_validate(given, context=context)
    if isinstance(given, dict | ReportedMetric):
        raise ValueError(f"only space.command reports its own metric; use one of {', '.join(get_args(MetricName))}")
    if given is not None and given not in get_args(MetricName):
        raise ValueError(
            unknown("metric", given[:60] if isinstance(given, str) else type(given), [*get_args(MetricName)])
        )
    return given
