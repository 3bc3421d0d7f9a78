"""One step of training, and its optimiser."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd
from torch.optim.swa_utils import get_ema_multi_avg_fn

from nasflow.training.settings import Training
from nasflow.training.trainable import Trainable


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


class Step:
    """One training step as a callable: the forward pass, the backward pass and the optimiser's update.

    The step keeps its state on the device and never synchronises with the host, so a CUDA graph can replay it.
    """

    def __init__(self, trainable: Trainable, precision: torch.dtype | None) -> None:
        self.trainable, self.precision = trainable, precision
        settings = trainable.settings
        self.device = device = trainable.device
        self.weights = [weights for weights in trainable.model.parameters() if weights.requires_grad]
        # The index of the current step within its epoch selects the batch and the learning rate.
        self.position = torch.zeros(1, dtype=torch.long, device=device)
        # A fused optimiser reads its rate as a float on a GPU and as a double on the CPU.
        self.rates = torch.zeros(
            trainable.per_epoch, dtype=torch.float if self.position.is_cuda else torch.double, device=device
        )
        self.total_loss = torch.zeros((), device=device)
        self.optimiser: Any = Optimiser(parameter_groups(trainable.model, settings.rate_ratio), settings)
        self.scaler = torch.amp.GradScaler(device.type, enabled=precision == torch.float16)
        # The moving average covers batch norm's running statistics too, so that they match the averaged weights.
        state = trainable.model.state_dict().values() if settings.average else []
        self.live_tensors = [tensor for tensor in state if tensor.is_floating_point()]
        self.averages = [tensor.clone() for tensor in self.live_tensors]
        span_steps = max(1, settings.average * settings.epochs * trainable.per_epoch)
        self.update_averages = get_ema_multi_avg_fn(1 - 1 / span_steps)

    def begin_epoch(self, rates: list[float]) -> None:
        """Reset the position and the total loss, and load the learning rates of the epoch's steps."""
        self.trainable.model.train()
        self.trainable.begin_epoch()
        self.rates.copy_(torch.tensor(rates, dtype=self.rates.dtype))
        self.position.zero_()
        self.total_loss.zero_()

    def __call__(self) -> None:
        with torch.autocast(self.device.type, self.precision, enabled=self.precision is not None):
            loss = self.trainable.loss(self.position)
        self.scaler.scale(loss * self.trainable.loss_weight).backward()
        if clip := self.trainable.settings.clip:
            self.scaler.unscale_(self.optimiser)
            nn.utils.clip_grad_norm_(self.weights, clip)
        for group in self.optimiser.param_groups:
            group["lr"] = self.rates.index_select(0, self.position)[0] * group["scale"]
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        if self.averages:
            self.update_averages(self.averages, self.live_tensors, None)
        self.total_loss += loss.detach()
        self.position += 1

    def adopt_averages(self) -> None:
        """Replace the weights with their moving average, if one is kept."""
        for tensor, average in zip(self.live_tensors, self.averages, strict=True):
            tensor.copy_(average)

    def reset_after_failed_capture(self) -> None:
        """Clear the Python state that a failed graph capture left behind. The capture changed nothing on the device."""
        self.optimiser.zero_grad()
        for name in ("grad_scale", "found_inf"):  # the scaler sets these on the optimiser during a step
            vars(self.optimiser).pop(name, None)
        state = self.scaler.state_dict()
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.scaler.is_enabled())
        self.scaler.load_state_dict(state)
