"""The learning rate of each step."""

import math

from nasflow.training.settings import Training

WARM_UP_SHARE = 0.15  # the fraction of all steps during which the learning rate rises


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
