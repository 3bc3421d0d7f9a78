"""The evaluator seam: one trial to one result."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from nasflow.common.registry import Registry
from nasflow.records.curve import CurvePoint
from nasflow.records.trial import Result, Trial
from nasflow.search.manifest import Manifest
from nasflow.store.base import Store
from nasflow.training.hooks import CheckpointHooks

EVALUATORS = Registry("nasflow.evaluators", training="nasflow.worker.training_evaluator:TrainingEvaluator")

Pulse = Callable[[bool], None]  # True while computing, and False while waiting for the store, which is not a hang


class Workplace(NamedTuple):
    """What a worker gives to each evaluator that it creates."""

    manifest: Manifest
    store: Store
    slot: int  # the worker's number on its machine
    pulse: Pulse


class Attempt(NamedTuple):
    """What a worker gives to an evaluator with each trial."""

    threads: int = 1
    on_epoch: Callable[[CurvePoint], None] = lambda point: None
    hooks: CheckpointHooks = CheckpointHooks()


class Evaluator(ABC):
    """Scores trials. A worker creates each evaluator once, so it may keep data loaded from one trial to the next."""

    def __init__(self, workplace: Workplace) -> None:
        self.workplace = workplace

    @abstractmethod
    def evaluate(self, trial: Trial, attempt: Attempt) -> tuple[Result, bytes | None]:
        """Return the result, and the weights as safetensors if they are to be kept.

        A fault of the trial itself is a failed result. A `NasflowError` stops the whole search.
        """
