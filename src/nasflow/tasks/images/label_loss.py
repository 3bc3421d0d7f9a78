"""A classifier's loss on its labels: cross-entropy, with a margin against each costly mistake."""

from collections import defaultdict
from math import log

import torch
from torch import Tensor
from torch.nn import functional

from nasflow.tasks.images.batches import DeviceImages
from nasflow.tasks.images.mistake_costs import MistakeCosts


class LabelLoss:
    """The mean loss of a batch's logits.

    In training, a wrong class's logit is raised by the logarithm of what that mistake costs relative to the opposite
    mistake. The network learns to make up for that, and so moves the boundary to where the expected costs are equal.
    Weighting the examples instead loses its effect once a network fits its training images.
    """

    def __init__(self, smoothing: float, costs: MistakeCosts | None, images: DeviceImages, classes: int) -> None:
        self.smoothing, self.costs = smoothing, costs
        if costs:
            weights = costs.class_weights(torch.bincount(images.labels, minlength=classes).cpu().numpy())
            self.log_weights = torch.tensor(weights, dtype=torch.float, device=images.device).log()
            margins = _margins(costs)
            self.true, self.rival = torch.tensor([*margins], dtype=torch.long, device=images.device).view(-1, 2).T
            self.margins = torch.tensor([*margins.values()], device=images.device)

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        if not self.costs:
            return functional.cross_entropy(logits, labels, label_smoothing=self.smoothing)
        adjusted = (logits - self.log_weights).index_add(1, self.rival, (labels[:, None] == self.true) * self.margins)
        # Smoothing keeps the logits close together, so a large margin would flip the label if it applied there too.
        smoothed = -functional.log_softmax(logits.float(), 1).mean()
        return functional.cross_entropy(adjusted, labels).lerp(smoothed, self.smoothing)


def _margins(costs: MistakeCosts) -> dict[tuple[int, int], float]:
    """Return the margin for each true class and its rival. If both directions cost the same, both get a margin."""
    logs = defaultdict(float, {(label, rival): log(cost) for label, rival, cost in costs.confusions})
    pairs = sorted({*logs, *((rival, label) for label, rival in logs)})
    return {(a, b): logs[a, b] - max(0, logs[b, a] - logs[a, b]) for a, b in pairs}
