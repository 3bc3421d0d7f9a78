"""Turning a budget of compute into epochs.

Time is estimated from a network's size, and never measured, so that a search decides alike on every machine and after
a kill. The constants were fitted to MobileNets, ResNet-18 and ConvNeXt-Tiny on one core of an AMD EPYC.
"""

from collections.abc import Sequence
from math import sqrt

from nasflow.training.settings import Training

MULTIPLY_ADDS_A_SECOND = 36e9
PIXEL_COST = 3000  # Augmentation and the layers that multiply nothing cost about this much for each pixel.
TRAINING_COST = 4.5  # Training a stage costs this many times as much as running it.
GPU_SPEED = 40  # A GPU counts as this many cores.

# By default a share of compute is this long for each training image. A GPU does GPU_EFFORT times the work.
SECONDS_AN_IMAGE, GPU_EFFORT = 0.035, 4
FEW_IMAGES, MANY_IMAGES = 500, 2000  # Fewer images get the time of FEW_IMAGES. Above MANY_IMAGES it grows more slowly.
# A share of compute buys at most this many epochs by default, and at most the second number with `budget.hours`.
MAX_EPOCHS, MAX_EPOCHS_IN_HOURS = 20, 250


def image_seconds(stage_multiply_adds: Sequence[int], pixels: int, frozen: int) -> float:
    """Estimate the seconds that one core takes to train a network on one image, with `frozen` stages only run."""
    work = sum(stage_multiply_adds[:frozen]) + TRAINING_COST * sum(stage_multiply_adds[frozen:])
    return (work + PIXEL_COST * pixels * (2 if frozen else 3)) / MULTIPLY_ADDS_A_SECOND


def with_affordable_epochs(
    training: Training, seconds_each: float, images: int, shares: int, share_seconds: float | None, on_gpu: bool
) -> Training:
    """Return the training with the epochs that its shares of compute buy, at `seconds_each` for an image.

    Less than one epoch becomes one epoch on a part of the images. A final training, which has several shares, always
    sees them all.
    """
    images = min(images, training.limit or images)
    if share_seconds:
        seconds, most = share_seconds * (GPU_SPEED if on_gpu else 1), MAX_EPOCHS_IN_HOURS
    else:
        counted = max(FEW_IMAGES, min(images, sqrt(images * MANY_IMAGES)))
        seconds, most = SECONDS_AN_IMAGE * counted * (GPU_EFFORT if on_gpu else 1), MAX_EPOCHS
    affordable = int(shares * seconds / seconds_each)
    if affordable < images and shares == 1:
        return training.changed({"epochs": 1, "limit": max(affordable, training.batch_size)})
    return training.changed({"epochs": max(1, min(shares * most, round(affordable / images)))})
