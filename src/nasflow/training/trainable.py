"""The interface between the training loop and a task."""

from typing import Protocol

import torch
from torch import Tensor, nn

from nasflow.data.images import Split
from nasflow.records.trial import Result
from nasflow.training.settings import Training


class DivergedError(Exception):
    """A network's loss has exploded, or its outputs are not finite."""

    pass


class Trainable(Protocol):
    """A network together with its batches, its loss and its score, as the training loop needs them."""

    device: torch.device
    per_epoch: int  # the number of steps in an epoch
    per_step: int  # the number of examples in a step
    loss_weight: float  # the factor by which the mean loss is multiplied before the backward pass
    divergence_loss: float  # the mean loss at which training counts as diverged
    suits_cpu_bfloat16: bool  # whether bfloat16 would save time on a CPU that has it

    @property
    def settings(self) -> Training: ...

    @property
    def model(self) -> nn.Module: ...

    @property
    def carried(self) -> Tensor:
        """The state, apart from the model, that is carried from step to step within an epoch. Checkpoints save it."""

    def compile(self, precision: torch.dtype | None) -> bool:
        """Compile the network if the training is long enough to repay that, and return whether it was compiled."""

    def begin_epoch(self) -> None: ...

    def feed(self, position: int) -> None:
        """Do the host's part of a step, such as copying a batch to the device. A CUDA graph cannot replay this part."""

    def loss(self, position: Tensor) -> Tensor:
        """Return the mean loss of the epoch's batch at this position.

        So that a CUDA graph can replay it, the method must keep its state on the device and never synchronise.
        """

    def is_stuck(self) -> bool:
        """Return whether no gradient reaches the network, so that more training would not change its score."""

    def score(self, split: Split) -> float:
        """Score the network on a split without dropout or mixed precision, as the saved weights will be used."""

    def test(self, result: Result) -> None:
        """Score the network on the test split, and record the score, its interval and any mistakes in the result."""
