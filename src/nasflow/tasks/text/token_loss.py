"""The training loss of a language model, in fewer passes over the logits than torch's cross-entropy makes."""

from typing import Any

import torch
from torch import Tensor

LEAST_PROBABILITY = 1e-37  # A smaller one would round to zero, and one token would make the mean loss infinite.


def token_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the mean cross-entropy of logits of (step, stream, vocabulary) and targets of (step, stream)."""
    if logits.dtype == torch.float16:  # It cannot hold small probabilities.
        logits = logits.float()
    with torch.autocast(logits.device.type, enabled=False):
        loss: Tensor = _CrossEntropy.apply(logits.flatten(0, 1), targets.reshape(-1, 1))
    return loss


class _CrossEntropy(torch.autograd.Function):
    """Cross-entropy whose gradient is made in place from the softmax, in the logits' own type."""

    @staticmethod
    def forward(context: Any, logits: Tensor, targets: Tensor) -> Tensor:
        gradient = logits.softmax(1)
        probability = gradient.gather(1, targets).float()
        # The target's gradient is its probability less 1. In bfloat16 the sum of the others gives that more exactly.
        gradient.scatter_(1, targets, 0)
        context.gradient = gradient.scatter_(1, targets, -gradient.sum(1, keepdim=True))
        return -probability.clamp(min=LEAST_PROBABILITY).log().mean()

    @staticmethod
    def backward(context: Any, grad_loss: Tensor) -> tuple[Tensor, None]:
        return context.gradient.mul_(grad_loss / len(context.gradient)), None
