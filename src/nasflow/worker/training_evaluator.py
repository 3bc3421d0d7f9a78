"""The default evaluator, which trains the trial's network."""

import logging
import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import torch

from nasflow.data.images import Split
from nasflow.data.prepared.node_cache import read_through_cache
from nasflow.data.prepared.split_files import Examples
from nasflow.records.trial import Result, Trial
from nasflow.runtimes.teachers import load_teacher
from nasflow.search.manifest import Manifest
from nasflow.store.base import Store
from nasflow.training.gpu import checked_gpu
from nasflow.training.turns import taking_turns
from nasflow.training.weights import read_weights
from nasflow.worker.evaluator import Attempt, CrowdedError, Evaluator, WorkerContext
from nasflow.worker.pool_member import IN_POD
from nasflow.worker.trainer import Trainer, pick_device

log = logging.getLogger(__name__)

GPU_DEVICE = Path("/dev/nvidiactl")  # this file exists in a container that was given an NVIDIA GPU
MIN_BATCH = 2  # Batch norm needs this many examples.
OUT_OF_MEMORY = re.compile(r"^OutOfMemoryError|CUDA error: out of memory|_STATUS_ALLOC_FAILED")


class TrainingEvaluator(Evaluator):
    """Trains networks on the worker's device, with the search's prepared data."""

    def __init__(self, context: WorkerContext) -> None:
        super().__init__(context)
        manifest, store, slot, pulse = context
        # Run the hang timer while the GPU is initialised, since a GPU that hung the last worker may hang again.
        pulse(True)
        device = pick_device(slot)
        if _expects_a_gpu():
            checked_gpu(device.index or 0)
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
        batch = asked = trial.training["batch_size"]
        while True:
            # A teacher's buffers take the size of its first batch, so each try needs a new one.
            teacher = trial.teacher and load_teacher(
                trial.teacher, manifest.spec.space, manifest.task, store, self.trainer.device
            )
            sized = trial.model_copy(update={"training": trial.training | {"batch_size": batch}})
            result, weights = self.trainer.run(sized, attempt.on_epoch, attempt.hooks, start, teacher)
            if self.trainer.device.type == "cuda":
                torch.cuda.empty_cache()  # Another process's trial may need the whole GPU next.
            is_out_of_memory = OUT_OF_MEMORY.search(result.error or "")
            if is_out_of_memory and attempt.shares_device:
                raise CrowdedError
            if not is_out_of_memory or batch // 2 < MIN_BATCH:
                result.batch_size = batch if batch < asked else None
                return result, weights
            batch //= 2
            log.warning("warning: trial %s ran out of GPU memory, so it trains with batches of %s", trial.id, batch)


def _expects_a_gpu() -> bool:
    """Check whether torch sees a GPU, or this is a pod that would otherwise hold one idle."""
    pod_has_gpu = IN_POD in os.environ and GPU_DEVICE.exists() and os.environ.get("CUDA_VISIBLE_DEVICES") != ""
    return bool(pod_has_gpu and torch.version.cuda) or torch.cuda.is_available()
