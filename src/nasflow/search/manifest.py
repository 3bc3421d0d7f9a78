"""The record that defines a search."""

import json
from contextlib import suppress
from typing import Any, Self

from pydantic import BaseModel, ValidationInfo, model_validator

from nasflow.common.settings import STORED
from nasflow.errors import InputError, UpgradeError
from nasflow.records.metric import Metric
from nasflow.records.migrations import FORMAT
from nasflow.records.storage import parse_record
from nasflow.records.trial import Trial
from nasflow.spaces.decisions import Space
from nasflow.spaces.limited import LimitedSpace
from nasflow.spec.model import Spec
from nasflow.store.base import Store
from nasflow.strategies.base import StrategySettings
from nasflow.tasks import StoredTask
from nasflow.tasks.base import Task
from nasflow.training.settings import Training

MANIFEST = "search.json"


class Plan(BaseModel):
    """The part of a search that is known before its data is read.

    A plan is enough to run a search on a table of results.
    """

    spec: Spec  # with every default filled in
    genotype: str | None  # set when there is no search stage

    @property
    def strategies(self) -> list[StrategySettings]:
        """The strategies that run: none when the genotype is given."""
        return self.spec.strategies if self.genotype is None else []

    @property
    def metric(self) -> Metric:
        return Metric(self.spec.metric or "accuracy")

    @property
    def searched_space(self) -> Space:
        """The space that the strategies propose from."""
        return self.spec.space

    def training(self, trial: Trial) -> Training:
        return self.spec.space.task.training(trial.training)

    def resolved(self, training: Training) -> Training:
        """Fill in the settings that depend on the data, so that two spellings of one training compare equal."""
        return training


class Manifest(Plan):
    """A stored search: its plan, and what was found in its data."""

    format: int
    given: dict[str, Any]  # only what the user wrote, so that a later release's new default is no change of spec
    task: StoredTask

    @property
    def metric(self) -> Metric:
        return self.spec.space.tuned(self.task.metric(self.spec.metric))

    @property
    def searched_space(self) -> Space:
        return self.limited_space or self.spec.space

    @property
    def limited_space(self) -> LimitedSpace | None:
        limits = self.spec.limits.model_dump(exclude_none=True)
        return LimitedSpace(self.spec.space, self.task.dimensions, limits) if limits else None

    def resolved(self, training: Training) -> Training:
        task: Task = self.task
        return task.resolved(training)

    @model_validator(mode="after")
    def _refuse_keys_of_a_later_release(self, info: ValidationInfo) -> Self:
        """Refuse a later release's key if the user gave it. In `spec` it is ignored, since it may be a mere default."""
        if info.context == STORED:
            Spec.model_validate(self.given)
        return self


def find_manifest(store: Store) -> Manifest | None:
    if (content := store.get(MANIFEST)) is None:
        return None
    with suppress(ValueError, LookupError, TypeError):  # `parse_record` reports damage
        if (version := json.loads(content)["format"]) > FORMAT:
            raise UpgradeError(f"{store.location} has format {version}, but this nasflow reads {FORMAT}; upgrade it")
    return parse_record(content, Manifest, f"{store.location}/{MANIFEST}")


def read_manifest(store: Store) -> Manifest:
    if manifest := find_manifest(store):
        return manifest
    raise InputError(f"there is no search at {store.location}; give STORE/NAME, such as runs/demo")
