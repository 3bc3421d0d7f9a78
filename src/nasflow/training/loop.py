"""The training loop, and the learning rate of each of its steps."""

import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from nasflow.training.checkpoints import Checkpoints, Position
from nasflow.training.graph import GraphedStep
from nasflow.training.precision import mixed_precision
from nasflow.training.settings import Training
from nasflow.training.step import Step
from nasflow.training.trainable import DivergedError, Trainable
from nasflow.training.turns import pass_turn

WARM_UP_SHARE = 0.15  # the fraction of all steps during which the learning rate rises
# On a GPU the loss is checked for divergence once in this many steps, because reading it synchronises with the host.
GPU_CHECK_EVERY = 64
STEPS_BEFORE_STUCK = 8  # A training ends after this many steps if no gradient reaches its network.
# A network is compiled only after this many steps, by which most of those that fail have failed.
STEPS_BEFORE_COMPILING = 32
STEPS_PER_TURN = 8  # Children that share a process take turns of this many steps.


def epoch_rates(settings: Training, epoch: int, steps: int) -> list[float]:
    """Return the learning rate for each of an epoch's `steps`. Epochs are numbered from 0."""
    if settings.decay_epoch is None and not settings.decay_every:
        numbers = range(epoch * steps, (epoch + 1) * steps)
        return [settings.lr * rate_factor(number, settings.epochs * steps) for number in numbers]
    decay_count = sum(epoch >= after for after in settings.decay_epoch or ())
    if settings.decay_every:
        decay_count += max(0, epoch - max(settings.decay_epoch or [0])) // settings.decay_every
    return [settings.lr * settings.decay**decay_count] * steps


def rate_factor(step: int, steps: int) -> float:
    """Return the learning rate's multiplier at a step: a linear warm-up, then a linear decay towards zero."""
    warm_up = math.ceil(WARM_UP_SHARE * steps)
    return min((step + 1) / warm_up, (steps - step) / (steps - warm_up + 1))


class Epoch(NamedTuple):
    """A finished epoch's number, mean training loss and duration."""

    number: int  # counted from 1
    loss: float
    seconds: float
    is_stuck: bool = False  # whether the training ends within this epoch, because the network cannot learn


def train(trainable: Trainable, checkpoints: Checkpoints) -> Iterator[Epoch]:
    """Train the network, resuming from a checkpoint if there is one, and yield after each epoch.

    An epoch's time leaves out saving checkpoints and whatever the caller does between epochs.
    """
    step, advance = stepper(trainable)
    check_every = GPU_CHECK_EVERY if trainable.device.type == "cuda" else 1
    resumed, may_compile = checkpoints.restore(step), True
    trainable.model.train()  # a training that resumes within an epoch skips `begin_epoch`
    for epoch in range(resumed.epoch, trainable.settings.epochs):
        _, skipped, seconds = resumed if epoch == resumed.epoch else Position()
        started = time.perf_counter() - seconds
        if not skipped:
            step.begin_epoch(epoch_rates(trainable.settings, epoch, trainable.per_epoch))
        for done in range(skipped + 1, trainable.per_epoch + 1):
            number = epoch * trainable.per_epoch + done
            if may_compile and number > STEPS_BEFORE_COMPILING:
                may_compile = False
                checkpoints.hooks.pause()
                if trainable.compile(step.precision):
                    advance = replayed(step)
            checkpoints.hooks.pulse()
            trainable.feed(done - 1)
            advance()
            # Divergence usually shows early, so the loss is also checked after steps 1, 2, 4, 8 and so on.
            is_early = epoch == 0 and done < check_every and done.bit_count() == 1
            should_check = is_early or done % check_every == 0 or done == trainable.per_epoch
            if should_check or done % STEPS_PER_TURN == 0:
                pass_turn(until_device_is_done=should_check)
            if should_check and not (loss := step.total_loss.item() / done) < trainable.divergence_loss:
                raise DivergedError(f"the loss was {loss:.4g} in epoch {epoch + 1}, by step {done}")
            if number == STEPS_BEFORE_STUCK and trainable.is_stuck():
                yield Epoch(epoch + 1, step.total_loss.item() / done, time.perf_counter() - started, is_stuck=True)
                return
            if checkpoints.hooks.is_due():
                seconds = time.perf_counter() - started
                checkpoints.save(step, Position(epoch, done, seconds))
                started = time.perf_counter() - seconds
        if epoch == trainable.settings.epochs - 1:
            step.adopt_averages()
        yield Epoch(epoch + 1, step.total_loss.item() / trainable.per_epoch, time.perf_counter() - started)


def stepper(trainable: Trainable) -> tuple[Step, Callable[[], None]]:
    """Return the training step and the function that runs it."""
    step = Step(trainable, mixed_precision(trainable))
    return step, replayed(step)


def replayed(step: Step) -> Callable[[], None]:
    """Return the function that runs the step. On a GPU it captures a new graph when it is first called."""
    if step.device.type != "cuda" or not getattr(step.trainable.model, "is_capturable", True):
        return step
    return GraphedStep(step, step.reset_after_failed_capture, step.device)
