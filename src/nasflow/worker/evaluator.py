"""The interface for evaluators, which turn one trial into one result."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from threading import Lock
from typing import NamedTuple

from nasflow.common.registry import Registry
from nasflow.records.curve import CurvePoint
from nasflow.records.trial import Result, Trial
from nasflow.search.manifest import Manifest
from nasflow.search.weights import TENSORS
from nasflow.store.base import Store
from nasflow.training.hooks import CheckpointHooks
from nasflow.worker.publisher import LogReader

EVALUATORS = Registry(
    "nasflow.evaluators",
    training="nasflow.worker.training_evaluator:TrainingEvaluator",
    pretrained="nasflow.spaces.pretrained.evaluator:PretrainedEvaluator",
    custom="nasflow.spaces.custom.evaluator:UserModelEvaluator",
    command="nasflow.spaces.custom.command.evaluator:CommandEvaluator",
)

# A Pulse is a callback that tells the pool that the worker is alive. Passing True restarts the pool's hang timer.
# Passing False turns the timer off, for use while the worker waits for the store.
Pulse = Callable[[bool], None]
_ONE_AT_A_TIME = Lock()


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
    name: str = ""  # the attempt's name, as in its ticket
    # An evaluator may call this with a function that returns the end of its log. Another thread calls that function.
    follow_log: Callable[[LogReader], None] = lambda read_log: None
    shares_device: bool = False  # whether other trials may use the device meanwhile


class CrowdedError(Exception):
    """A trial ran out of memory on a device that it shares. The pool runs it again with the device to itself."""


class Evaluator(ABC):
    """The base class of evaluators, which score trials.

    A worker creates each evaluator once, so an evaluator may keep data loaded from one trial to the next.
    """

    file_type = TENSORS  # This is the file type of the evaluator's checkpoints and weights.

    def __init__(self, context: WorkerContext) -> None:
        self.context = context

    @staticmethod  # noqa: B027
    def prepare_process() -> None:
        """Change settings of the whole process. This is called first, and only in a process that nasflow started."""

    def sharing_process(self) -> AbstractContextManager[object]:
        """Return the context in which a thread calls `evaluate` if `budget.per_process` is above 1."""
        return _ONE_AT_A_TIME

    @abstractmethod
    def evaluate(self, trial: Trial, attempt: Attempt) -> tuple[Result, bytes | None]:
        """Return the trial's result, and its weights if they are to be kept.

        Report a fault of the trial itself as a failed result. Raising `NasflowError` stops the whole search.
        """
