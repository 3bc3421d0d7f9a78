"""Training one trial's network and scoring it."""

import gc
import time
import traceback
from collections.abc import Callable
from functools import cache
from math import ceil
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nasflow.data.images import Split
from nasflow.data.prepared.split_files import Examples
from nasflow.errors import NasflowError
from nasflow.records.curve import CurvePoint
from nasflow.records.metric import Metric
from nasflow.records.trial import Quantisation, Result, Trial, log_tail
from nasflow.spaces.base import SearchSpace
from nasflow.spec.budget import Latency
from nasflow.tasks.base import Task
from nasflow.training.allocator import reusing_memory
from nasflow.training.checkpoints import Checkpoints
from nasflow.training.hooks import CheckpointHooks
from nasflow.training.loop import train
from nasflow.training.settings import Training
from nasflow.training.trainable import DivergedError, Trainable
from nasflow.training.weights import pack_tensors, with_int8

MAX_ERROR_LENGTH = 500
ACCURACY, DEFAULT_RUNTIME = Metric(), Latency()
NO_HOOKS = CheckpointHooks()


def pick_device(slot: int) -> torch.device:
    """Select and return the device for a worker's slot. Slots take the GPUs in turn, or the CPU if there is none."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    device = torch.device("cuda", slot % torch.cuda.device_count())
    torch.cuda.set_device(device)
    return device


class Fitted(NamedTuple):
    """A trial's network once it has its weights, with its validation score."""

    trainable: Trainable
    score: float


class Trainer:
    """Trains and scores trials on one device, and keeps the data there from one trial to the next."""

    max_validations = 10**9  # A final training is validated in every epoch, unless a subclass lowers this.

    def __init__(
        self,
        space: SearchSpace,
        task: Task,
        read: Callable[[Split], Examples],
        device: torch.device,
        metric: Metric = ACCURACY,
        latency: Latency = DEFAULT_RUNTIME,
    ) -> None:
        self.space = space
        self.task = task
        self.read = read
        self.device = device
        self.metric = metric
        self.latency = latency
        self.on_device: Callable[[Split], Any] = cache(lambda split: task.on_device(read(split), device))
        for split in ("train", "validation"):  # load early, so that a fault in the data is not blamed on a trial
            self.on_device(split)

    def run(
        self,
        trial: Trial,
        on_epoch: Callable[[CurvePoint], None],
        hooks: CheckpointHooks = NO_HOOKS,
        start: dict[str, Tensor] | None = None,
        teacher: Any = None,
    ) -> tuple[Result, bytes | None]:
        """Train a trial, and return its result and its weights if they are to be kept.

        A fault of the trial itself becomes a failed result. `start` holds initial weights, if there are any.
        """
        result = Result(state="failed", device=self.device.type, threads=torch.get_num_threads(), is_untilted=True)
        self.load_inputs(trial)
        started = time.perf_counter()
        with reusing_memory():
            try:
                if fitted := self.ready_model(trial, hooks):
                    result.train_seconds = time.perf_counter() - started
                else:
                    fitted = self._trained(trial, result, on_epoch, hooks, start, teacher)
                return result, self._tested_and_packed(trial, result, fitted, hooks) if fitted else None
            except NasflowError:
                raise
            except Exception as error:
                # Count the time of the unfinished epoch too.
                result.train_seconds = max(result.train_seconds, time.perf_counter() - started)
                _record_failure(result, error)
            gc.collect()  # the traceback may hold the network in a cycle
        if self.device.type == "cuda":
            # Some CUDA errors break the process for all later trials. This call then raises, and the attempt is lost.
            torch.cuda.synchronize(self.device)
        return result, None

    def load_inputs(self, trial: Trial) -> None:
        """Load what the trial needs before it starts, so that a slow download is not taken for a hang."""
        if trial.is_final:
            self.on_device(self.test_split(trial.canonical))

    def trainable(
        self, genotype: str, settings: Training, hooks: CheckpointHooks = NO_HOOKS, has_start: bool = False
    ) -> Trainable:
        """Build a genotype's network, and pair it with the task's data for training.

        `has_start` says that the caller will replace the network's weights.
        """
        network = self.task.baseline_network(genotype) or self.space.module(genotype, self.task.dimensions, settings)
        return self.task.trainable(network, self.on_device, settings, self.metric)

    def scorer(self, trainable: Trainable, hooks: CheckpointHooks) -> Callable[[bool], float]:
        """Return the function that gives a training's validation score. It is told whether the epoch was the last."""
        return lambda is_last: trainable.score("validation")

    def test_split(self, genotype: str) -> Split:
        """Name the stored split on which the genotype is tested."""
        return "test"

    def ready_model(self, trial: Trial, hooks: CheckpointHooks) -> Fitted | None:
        """Return the trial's model if it needs no training. A probe needs none."""
        return None

    def _trained(
        self,
        trial: Trial,
        result: Result,
        on_epoch: Callable[[CurvePoint], None],
        hooks: CheckpointHooks,
        start: dict[str, Tensor] | None,
        teacher: Any,
    ) -> Fitted | None:
        """Train the trial's network and record its curve. Return None if a cutoff stopped the training."""
        settings, is_final = self.task.training(trial.training), trial.is_final
        torch.manual_seed(trial.seed)
        if not settings.limit:
            hooks.pause()
            self.task.before_training(self.on_device("train"))
        hooks.pulse()
        trainable = self.trainable(trial.canonical, settings, hooks, bool(start))
        if start:
            trainable.model.load_state_dict(start)
        trainable.model.register_forward_pre_hook(lambda *_: hooks.pulse())  # scoring must not look like a hang
        result.params = _parameter_count(trainable)
        validate = self.scorer(trainable, hooks)
        if teacher:
            trainable.distillation = teacher  # type: ignore[attr-defined]  # Only images have teachers.
        for epoch in train(trainable, Checkpoints(hooks, trial, result)):
            result.train_seconds += epoch.seconds
            point = CurvePoint(epoch=epoch.number, loss=epoch.loss)
            is_among_last = epoch.is_stuck or epoch.number > settings.epochs - settings.best_of_last
            if epoch.is_stuck:
                result.log = "The training ended early, because no gradient reaches this network's weights."
            is_watched = is_final and epoch.number % ceil(settings.epochs / self.max_validations) == 0
            if is_watched or is_among_last or epoch.number in trial.cutoffs:
                point.validation = validate(epoch.number == settings.epochs)
            result.curve = result.curve.extended(point)
            on_epoch(point)
            # Stop the trial early if its score is worse than the cutoff that the controller set for this epoch.
            if (cutoff := trial.cutoffs.get(epoch.number)) is not None and self.metric.beats(cutoff, point.validation):
                result.state, result.score = "stopped", point.validation
                return None
        # A final training keeps the weights of its last epoch, so only that epoch gives its score.
        score = self.metric.best(
            at.validation for at in list(result.curve)[-1 if is_final else -settings.best_of_last :]
        )
        assert score is not None
        return Fitted(trainable, score)

    def _tested_and_packed(self, trial: Trial, result: Result, fitted: Fitted, hooks: CheckpointHooks) -> bytes | None:
        """Quantise and test the model as far as the trial asks, and return its weights if they are to be kept."""
        trainable, score = fitted
        weights = trainable.model.state_dict()
        if trial.precision == "int8" and not trial.is_search:
            from nasflow.runtimes.quantising import score_in_int8  # Other trials never load a runtime.

            def read(split: Split) -> Examples:
                return self.read(self.test_split(trial.canonical) if split == "test" else split)

            int8 = score_in_int8(trainable, self.task, self.metric, self.latency, read, hooks, self.space.has_user_code)
            result.quantisation = Quantisation(recipe=int8.recipe, float_score=score)
            weights, score = with_int8(weights, int8.model), trainable.score("validation")
        if trial.is_final:
            trainable.test(result)
        kept = pack_tensors(weights) if trial.keeps_weights and self.metric.beats(score, trial.to_beat) else None
        result.state, result.score, result.params = "succeeded", score, _parameter_count(trainable)
        return kept


def _parameter_count(trainable: Trainable) -> int:
    return sum(weights.numel() for weights in trainable.model.parameters())


def _record_failure(result: Result, error: Exception) -> None:
    result.diverged = isinstance(error, DivergedError)
    reason = f"{'diverged' if result.diverged else type(error).__name__}: {error}"
    result.error = " ".join(reason.split())[:MAX_ERROR_LENGTH]
    stack = [] if result.diverged else traceback.format_tb(error.__traceback__)
    result.log = log_tail([*map(str, result.curve), *stack, reason])
