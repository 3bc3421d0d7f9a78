"""The interface for evaluators, which turn one trial into one result."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from nasflow.common.registry import Registry
from nasflow.records.curve import CurvePoint
from nasflow.records.trial import Result, Trial
from nasflow.search.manifest import Manifest
from nasflow.store.base import Store
from nasflow.training.hooks import CheckpointHooks

EVALUATORS = Registry(
    "nasflow.evaluators",
    training="nasflow.worker.training_evaluator:TrainingEvaluator",
    pretrained="nasflow.worker.training_evaluator:PretrainedEvaluator",
)

# A Pulse is a callback that tells the pool that the worker is alive. Passing True restarts the pool's hang timer.
# Passing False turns the timer off, for use while the worker waits for the store.
Pulse = Callable[[bool], None]


class WorkerContext(NamedTuple):
    """The context that a worker gives to each evaluator that it creates."""

    manifest: Manifest
    store: Store
    slot: int  # the worker's number on its machine
    pulse: Pulse


class Attempt(NamedTuple):
    """The thread count and callbacks that a worker gives to an evaluator with each trial."""

    threads: int = 1
    on_epoch: Callable[[CurvePoint], None] = lambda point: None
    hooks: CheckpointHooks = CheckpointHooks()


class Evaluator(ABC):
    """The base class of evaluators, which score trials.

    A worker creates each evaluator once, so an evaluator may keep data loaded from one trial to the next.
    """

    def __init__(self, context: WorkerContext) -> None:
        self.context = context

    @abstractmethod
    def evaluate(self, trial: Trial, attempt: Attempt) -> tuple[Result, bytes | None]:
        """Return the trial's result, and its weights as safetensors if they are to be kept.

        Report a fault of the trial itself as a failed result. Raising `NasflowError` stops the whole search.
        """
