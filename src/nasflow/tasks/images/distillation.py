"""Distillation: training a network to match a teacher's predictions on the same augmented images."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor, nn

from nasflow.targets.base import Loss
from nasflow.tasks.images.augmentation import Views
from nasflow.tasks.images.batches import DeviceImages
from nasflow.tasks.images.settings import ImageTraining

TEACHER_SHARE = 0.5  # This is the weight of the teacher's predictions in the loss. The labels get the rest.


class ViewLoss(Protocol):
    """A further term of the loss, whose targets depend on the part of each image that the network sees."""

    @property
    def views(self) -> Views:
        """The views of the current batch."""

    def feed(self, rows: Tensor) -> None:
        """Choose the views of the batch that has these rows of the training split."""

    def loss(self) -> Tensor:
        """Return the term for the batch that the network has just read."""


@dataclass
class Distillation:
    """A teacher, and the buffers that hold the current batch with the teacher's predictions for it."""

    predict: Callable[
        [Tensor], Tensor
    ]  # This maps images with values from 0 to 1 to the outputs of a network like the student.
    size: tuple[int, ...]  # the height and width of the teacher's input
    buffers: list[Tensor] = field(default_factory=list)

    @torch.no_grad()
    def feed(self, images: DeviceImages, chosen: Tensor, settings: ImageTraining, views: Views | None = None) -> None:
        """Augment a batch and run the teacher on it. The results keep their addresses, for a CUDA graph's sake."""
        # The random state is used twice, so that the teacher sees the student's crops at its own resolution.
        with torch.random.fork_rng([images.device] if images.device.type == "cuda" else []):
            seen, _ = images.unnormalised(self.size).batch(chosen, settings.model_copy(update={"whiten": False}), views)
        batch = [*images.batch(chosen, settings, views), self.predict(seen).to(images.device)]
        self.buffers = self.buffers or batch
        for buffer, values in zip(self.buffers, batch, strict=True):
            buffer.copy_(values)

    def loss(self, student: nn.Module, label_loss: Loss, imitation: Loss) -> Tensor:
        inputs, labels, taught = self.buffers
        outputs = student(inputs).float()
        return label_loss(outputs, labels).lerp(imitation(outputs, taught), TEACHER_SHARE)
