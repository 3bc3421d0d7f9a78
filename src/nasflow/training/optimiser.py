"""Torch's fused SGD and Adam."""

import warnings

import torch
from torch import nn

from nasflow.training.settings import Training

# The first step on a GPU runs outside the CUDA graph on purpose.
warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")


def make_optimiser(weights: list[nn.Parameter], settings: Training) -> torch.optim.Optimizer:
    """Build the optimiser with its state already at zero.

    A checkpoint is restored into that state, and fused SGD would leave garbage in state that it made itself if the
    gradient scaler skipped the first step.
    """
    momentum, decay, device = settings.momentum, settings.weight_decay, weights[0].device
    optimiser: torch.optim.Optimizer
    if settings.optimiser == "adam":
        on_gpu = device.type == "cuda"
        optimiser = torch.optim.Adam(
            weights, betas=(momentum, 0.999), weight_decay=decay, fused=True, capturable=on_gpu
        )
        for each in weights:
            averages = {name: torch.zeros_like(each) for name in ("exp_avg", "exp_avg_sq")}
            optimiser.state[each] = averages | {"step": torch.zeros((), device=device)}
    else:
        optimiser = torch.optim.SGD(weights, momentum=momentum, weight_decay=decay, nesterov=momentum > 0, fused=True)
        for each in weights if momentum else []:
            optimiser.state[each] = {"momentum_buffer": torch.zeros_like(each)}
    return optimiser
