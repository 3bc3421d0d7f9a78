"""Torch's fused SGD and Adam, through their functions. Their classes import its compiler, which takes a pod seconds."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from nasflow.training_spec import Training


class Optimiser:
    """It has what a GradScaler needs of one."""

    _step_supports_amp_scaling = True

    def __init__(self, weights: list[nn.Parameter], settings: Training) -> None:
        self.weights, self.settings = weights, settings
        self.param_groups = [{"params": weights}]
        # From the start, since fused SGD would leave garbage in them if the scaler skipped its first step.
        names = ["mean", "square"] if settings.optimiser == "adam" else ["momentum"] * (settings.momentum > 0)
        self.state = {name: [torch.zeros_like(each) for each in weights] for name in names}
        if settings.optimiser == "adam":
            self.state["steps"] = [torch.zeros((), device=each.device) for each in weights]

    @torch.no_grad()
    def step(self, rate: Tensor) -> None:
        gradients = {at: each.grad for at, each in enumerate(self.weights) if each.grad is not None}
        state = {name: [tensors[at] for at in gradients] for name, tensors in self.state.items()}
        pair: tuple[list[Tensor], list[Tensor]] = [self.weights[at] for at in gradients], list(gradients.values())
        momentum = self.settings.momentum
        # The scaler lends these two.
        shared: dict[str, Any] = {name: getattr(self, name, None) for name in ("grad_scale", "found_inf")}
        shared |= {"lr": rate, "weight_decay": self.settings.weight_decay, "fused": True, "maximize": False}
        if self.settings.optimiser == "adam":
            adam(
                *pair,
                state["mean"],
                state["square"],
                [],
                state["steps"],
                capturable=rate.is_cuda,
                amsgrad=False,
                beta1=momentum,
                beta2=0.999,
                eps=1e-8,
                **shared,
            )
        else:
            buffers: list[Tensor | None] = list(state.get("momentum", []))
            sgd(*pair, buffers, momentum=momentum, dampening=0, nesterov=momentum > 0, **shared)

    def zero_grad(self) -> None:
        for each in self.weights:
            each.grad = None
