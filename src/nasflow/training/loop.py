"""Training and evaluating a classifier."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from nasflow.spec import Training
from nasflow.training.batches import DeviceImages

WARM_UP_SHARE = 0.15


class DivergedError(Exception):
    pass


class Epoch(NamedTuple):
    number: int  # from 1
    loss: float
    seconds: float


def train(model: nn.Module, images: DeviceImages, settings: Training) -> Iterator[Epoch]:
    """Yields after each epoch. What the caller does then is not timed."""
    device = images.pixels.device
    count = min(len(images), settings.limit or len(images))
    batch_size = min(settings.batch_size, count)
    steps = count // batch_size
    optimiser = torch.optim.SGD(
        model.parameters(),
        settings.lr,
        momentum=settings.momentum,
        nesterov=settings.momentum > 0,
        weight_decay=settings.weight_decay,
        fused=True,
    )
    # Fused SGD fills these in its first step, and leaves garbage in them if the scaler skips that step.
    for weights in model.parameters():
        optimiser.state[weights]["momentum_buffer"] = torch.zeros_like(weights)
    precision = mixed_precision(device)
    scaler = torch.amp.GradScaler(device.type, enabled=precision == torch.float16)
    for epoch in range(settings.epochs):
        started = time.perf_counter()
        model.train()
        total = torch.zeros((), device=device)
        batches = images.epoch(count, batch_size, settings.flip, settings.shift)
        for step, (inputs, labels) in enumerate(batches, start=epoch * steps):
            optimiser.param_groups[0]["lr"] = settings.lr * rate_factor(step, settings.epochs * steps)
            with torch.autocast(device.type, precision, enabled=precision is not None):
                loss = functional.cross_entropy(model(inputs), labels)
            scaler.scale(loss).backward()
            scaler.step(optimiser)
            scaler.update()
            optimiser.zero_grad()
            total += loss.detach()
        mean_loss = total.item() / steps  # the epoch's one wait for the device
        if not math.isfinite(mean_loss):
            raise DivergedError(f"the loss was {mean_loss} in epoch {epoch + 1}")
        yield Epoch(epoch + 1, mean_loss, time.perf_counter() - started)


@torch.inference_mode()
def accuracy(model: nn.Module, images: DeviceImages, batch_size: int) -> float:
    """Without mixed precision, since that is how the saved weights will be used."""
    model.eval()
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
