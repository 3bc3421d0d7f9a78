"""The model of a spec. docs/reference/spec.md explains every key."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Annotated, Any, Self
from unicodedata import category

from pydantic import (
    BeforeValidator,
    Field,
    SerializeAsAny,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from nasflow.common.settings import Settings, unknown
from nasflow.data.settings import NO_DATA, Data
from nasflow.records.metric import MetricName
from nasflow.records.trial import StageName
from nasflow.spaces import SPACES
from nasflow.spaces.base import SearchSpace
from nasflow.spaces.choices.table import TRAINING, training_choices
from nasflow.spaces.genetic import GeneticSpace
from nasflow.spaces.joint import parse_space
from nasflow.spec.budget import Budget, EarlyStopping, Latency, Limits, Retrain
from nasflow.spec.metric import METRIC_NAME, ReportedMetric, parse_metric
from nasflow.spec.tracking import Tracking
from nasflow.spec.training import EveryTrainingKey, training_value
from nasflow.strategies import STRATEGIES
from nasflow.strategies.base import StrategySettings
from nasflow.strategies.surrogate.settings import SurrogateSettings
from nasflow.targets.costs import ClassWeights, ConfusionCosts
from nasflow.tasks import TASKS
from nasflow.training.settings import Training

MAX_GRID_POINTS = 10_000
MAX_NAME_BYTES = 200
COSTS = ["latency_ms", "params", "multiply_adds"]  # nasflow measures these itself. A command may report any other.
FRONT = "front"  # This value of `final.teacher` stands for the most accurate winner of the same search.
FINAL_EPOCHS_FACTOR = 4  # By default the final training runs this many times as many epochs as the best grid trial.


def expand_bare_kinds(strategies: Any) -> Any:
    """Expand each string in a list of strategies, such as "ga", to the mapping `{"kind": "ga"}`."""
    if not isinstance(strategies, list):
        return strategies
    return [{"kind": strategy} if isinstance(strategy, str) else strategy for strategy in strategies]


class Spec(Settings):
    """The user's description of a search: its data, search space, strategies, budget and training settings."""

    name: str
    data: Data = Data(source=NO_DATA)
    space: Annotated[SerializeAsAny[SearchSpace], BeforeValidator(parse_space)] = GeneticSpace()
    genotype: str | None = Field(None, min_length=1)
    start_from: str | None = Field(None, min_length=1)
    strategies: list[Annotated[SerializeAsAny[StrategySettings], BeforeValidator(STRATEGIES.parse)]] = Field(
        [SurrogateSettings()], min_length=1
    )
    metric: MetricName | ReportedMetric | None = None
    class_weights: ClassWeights = Field({})
    confusion_costs: ConfusionCosts = Field({})
    budget: Budget = Budget()
    limits: Limits = Limits()
    objectives: list[Annotated[str, Field(pattern=METRIC_NAME)]] = Field(["score"])
    winners: int = Field(4, ge=1, le=32)
    latency: Latency = Latency()
    early_stopping: EarlyStopping | None = None
    retrain: Retrain | None = None
    training: dict[str, Any] = Field({})
    grid: dict[str, list[Any]] = Field({})
    final: dict[str, Any] = Field({})
    baseline: bool = False
    tracking: Tracking = Tracking()
    seed: int = Field(0, ge=0)

    @property
    def grid_points(self) -> int:
        return prod(len(values) for values in self.grid.values())

    @property
    def objective(self) -> str | None:
        """The cost that the search trades against the score, if there is one."""
        return next((name for name in self.objectives if name != "score"), None)

    @property
    def weighs_mistakes(self) -> bool:
        return bool(self.class_weights or self.confusion_costs)

    @property
    def ignores_imbalance(self) -> bool:
        """Whether a large class counts for more than a small one, in both the training and the score."""
        return self.metric in (None, "accuracy", "weighted_accuracy") and not self.class_weights

    @property
    def is_timed(self) -> bool:
        """Whether the search measures the latency of its networks."""
        has_device = self.latency.agent or (self.latency.runtime, self.latency.precision) != ("onnxruntime", "float")
        is_asked = bool(self.limits.latency_ms) or self.objective == "latency_ms" or has_device
        return is_asked and not self.space.is_command

    @property
    def training_keys(self) -> dict[str, set[str]]:
        """The training keys that each part of the spec sets."""
        parts = {"training": self.training, "grid": self.grid, "final": self.final_keys}
        parts["space.decisions.training"] = training_choices(self.space.user_decisions)
        return {part: set(keys) for part, keys in parts.items()}

    @property
    def final_keys(self) -> dict[str, Any]:
        """The training keys that `final` sets."""
        return {key: value for key, value in self.final.items() if key != "teacher"}

    @property
    def teacher(self) -> str | None:
        """The path of the search or export that the winners are distilled from, or FRONT, or None."""
        return self.final.get("teacher") or None

    @property
    def child_training(self) -> Training:
        """The `training` keys, with the defaults of the space's task."""
        return self.space.task.training(self.space.training_defaults(self.training) | self.training)

    @property
    def most_epochs(self) -> int | None:
        """The most epochs that a child trains for, or None if only the user's command knows."""
        searched = training_choices(self.space.user_decisions).get("epochs")
        options = [training_value("epochs", each) for each in searched.options] if searched else []
        return None if self.space.is_command else max([self.child_training.epochs, *options])

    def with_defaults(self, of_data: Mapping[str, Any] = {}) -> "ResolvedSpec":
        """Fill in the training keys, from the space's defaults and from those that the data asks for."""
        own = {key: value for key, value in of_data.items() if key not in {*self.training, *self.space.unused_keys}}
        values: dict[str, Any] = dict(self) | {"training": self.child_training.changed(own).model_dump()}
        return ResolvedSpec.model_construct(self.model_fields_set, **values)

    def training_of(self, genotype: str) -> Training:
        """Return the children's training settings, with any changes that the genotype makes to them."""
        # An earlier model's recipe already holds its genotype's choices, and the user may have changed them.
        return self.child_training.changed({} if self.start_from else self.space.training_of(genotype))

    def choices_of(self, genotype: str, stage: StageName, training: Training) -> dict[str, Any]:
        """Return the values that a trial has for the user's decisions, of which `grid` and `final` may override some.

        They override a decision for a training key and, for a command, a decision that only has that key's name.
        """
        keys = {"grid": [*self.grid], "final": [*self.grid, *self.final_keys]}.get(stage, [])
        keys = [*type(training).model_fields] if self.start_from else keys
        prefixes = (TRAINING, "") if self.space.is_command else (TRAINING,)
        overrides = {prefix + key: training.model_dump(mode="json")[key] for key in keys for prefix in prefixes}
        return {name: overrides.get(name, value) for name, value in self.space.choices_of(genotype).items()}

    def final_training(self, best: Training) -> Training:
        """Return the settings of the final training.

        They are the grid's best settings, on all the data and for more epochs, overridden by the keys of `final`.
        """
        if self.space.is_command:
            return best.changed(self.final_keys)
        epochs = self.final.get("epochs", best.epochs * (1 if self.start_from else FINAL_EPOCHS_FACTOR))
        return best.stretched(epochs).changed({"limit": None} | self.final_keys)

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if name in ("", ".", "..") or any(c in "/\\" or category(c) in ("Cc", "Cs") for c in name):
            raise ValueError(f"{name[:60]!r} cannot be a folder's name; use printable characters and no slashes")
        if len(name.encode()) > MAX_NAME_BYTES:
            raise ValueError(f"use at most {MAX_NAME_BYTES} bytes")
        return name

    @field_validator("space", mode="before")
    @classmethod
    def _default_space_kind(cls, space: Any) -> Any:
        """Fill in a missing `kind` with the default kind of space that accepts the most of the given keys."""
        if not isinstance(space, dict) or "kind" in space:
            return space
        if space.keys() & {"model", "command"}:
            return {"kind": "custom"} | space
        if "decisions" in space:
            raise ValueError(f"a space with `decisions` needs a `kind`: one of {', '.join(SPACES.built_in)}")
        kinds = [*(task.default_space for task in TASKS), "pretrained"]
        return {"kind": max(kinds, key=lambda kind: len(SPACES[kind].model_fields.keys() & space))} | space

    @field_validator("metric", mode="before")
    @classmethod
    def _check_metric(cls, metric: Any, info: ValidationInfo) -> Any:
        return parse_metric(metric, "space" in info.data and info.data["space"].is_command, info.context)

    @field_validator("class_weights", mode="wrap")
    @classmethod
    def _explain_class_weights(cls, weights: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(weights)
        except ValidationError:  # pydantic's own error for a union names its internal types.
            raise ValueError("give `balanced`, or weights from 0.001 to 1000 by class, as in {glass: 3}") from None

    @field_validator("objectives")
    @classmethod
    def _check_objectives(cls, objectives: list[str], info: ValidationInfo) -> list[str]:
        if isinstance(metric := info.data.get("metric"), ReportedMetric):
            objectives = ["score" if name == metric.name else name for name in objectives]
        is_command = "space" in info.data and info.data["space"].is_command
        if not is_command and (wrong := [name for name in objectives if name not in ("score", *COSTS)]):
            raise ValueError(unknown("objective", wrong[0], ["score", *COSTS]))
        if objectives.count("score") != 1 or len(objectives) > 2:
            raise ValueError("list score and one cost, such as [score, latency_ms]; bound other costs with `limits`")
        return sorted(objectives, key=lambda name: name != "score")

    @field_validator("training", mode="before")
    @classmethod
    def _check_training(cls, training: Any, info: ValidationInfo) -> dict[str, Any]:
        checked = EveryTrainingKey.model_validate(training, context=info.context).model_dump()
        return {key: value for key, value in checked.items() if key in training}

    @field_validator("early_stopping", "retrain", mode="before")
    @classmethod
    def _on_or_off(cls, given: Any) -> Any:
        """Convert `true` to a section with default settings, and `false` to None, which turns the feature off."""
        switches: dict[str, Any] = {"true": {}, "yes": {}, "on": {}, "false": None, "no": None, "off": None}
        return switches.get(str(given).lower(), given) if isinstance(given, str | bool) else given

    _expand_bare_kinds = field_validator("strategies", mode="before")(expand_bare_kinds)

    @field_validator("grid", mode="before")
    @classmethod
    def _check_grid(cls, grid: Any) -> Any:
        if not isinstance(grid, dict):
            return grid
        axes = {key: values if isinstance(values, list) else [values] for key, values in grid.items()}
        if not all(axes.values()):
            raise ValueError("every key needs at least one value")
        if (points := prod(map(len, axes.values()))) > MAX_GRID_POINTS:
            raise ValueError(f"{points:,} combinations are more than the limit of {MAX_GRID_POINTS:,}")
        return {key: list(dict.fromkeys(training_value(key, v) for v in values)) for key, values in axes.items()}

    @field_validator("final")
    @classmethod
    def _check_final(cls, final: dict[str, Any]) -> dict[str, Any]:
        if "limit" in final:
            raise ValueError("the final training has no limit of its own; use data.limit")
        if str(teacher := final.get("teacher")).lower() in ("none", "false", "no", "off"):
            teacher = None
        elif not isinstance(teacher, str) or not teacher.strip():
            raise ValueError(f"teacher must be {FRONT}, none, or the path of a search or of an export")
        return {key: teacher if key == "teacher" else training_value(key, value) for key, value in final.items()}

    @model_validator(mode="after")
    def _check_required_keys(self) -> Self:
        if self.space.is_command and self.budget.per_process > 1:
            raise ValueError("a command is a process of its own, so remove budget.per_process")
        if self.space.is_command and not self.metric:
            raise ValueError("metric: a command needs this key, as in {name: val_loss, goal: minimize}")
        if not self.space.is_command and self.data.source == NO_DATA:
            raise ValueError("data: this key is required")
        if self.space.is_command and (self.weighs_mistakes or self.start_from):
            raise ValueError("class_weights, confusion_costs and start_from do not apply to a command; remove them")
        return self

    @model_validator(mode="after")
    def _check_training_decisions(self) -> Self:
        for key, choice in training_choices(self.space.user_decisions).items():
            # A range is valid if its ends are, and if its steps are whole numbers where they must be.
            for value in choice.values or [*choice.options[:3], choice.options[-1]]:
                try:
                    training_value(key, value)
                except ValueError as error:
                    raise ValueError(f"space.decisions: training.{key}: {error}") from None
        return self

    @model_validator(mode="after")
    def _check_teacher(self) -> Self:
        if self.teacher == FRONT and not self.objective:
            raise ValueError(f"final.teacher is {FRONT}, but only a search with a cost in `objectives` has a front")
        return self

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        labels = ["grid", "final", "retrain", "baseline"]
        for strategy in self.strategies:
            if strategy.label in labels:
                raise ValueError(f"strategies: the name {strategy.label!r} is taken; give each strategy its own `name`")
            labels.append(strategy.label)
        return self

    @model_validator(mode="after")
    def _check_optimisers(self) -> Self:
        for part, keys in self.training_keys.items():
            if part != "training" and "optimiser" in keys and "lr" not in keys and not self.space.is_command:
                raise ValueError(f"{part} sets optimiser, so it must set lr too: each optimiser needs its own rate")
        return self


class ResolvedSpec(Spec):
    """A spec whose space is chosen and prepared, and whose training keys are all filled in.

    A manifest holds only such a spec, so that a stored search keeps the defaults that it started with.
    """
