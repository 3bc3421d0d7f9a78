"""One step of training. It never waits for the device and keeps its state there, so a CUDA graph can replay it."""

import torch
from torch.nn import functional

from nasflow.models.convnet import ConvNet
from nasflow.spec import Training
from nasflow.training.batches import DeviceImages


class Step:
    def __init__(self, model: ConvNet, images: DeviceImages, settings: Training, precision: torch.dtype | None) -> None:
        self.model, self.images, self.settings, self.precision = model, images, settings, precision
        self.device = device = images.pixels.device
        self.count = min(len(images), settings.limit or len(images))
        self.batch_size = min(settings.batch_size, self.count)
        self.per_epoch = self.count // self.batch_size
        self.position = torch.zeros(1, dtype=torch.long, device=device)
        self.order = torch.zeros(self.per_epoch, self.batch_size, dtype=torch.long, device=device)
        # Fused SGD reads its rate as a float on a GPU and as a double on the CPU.
        self.rates = torch.zeros(
            self.per_epoch, dtype=torch.float if self.order.is_cuda else torch.double, device=device
        )
        self.total_loss = torch.zeros((), device=device)
        self.optimiser = torch.optim.SGD(
            model.parameters(),
            settings.lr,
            momentum=settings.momentum,
            nesterov=settings.momentum > 0,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        # Fused SGD fills these in its first step, and leaves garbage in them if the scaler skips that step.
        for weights in model.parameters():
            self.optimiser.state[weights]["momentum_buffer"] = torch.zeros_like(weights)
        self.scaler = torch.amp.GradScaler(device.type, enabled=precision == torch.float16)

    def begin_epoch(self, rates: list[float]) -> None:
        self.model.train()
        self.order.copy_(self.images.shuffled(self.count, self.batch_size))
        self.rates.copy_(torch.tensor(rates, dtype=self.rates.dtype))
        self.position.zero_()
        self.total_loss.zero_()

    def __call__(self) -> None:
        chosen = self.order.index_select(0, self.position)[0]
        inputs, labels = self.images.batch(chosen, self.settings.flip, self.settings.shift)
        with torch.autocast(self.device.type, self.precision, enabled=self.precision is not None):
            loss = functional.cross_entropy(self.model(inputs), labels)
        self.scaler.scale(loss).backward()
        self.optimiser.param_groups[0]["lr"] = self.rates.index_select(0, self.position)[0]
        self.scaler.step(self.optimiser)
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
