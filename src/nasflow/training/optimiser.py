"""The optimiser of a training, which is torch's fused SGD, Adam or AdamW."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from nasflow.training.settings import Training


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


class Optimiser:
    """Torch's fused update functions with their state, behind the interface that a gradient scaler expects.

    Torch's own optimiser classes import its compiler, which would add over a second to the start of every worker.
    """

    _step_supports_amp_scaling = True  # The scaler then sets `grad_scale` and `found_inf` during a step.

    def __init__(self, groups: list[dict[str, Any]], settings: Training) -> None:
        self.param_groups, self.settings = groups, settings
        # The state starts as zeros, so that a checkpoint has tensors to be restored into. Checkpoints store its names.
        self.state: dict[Tensor, dict[str, Tensor]] = {}
        for weights in (tensor for group in groups for tensor in group["params"]):
            if settings.optimiser == "sgd":
                self.state[weights] = {"momentum": torch.zeros_like(weights)} if settings.momentum else {}
            else:
                averages = {name: torch.zeros_like(weights) for name in ("mean", "square")}
                self.state[weights] = averages | {"steps": torch.zeros((), device=weights.device)}

    @torch.no_grad()
    def step(self) -> None:
        """Update the weights that have gradients, each at its group's rate `lr`."""
        settings = self.settings
        for group in self.param_groups:
            weights = [tensor for tensor in group["params"] if tensor.grad is not None]
            # The updates take a list for each kind of state. "largest" is AMSGrad's, and stays empty.
            names = ["momentum"] if settings.optimiser == "sgd" else ["mean", "square", "largest", "steps"]
            state: Any = [[self.state[each][name] for each in weights if name in self.state[each]] for name in names]
            options = {"lr": group["lr"], "weight_decay": settings.weight_decay, "maximize": False, "fused": True}
            options |= {name: getattr(self, name, None) for name in ("grad_scale", "found_inf")}
            if settings.optimiser == "sgd":
                options |= {"momentum": settings.momentum, "dampening": 0, "nesterov": settings.momentum > 0}
            else:
                options |= {"beta1": settings.momentum, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}
                options |= {"decoupled_weight_decay": settings.optimiser == "adamw"}
            update: Any = sgd if settings.optimiser == "sgd" else adam
            update(weights, [tensor.grad for tensor in weights], *state, **options)

    def zero_grad(self) -> None:
        for weights in self.state:
            weights.grad = None
