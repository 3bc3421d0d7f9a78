"""The training loop."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch

from nasflow.training.checkpoints import Checkpoints, Position
from nasflow.training.graph import GraphedStep
from nasflow.training.schedule import epoch_rates
from nasflow.training.step import Step
from nasflow.training.trainable import DivergedError, Trainable

# On a GPU the loss is checked for divergence once in this many steps, because reading it synchronises with the host.
GPU_CHECK_EVERY = 64


class Epoch(NamedTuple):
    """A finished epoch's number, mean training loss and duration."""

    number: int  # counted from 1
    loss: float
    seconds: float


def train(trainable: Trainable, checkpoints: Checkpoints) -> Iterator[Epoch]:
    """Train the network, resuming from a checkpoint if there is one, and yield after each epoch.

    An epoch's time leaves out saving checkpoints and whatever the caller does between epochs.
    """
    step, advance = stepper(trainable)
    check_every = GPU_CHECK_EVERY if trainable.device.type == "cuda" else 1
    resumed = checkpoints.restore(step)
    trainable.model.train()  # a training that resumes within an epoch skips `begin_epoch`
    for epoch in range(resumed.epoch, trainable.settings.epochs):
        _, skipped, seconds = resumed if epoch == resumed.epoch else Position()
        started = time.perf_counter() - seconds
        if not skipped:
            step.begin_epoch(epoch_rates(trainable.settings, epoch, trainable.per_epoch))
        for done in range(skipped + 1, trainable.per_epoch + 1):
            checkpoints.hooks.pulse()
            trainable.feed(done - 1)
            advance()
            # Divergence usually shows early, so the loss is also checked after steps 1, 2, 4, 8 and so on.
            is_early = epoch == 0 and done < check_every and done.bit_count() == 1
            should_check = is_early or done % check_every == 0 or done == trainable.per_epoch
            if should_check and not (loss := step.total_loss.item() / done) < trainable.divergence_loss:
                raise DivergedError(f"the loss was {loss:.4g} in epoch {epoch + 1}, by step {done}")
            if checkpoints.hooks.is_due():
                seconds = time.perf_counter() - started
                checkpoints.save(step, Position(epoch, done, seconds))
                started = time.perf_counter() - seconds
        if epoch == trainable.settings.epochs - 1:
            step.adopt_averages()
        yield Epoch(epoch + 1, step.total_loss.item() / trainable.per_epoch, time.perf_counter() - started)


def stepper(trainable: Trainable) -> tuple[Step, Callable[[], None]]:
    """Return the training step and the function that runs it, which on a GPU replays a CUDA graph."""
    step = Step(trainable, mixed_precision(trainable.device))
    if trainable.device.type != "cuda" or not getattr(trainable.model, "is_capturable", True):
        return step, step
    return step, GraphedStep(step, step.reset_after_failed_capture, trainable.device)


def mixed_precision(device: torch.device) -> torch.dtype | None:
    """Return the autocast type: bfloat16 on GPUs that support it, float16 on older GPUs, and None on the CPU."""
    if device.type != "cuda":
        return None
    has_bfloat16 = torch.cuda.get_device_capability(device)[0] >= 8
    return torch.bfloat16 if has_bfloat16 else torch.float16
