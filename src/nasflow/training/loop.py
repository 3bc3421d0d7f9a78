"""The epochs of one training."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch

from nasflow.training.checkpoints import Checkpoints, Place
from nasflow.training.graph import Replayed
from nasflow.training.schedule import epoch_rates
from nasflow.training.step import Step
from nasflow.training.task import DivergedError, Task

GPU_CHECK_EVERY = 64  # steps; reading the loss makes the host wait


class Epoch(NamedTuple):
    number: int  # from 1
    loss: float
    seconds: float


def train(task: Task, checkpoints: Checkpoints) -> Iterator[Epoch]:
    """Yields after each epoch. Neither what the caller does then nor a checkpoint is timed."""
    step, advance = stepper(task)
    every = GPU_CHECK_EVERY if task.device.type == "cuda" else 1
    resumed = checkpoints.restore(step)
    for epoch in range(resumed.epoch, task.settings.epochs):
        _, skipped, seconds = resumed if epoch == resumed.epoch else Place()
        started = time.perf_counter() - seconds
        if not skipped:
            step.begin_epoch(epoch_rates(task.settings, epoch, task.per_epoch))
        for done in range(skipped + 1, task.per_epoch + 1):
            checkpoints.keeper.pulse()
            task.feed(done - 1)
            advance()
            is_early = epoch == 0 and done < every and done.bit_count() == 1  # most explosions come at once
            is_due = is_early or done % every == 0 or done == task.per_epoch
            if is_due and not (loss := step.total_loss.item() / done) < task.exploded:
                raise DivergedError(f"the loss was {loss:.4g} in epoch {epoch + 1}, by step {done}")
            if checkpoints.keeper.is_due():
                seconds = time.perf_counter() - started
                checkpoints.save(step, Place(epoch, done, seconds))
                started = time.perf_counter() - seconds
        yield Epoch(epoch + 1, step.total_loss.item() / task.per_epoch, time.perf_counter() - started)


def stepper(task: Task) -> tuple[Step, Callable[[], None]]:
    step = Step(task, mixed_precision(task.device))
    return step, Replayed(step, step.forget, task.device) if task.device.type == "cuda" else step


def mixed_precision(device: torch.device) -> torch.dtype | None:
    if device.type != "cuda":
        return None
    has_bfloat16 = torch.cuda.get_device_capability(device)[0] >= 8
    return torch.bfloat16 if has_bfloat16 else torch.float16
