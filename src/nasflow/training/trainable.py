"""What the training loop needs of a network and its data."""

from typing import Protocol

import torch
from torch import Tensor, nn

from nasflow.data.images import Split
from nasflow.records.trial import ClassErrors
from nasflow.training.settings import Training


class DivergedError(Exception):
    pass


class Trainable(Protocol):
    device: torch.device
    per_epoch: int  # steps
    per_step: int  # examples
    loss_weight: float  # what the mean loss is multiplied by for its gradient
    exploded: float  # a mean loss that only a hopeless network reaches

    @property
    def settings(self) -> Training: ...

    @property
    def model(self) -> nn.Module: ...

    @property
    def carried(self) -> Tensor:
        """What it holds from one step of an epoch to the next, besides the model."""

    def begin_epoch(self) -> None: ...

    def feed(self, position: int) -> None:
        """The host's part of a step, which no CUDA graph can replay."""

    def loss(self, position: Tensor) -> Tensor:
        """Of the epoch's batch at this position. It never waits for the device, and keeps its state there."""

    def score(self, split: Split) -> float:
        """Without dropout or mixed precision, since that is how the saved weights will be used."""

    def test(self) -> tuple[float, list[ClassErrors] | None]:
        """Return the score on the test split, and a classifier's errors in each class."""
