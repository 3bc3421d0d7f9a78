"""The default evaluator, which trains the trial's network."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import torch

from nasflow.data.images import Split
from nasflow.data.prepared.node_cache import read_through_cache
from nasflow.data.prepared.split_files import Examples
from nasflow.errors import NasflowError
from nasflow.records.trial import Result, Trial
from nasflow.runtimes.teachers import load_teacher
from nasflow.search.manifest import Manifest
from nasflow.store.base import Store
from nasflow.training.turns import taking_turns
from nasflow.training.weights import read_weights
from nasflow.worker.evaluator import Attempt, Evaluator, WorkerContext
from nasflow.worker.pool_member import IN_POD
from nasflow.worker.trainer import Trainer, pick_device

GPU_DEVICE = Path("/dev/nvidiactl")  # this file exists in a container that was given an NVIDIA GPU


class TrainingEvaluator(Evaluator):
    """Trains networks on the worker's device, with the search's prepared data."""

    def __init__(self, context: WorkerContext) -> None:
        super().__init__(context)
        manifest, store, slot, pulse = context
        # Run the hang timer while the GPU is initialised, since a GPU that hung the last worker may hang again.
        pulse(True)
        _refuse_an_unusable_gpu()
        device = pick_device(slot)
        pulse(False)
        read = partial(read_through_cache, store, manifest.task.model_dump_json())
        self.trainer = self.make_trainer(manifest, read, store, device)

    @staticmethod
    def prepare_process() -> None:
        """Treat subnormal numbers as zero, since they halve the speed of a trained cell on some CPUs.

        The setting belongs to one thread, and threads inherit it. It must therefore come before torch starts its own.
        """
        torch.set_flush_denormal(True)

    def sharing_process(self) -> AbstractContextManager[object]:
        return taking_turns(self.trainer.device, partial(self.context.pulse, False))  # Waiting is not hanging.

    @staticmethod
    def make_trainer(
        manifest: Manifest, read: Callable[[Split], Examples], store: Store, device: torch.device
    ) -> Trainer:
        return Trainer(manifest.spec.space, manifest.task, read, device, manifest.metric, manifest.spec.latency)

    def evaluate(self, trial: Trial, attempt: Attempt) -> tuple[Result, bytes | None]:
        torch.set_num_threads(attempt.threads)
        start = read_weights(self.context.store, trial.start_weights) if trial.start_weights else None
        manifest, store, _, _ = self.context
        teacher = trial.teacher and load_teacher(
            trial.teacher, manifest.spec.space, manifest.task, store, self.trainer.device
        )
        return self.trainer.run(trial, attempt.on_epoch, attempt.hooks, start, teacher)


def _refuse_an_unusable_gpu() -> None:
    """Fail if torch cannot use the pod's GPU, so that the GPU is not held idle."""
    pod_has_gpu = IN_POD in os.environ and GPU_DEVICE.exists() and os.environ.get("CUDA_VISIBLE_DEVICES") != ""
    if pod_has_gpu and torch.version.cuda and not torch.cuda.is_available():
        raise NasflowError(
            f"this pod has a GPU that torch, built for CUDA {torch.version.cuda}, cannot use; "
            "build the image with a TORCH_cuda that suits the node's driver"
        )
