"""The manifest (search.json), which records a search's spec and what was found in its data."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from pydantic import BaseModel, ValidationInfo, model_validator

from nasflow.common.settings import STORED
from nasflow.data.shapes import Dimensions
from nasflow.errors import InputError, UpgradeError
from nasflow.records.metric import Metric
from nasflow.records.migrations import FIRST_FORMAT, FORMAT
from nasflow.records.storage import TOMBSTONE, half_deleted, parse_record
from nasflow.records.trial import Teacher, Trial
from nasflow.spec.budget import Budget
from nasflow.spec.metric import ReportedMetric
from nasflow.spec.model import FRONT, ResolvedSpec, Spec
from nasflow.store.base import Store
from nasflow.strategies.base import StrategySettings
from nasflow.tasks import StoredTask
from nasflow.tasks.base import Task
from nasflow.training.settings import Training

MANIFEST = "search.json"
START_WEIGHTS = "start/weights.safetensors"
FINAL_SHARES = 8  # Where compute decides the epochs, a final training gets this many times a shortlisted one's.
PROBES_SHARE = 0.2  # Children that are only probed get this share of `budget.hours`. The later trainings get the rest.


class Origin(BaseModel):
    """The model that a search starts from, recorded so that the search can resume when that model is gone."""

    name: str  # This is the spec's `start_from`.
    keys: dict[str, Any]  # These are the spec keys that the model supplies.
    is_rate_chosen: bool = False  # This is set if the user's own spec gave a learning rate.
    notes: list[str] = []  # These tell the user what was carried over, apart from the recipe, which may change.
    leaks: list[str] = []  # These warn that the model, or one before it, saw examples that are now held out.


class Finished(BaseModel):
    """A search as it had finished before it was extended, recorded so that the extension can be withdrawn."""

    trials: int
    budget: Budget
    grid: dict[str, list[Any]]
    final: dict[str, Any]


class Plan(BaseModel):
    """The part of a search that is known before its data is read.

    `nasflow bench` needs only a plan, because it looks scores up in a table and reads no data.
    """

    spec: Spec
    genotype: str | None  # If a genotype is given, it is trained and the search stage is skipped.
    teacher: Teacher | None = None  # This is set if `final.teacher` is another search or an export.
    code: dict[str, str] = {}  # This maps each file of the user's code to its SHA-256.
    origin: Origin | None = None
    finished: Finished | None = None
    withdrawn: list[int] = []  # These are the ids of the trials that the controller must drop, if it has not yet.

    @property
    def start_weights(self) -> str | None:
        """The store key of the weights that the grid and the final training start from, if there are any."""
        return START_WEIGHTS if self.origin else None

    @property
    def strategies(self) -> list[StrategySettings]:
        """The strategies that run: none when the genotype is given."""
        return self.spec.strategies if self.genotype is None else []

    @property
    def metric(self) -> Metric:
        if isinstance(metric := self.spec.metric, ReportedMetric):
            return Metric(metric.name, goal=metric.goal)
        return Metric(metric or "accuracy")

    @property
    def ends_at_best_trial(self) -> bool:
        """Whether the best children are the winners as they stand, which is so for a command with no later stage."""
        spec = self.spec
        return spec.space.is_command and bool(self.strategies) and not (spec.grid or spec.final or spec.retrain)

    @property
    def dimensions(self) -> Dimensions:
        return Dimensions(0)

    @property
    def most_winners(self) -> int:
        """The number of architectures that get a final training, unless the front has fewer."""
        return self.spec.winners if self.spec.objective and self.strategies else 1

    @property
    def shortlisted(self) -> int:
        """The number of children that are fine-tuned after their probes. It is 0 if the children are trained."""
        count = self.spec.space.shortlisted if self.strategies else 0
        return max(count, 2 * self.most_winners) if count and self.spec.objective else count

    @property
    def stock_networks(self) -> list[list[str]]:
        """The published networks that are probed before the children, each at its sizes from the largest down."""
        return self.spec.space.stock_networks() if self.shortlisted else []

    @property
    def chosen_keys(self) -> set[str]:
        """The training keys that the user chose, which no recipe may change."""
        return set().union(*self.spec.training_keys.values())

    @property
    def recipes(self) -> list[dict[str, Any]]:
        """The changes to the children's training that the shortlist tries, starting with the most likely."""
        listed = self.spec.space.recipes(self.chosen_keys) if self.shortlisted else []
        return sorted(listed, key=lambda recipe: bool(self.doubtful_keys & recipe.keys())) or [{}]

    @property
    def doubtful_keys(self) -> set[str]:
        """The training keys that may falsify the labels, so that a recipe with one of them is never the first."""
        return set()

    @property
    def children_seconds(self) -> float | None:
        """The part of `budget.hours` that the children may use, in seconds."""
        hours = self.spec.budget.hours
        return hours and 3600 * hours * (PROBES_SHARE if self.shortlisted else 1)

    def training_of(self, genotype: str, recipe: Mapping[str, Any] = {}) -> Training:
        """Return the settings of a genotype's trainings before its final one."""
        return self._within_effort(genotype, self.spec.training_of(genotype).changed({**recipe}), 1)

    def lengthened(self, genotype: str, tuned: Training) -> Training:
        """Return the best settings so far with the length of a final training, and with the keys of `final`."""
        training = self.spec.final_training(tuned)
        return training if "epochs" in self.spec.final else self._within_effort(genotype, training, FINAL_SHARES)

    def _within_effort(self, genotype: str, training: Training, shares: int) -> Training:
        """Give a training the epochs that its shares of the search's compute buy, if the space decides the epochs."""
        return training

    def runs_alone(self, trial: Trial) -> bool:
        """Check whether the search never runs another trial beside this one, which may then use every core."""
        is_teacher = self.spec.teacher == FRONT and not trial.teacher
        if trial.promotion:
            return False
        return trial.is_final and (self.most_winners == 1 or trial.is_baseline or is_teacher)

    def rate_share(self, training: Training) -> float:
        """Return the factor on the learning rate of a final training that goes on from an earlier model.

        A training with fewer epochs than the recipe starts at a rate that is lower in proportion, since the full rate
        disturbs the weights too much for a short training. A rate, a grid or a stepped schedule of the user's is kept.
        """
        is_stepped = training.decay_epoch is not None or training.decay_every
        if not self.origin or self.origin.is_rate_chosen or "lr" in self.spec.final or self.spec.grid or is_stepped:
            return 1
        return min(1.0, training.epochs / int(self.origin.keys["training"]["epochs"]))

    def final_training(self, genotype: str, tuned: Training) -> Training:
        """Return the settings of a winner's final training, given the best settings so far."""
        training = self.lengthened(genotype, tuned)
        return training.changed({"lr": training.lr * self.rate_share(training)})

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

    spec: ResolvedSpec
    format: int
    # This holds only the keys that the user wrote, so that a default that changes in a later version of nasflow does
    # not look like a changed spec.
    given: dict[str, Any]
    task: StoredTask

    @property
    def metric(self) -> Metric:
        if isinstance(self.spec.metric, ReportedMetric):
            return super().metric
        return self.spec.space.tuned(self.task.metric(self.spec.metric))

    @property
    def dimensions(self) -> Dimensions:
        return self.task.dimensions

    @property
    def chosen_keys(self) -> set[str]:
        keys = self.spec.training_keys | {"training": set(self.given.get("training", {}))}
        # An earlier model's recipe is not the user's choice, though `given` holds it.
        return set() if self.origin else set().union(*keys.values(), self.task.training_defaults)

    @property
    def doubtful_keys(self) -> set[str]:
        return self.task.doubtful_keys

    def _within_effort(self, genotype: str, training: Training, shares: int) -> Training:
        spec, seconds = self.spec, None
        if spec.budget.hours:
            # The search's trainings divide the hours that the probes leave. A longer grid adds to them.
            trainings = self.shortlisted + len(self.recipes) - 1 + FINAL_SHARES * self.most_winners
            seconds = 3600 * spec.budget.hours * (1 - PROBES_SHARE) / trainings
        return spec.space.within_effort(genotype, training, self.task.counts, shares, seconds)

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
    if content == TOMBSTONE:
        raise InputError(half_deleted(store.location))
    with suppress(ValueError, LookupError, TypeError):  # If the file is damaged, `parse_record` says so below.
        if (version := json.loads(content)["format"]) > FORMAT:
            raise UpgradeError(f"{store.location} has format {version}, but this nasflow reads {FORMAT}; upgrade it")
        if version < FIRST_FORMAT:
            raise InputError(f"{store.location} has format {version}, which no release wrote; start the search again")
    return parse_record(content, Manifest, f"{store.location}/{MANIFEST}")


def read_manifest(store: Store) -> Manifest:
    if manifest := find_manifest(store):
        return manifest
    raise InputError(f"there is no search at {store.location}; give STORE/NAME, such as runs/demo")
