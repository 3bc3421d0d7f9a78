"""Distillation: training a classifier so that its features predict a teacher's outputs for each image.

The teacher sees each image once, whole, before the training starts. A step therefore costs no more with a teacher.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class Student(nn.Module):
    """A network in training, with a linear projection from its features to the teacher's outputs.

    A network that has no `features_and_logits` method has its logits projected.
    """

    def __init__(self, network: nn.Module, targets: Tensor, classes: int) -> None:
        """Wrap the network. `targets` has a row for each training image."""
        super().__init__()
        self.network: Any = network
        self.targets, self.is_capturable = targets, getattr(network, "is_capturable", True)
        self.has_features = hasattr(network, "features_and_logits")
        self.projection = nn.Linear(
            self.network.classifier.in_features if self.has_features else classes, targets.shape[1]
        )
        self.batch_targets: Tensor | None = None

    def forward(self, image: Tensor) -> Tensor:
        logits: Tensor = self.network(image)
        return logits

    def feed(self, chosen: Tensor) -> None:
        """Select the targets of the next batch. They keep their address, so that a CUDA graph can read them."""
        rows = self.targets[chosen.to(self.targets.device)].float()
        self.batch_targets = rows if self.batch_targets is None else self.batch_targets.copy_(rows)

    def logits_and_distance(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Return a batch's logits, and the mean cosine distance from its projected features to its targets."""
        assert self.batch_targets is not None
        features, logits = self.network.features_and_logits(image) if self.has_features else [self.network(image)] * 2
        return logits, 1 - functional.cosine_similarity(self.projection(features).float(), self.batch_targets).mean()

    def rate_scales(self, decay: float) -> list[tuple[nn.Module, float]]:
        parts = self.network.rate_scales(decay) if hasattr(self.network, "rate_scales") else [(self.network, 1)]
        return [(self.projection, 1), *parts]


def joined_targets(outputs: list[Tensor]) -> Tensor:
    """Join several teachers' outputs for the same images, so that each teacher has the same weight."""
    parts = []
    for each in outputs:
        variance, mean = torch.var_mean(each.float(), 0, correction=0)
        parts.append(((each - mean) / ((variance + 0.1 * variance.mean() + 1e-12) * each.shape[1]).sqrt()).half())
    return torch.cat(parts, 1)
