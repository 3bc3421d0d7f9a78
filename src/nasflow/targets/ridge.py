"""The linear probe: a ridge regression from pooled features to a network's outputs, solved in closed form."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

# These ridge penalties are tried, as multiples of the mean eigenvalue of the features' Gram matrix.
PENALTIES = [10 ** (power / 2) for power in range(-4, 5)]
# These factors are tried for turning the regression's outputs into logits.
SCALES = [1.5**power for power in range(13)]
MAX_LEFT_OUT = 2000  # By default, the leave-one-out loss is computed on at most this many examples.
# This fraction of the mean variance is added to each feature's, so that a nearly constant feature is not amplified.
VARIANCE_FLOOR = 0.1


def floored_std(variance: Tensor) -> Tensor:
    """Return the divisors that standardise features with these variances."""
    return (variance + VARIANCE_FLOOR * variance.mean() + 1e-12).sqrt()


class Head(NamedTuple):
    """A linear layer, and the statistics that standardise its features."""

    mean: Tensor
    std: Tensor
    weight: Tensor
    bias: Tensor
    left_out: Tensor  # Each of the first examples would get these outputs if the fit had left it out.

    def outputs(self, features: Tensor) -> Tensor:
        return functional.linear((features - self.mean) / self.std, self.weight, self.bias)

    def scaled(self, scale: Tensor | float, shift: Tensor | float = 0) -> "Head":
        """Return the head whose outputs are multiplied and then shifted, each by one number or by one for each."""
        weight, bias, left_out = (self.weight.T * scale).T, self.bias * scale + shift, self.left_out * scale + shift
        return self._replace(weight=weight, bias=bias, left_out=left_out)


class Regression:
    """The features of some examples, decomposed once so that each penalty is cheap to try."""

    def __init__(self, features: Tensor, pulse: Callable[[], None] = lambda: None, most: int = MAX_LEFT_OUT) -> None:
        variance, self.mean = torch.var_mean(features, 0, correction=0)
        self.std, self.pulse = floored_std(variance), pulse
        self.inputs = inputs = ((features - self.mean) / self.std).double()
        # Find the inputs' right singular vectors by diagonalising the smaller of the two Gram matrices.
        if len(inputs) < inputs.shape[1]:
            self.eigenvalues, left = torch.linalg.eigh(inputs @ inputs.T)
            self.right = inputs.T @ left / self.eigenvalues.clamp_(min=1e-9).sqrt()
        else:
            self.eigenvalues, self.right = torch.linalg.eigh(inputs.T @ inputs)
        self.components = inputs[:most] @ self.right

    def heads(self, targets: Tensor) -> Iterator[Head]:
        """Yield the fit to the targets, which have a column for each output, under each penalty."""
        targets = targets.double()
        means, correlations = targets.mean(0), self.right.T @ (self.inputs.T @ targets)
        first = targets[: len(self.components)]
        for relative in PENALTIES:
            self.pulse()
            divisors = self.eigenvalues + relative * max(float(self.eigenvalues.mean()), 1e-6)
            shrunk = self.components / divisors
            leverage = (shrunk * self.components).sum(1, keepdim=True) + 1 / len(targets)
            # Ridge regression has a closed form for the prediction that each example would get if it were left out.
            left_out = first - (first - means - shrunk @ correlations) / (1 - leverage).clamp(min=1e-9)
            weight = (self.right / divisors) @ correlations
            yield Head(self.mean, self.std, weight.T.float(), means.float(), left_out.float())

    def fitted(self, targets: Tensor) -> Head:
        """Return the fit with the least leave-one-out squared error."""
        first = targets[: len(self.components)]
        return min(self.heads(targets), key=lambda head: float((head.left_out - first).square().mean()))
