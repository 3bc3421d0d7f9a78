"""One step of training."""

from typing import Any

import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from nasflow.training.optimiser import Optimiser, parameter_groups
from nasflow.training.trainable import Trainable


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
