"""One step of training. It never waits for the device and keeps its state there, so a CUDA graph can replay it."""

from typing import Any

import torch
from torch import nn

from nasflow.training.optimiser import Optimiser
from nasflow.training.task import Task


class Step:
    def __init__(self, task: Task, precision: torch.dtype | None) -> None:
        self.task, self.precision = task, precision
        self.device = device = task.device
        self.weights = list(task.model.parameters())
        self.position = torch.zeros(1, dtype=torch.long, device=device)
        # A fused optimiser reads its rate as a float on a GPU and as a double on the CPU.
        self.rates = torch.zeros(
            task.per_epoch, dtype=torch.float if self.position.is_cuda else torch.double, device=device
        )
        self.total_loss = torch.zeros((), device=device)
        self.optimiser: Any = Optimiser(self.weights, task.settings)
        self.scaler = torch.amp.GradScaler(device.type, enabled=precision == torch.float16)

    def begin_epoch(self, rates: list[float]) -> None:
        self.task.model.train()
        self.task.begin_epoch()
        self.rates.copy_(torch.tensor(rates, dtype=self.rates.dtype))
        self.position.zero_()
        self.total_loss.zero_()

    def __call__(self) -> None:
        with torch.autocast(self.device.type, self.precision, enabled=self.precision is not None):
            loss = self.task.loss(self.position)
        self.scaler.scale(loss * self.task.loss_weight).backward()
        if clip := self.task.settings.clip:
            self.scaler.unscale_(self.optimiser)
            nn.utils.clip_grad_norm_(self.weights, clip)
        self.scaler.step(self.optimiser, self.rates.index_select(0, self.position)[0])
        self.scaler.update()
        self.optimiser.zero_grad()
        self.total_loss += loss.detach()
        self.position += 1

    def forget(self) -> None:
        """Drops what an unfinished capture left in Python objects. On the device it has changed nothing."""
        self.optimiser.zero_grad()
        for name in ("grad_scale", "found_inf"):  # the scaler lends these to the optimiser
            vars(self.optimiser).pop(name, None)
        state = self.scaler.state_dict()
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.scaler.is_enabled())
        self.scaler.load_state_dict(state)
