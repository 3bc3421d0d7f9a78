"""The manifest (search.json), which records a search's spec and what was found in its data."""

import json
from contextlib import suppress
from typing import Any, Self

from pydantic import BaseModel, ValidationInfo, model_validator

from nasflow.common.settings import STORED
from nasflow.data.shapes import Dimensions
from nasflow.errors import InputError, UpgradeError
from nasflow.records.metric import Metric
from nasflow.records.migrations import FORMAT
from nasflow.records.storage import parse_record
from nasflow.records.trial import Teacher, Trial
from nasflow.spec.model import FRONT, Spec
from nasflow.store.base import Store
from nasflow.strategies.base import StrategySettings
from nasflow.tasks import StoredTask
from nasflow.tasks.base import Task
from nasflow.training.settings import Training

MANIFEST = "search.json"


class Plan(BaseModel):
    """The part of a search that is known before its data is read.

    `nasflow bench` needs only a plan, because it looks scores up in a table and reads no data.
    """

    spec: Spec  # A stored spec has every default filled in.
    genotype: str | None  # If a genotype is given, it is trained and the search stage is skipped.
    teacher: Teacher | None = None  # This is set if `final.teacher` is another search or an export.

    @property
    def strategies(self) -> list[StrategySettings]:
        """The strategies that run: none when the genotype is given."""
        return self.spec.strategies if self.genotype is None else []

    @property
    def metric(self) -> Metric:
        return Metric(self.spec.metric or "accuracy")

    @property
    def dimensions(self) -> Dimensions:
        return Dimensions(0)

    @property
    def most_winners(self) -> int:
        """The number of architectures that get a final training, unless the front has fewer."""
        return self.spec.winners if self.spec.objective and self.strategies else 1

    def runs_alone(self, trial: Trial) -> bool:
        """Check whether the search never runs another trial beside this one, which may then use every core."""
        is_teacher = self.spec.teacher == FRONT and not trial.teacher
        return trial.is_final and (self.most_winners == 1 or trial.is_baseline or is_teacher)

    def size(self, genotype: str) -> dict[str, int]:
        return self.spec.space.size(genotype, self.dimensions)

    def training(self, trial: Trial) -> Training:
        return self.spec.space.task.training(trial.training)

    def resolved(self, training: Training) -> Training:
        """Return the training with its data-dependent settings filled in, so that equivalent trainings compare equal.

        A plan has no data, so it returns the training unchanged. `Manifest` overrides this method.
        """
        return training


class Manifest(Plan):
    """A stored search: its plan, and what was found in its data."""

    format: int
    # This holds only the keys that the user wrote, so that a default that changes in a later version of nasflow does
    # not look like a changed spec.
    given: dict[str, Any]
    task: StoredTask

    @property
    def metric(self) -> Metric:
        return self.spec.space.tuned(self.task.metric(self.spec.metric))

    @property
    def dimensions(self) -> Dimensions:
        return self.task.dimensions

    def resolved(self, training: Training) -> Training:
        task: Task = self.task
        return task.resolved(training)

    @model_validator(mode="after")
    def _refuse_keys_of_a_later_release(self, info: ValidationInfo) -> Self:
        """Refuse a stored search if the user set a key that only a later version of nasflow knows.

        Unknown keys in `spec` are ignored, because they may be defaults that the later version filled in.
        """
        if info.context == STORED:
            Spec.model_validate(self.given)
        return self


def find_manifest(store: Store) -> Manifest | None:
    if (content := store.get(MANIFEST)) is None:
        return None
    with suppress(ValueError, LookupError, TypeError):  # If the file is damaged, `parse_record` says so below.
        if (version := json.loads(content)["format"]) > FORMAT:
            raise UpgradeError(f"{store.location} has format {version}, but this nasflow reads {FORMAT}; upgrade it")
    return parse_record(content, Manifest, f"{store.location}/{MANIFEST}")


def read_manifest(store: Store) -> Manifest:
    if manifest := find_manifest(store):
        return manifest
    raise InputError(f"there is no search at {store.location}; give STORE/NAME, such as runs/demo")
