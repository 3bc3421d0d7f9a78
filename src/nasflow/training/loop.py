"""Training and evaluating a classifier."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import nn

from nasflow.models.convnet import ConvNet
from nasflow.spec import Training
from nasflow.training.batches import DeviceImages
from nasflow.training.graph import Replayed
from nasflow.training.step import Step

WARM_UP_SHARE = 0.15
GPU_EVALUATION_PIXELS = 256 * 32 * 32  # in a batch; with fewer, launching the kernels takes longer than running them


class DivergedError(Exception):
    pass


class Epoch(NamedTuple):
    number: int  # from 1
    loss: float
    seconds: float


def train(model: ConvNet, images: DeviceImages, settings: Training) -> Iterator[Epoch]:
    """Yields after each epoch. What the caller does then is not timed."""
    device = images.pixels.device
    step = Step(model, images, settings, mixed_precision(device))
    advance = Replayed(step, step.forget, device) if device.type == "cuda" else step
    steps = step.per_epoch
    for epoch in range(settings.epochs):
        started = time.perf_counter()
        numbers = range(epoch * steps, (epoch + 1) * steps)
        step.begin_epoch([settings.lr * rate_factor(number, settings.epochs * steps) for number in numbers])
        for _ in numbers:
            advance()
        mean_loss = step.total_loss.item() / steps  # the epoch's one wait for the device
        if not math.isfinite(mean_loss):
            raise DivergedError(f"the loss was {mean_loss} in epoch {epoch + 1}")
        yield Epoch(epoch + 1, mean_loss, time.perf_counter() - started)


@torch.inference_mode()
def accuracy(model: nn.Module, images: DeviceImages, batch_size: int) -> float:
    """Without mixed precision, since that is how the saved weights will be used."""
    model.eval()
    if images.pixels.is_cuda:
        most = max(batch_size, GPU_EVALUATION_PIXELS // math.prod(images.pixels.shape[1:3]))
        batch_size = math.ceil(len(images) / math.ceil(len(images) / most))  # cuDNN plans anew for each batch size
    correct = torch.zeros((), dtype=torch.long, device=images.pixels.device)
    finite = torch.ones_like(correct, dtype=torch.bool)
    for inputs, labels in images.in_order(batch_size):
        logits = model(inputs)
        correct += (logits.argmax(1) == labels).sum()
        finite &= logits.isfinite().all()
    if not finite:
        raise DivergedError("the network's outputs are not finite")
    return int(correct) / len(images)


def rate_factor(step: int, steps: int) -> float:
    """A linear warm-up, then a linear fall towards zero."""
    warm_up = math.ceil(WARM_UP_SHARE * steps)
    return min((step + 1) / warm_up, (steps - step) / (steps - warm_up + 1))


def mixed_precision(device: torch.device) -> torch.dtype | None:
    if device.type != "cuda":
        return None
    has_bfloat16 = torch.cuda.get_device_capability(device)[0] >= 8
    return torch.bfloat16 if has_bfloat16 else torch.float16
