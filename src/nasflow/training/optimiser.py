"""Building the optimiser of a training, which is torch's fused SGD, Adam or AdamW."""

import warnings
from typing import Any

import torch

from nasflow.training.settings import Training

# Torch warns when a capturable optimiser steps outside a CUDA graph, which the first step on a GPU does on purpose.
warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")


def parameter_groups(network: Any, rate_ratio: float) -> list[dict[str, Any]]:
    """Return the optimiser's parameter groups, each with the `scale` that multiplies its learning rate.

    A network that has a `rate_scales` method gets a group for each part that it lists. Any other network is one group.
    """
    parts = network.rate_scales(rate_ratio) if hasattr(network, "rate_scales") else [(network, 1)]
    groups = [
        {"params": [weights for weights in part.parameters() if weights.requires_grad], "scale": scale}
        for part, scale in parts
    ]
    return [group for group in groups if group["params"]]


def make_optimiser(groups: list[dict[str, Any]], settings: Training) -> torch.optim.Optimizer:
    """Build the optimiser, and create its state as zeros instead of leaving that to the first step.

    A checkpoint needs existing tensors to be restored into. Also, fused SGD would leave its momentum uninitialised if
    the gradient scaler skipped the first step.
    """
    weights = [tensor for group in groups for tensor in group["params"]]
    momentum, decay, device = settings.momentum, settings.weight_decay, weights[0].device
    optimiser: torch.optim.Optimizer
    if settings.optimiser != "sgd":
        on_gpu = device.type == "cuda"
        optimiser = (torch.optim.Adam if settings.optimiser == "adam" else torch.optim.AdamW)(
            groups, betas=(momentum, 0.999), weight_decay=decay, fused=True, capturable=on_gpu
        )
        for tensor in weights:
            averages = {name: torch.zeros_like(tensor) for name in ("exp_avg", "exp_avg_sq")}
            optimiser.state[tensor] = averages | {"step": torch.zeros((), device=device)}
    else:
        optimiser = torch.optim.SGD(groups, momentum=momentum, weight_decay=decay, nesterov=momentum > 0, fused=True)
        for tensor in weights if momentum else []:
            optimiser.state[tensor] = {"momentum_buffer": torch.zeros_like(tensor)}
    return optimiser
