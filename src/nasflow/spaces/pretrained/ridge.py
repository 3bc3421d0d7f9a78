"""The linear probe: a ridge regression from pooled features to the classes, solved in closed form."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

PENALTIES = [10 ** (power / 2) for power in range(-4, 5)]  # relative to the mean eigenvalue of the features
TEMPERATURES = [1.5**power for power in range(13)]
VARIANCE_FLOOR = 0.1  # relative to the mean variance, so that a nearly constant feature is not blown up


class Head(NamedTuple):
    """A linear classifier, and the statistics that standardise its features."""

    mean: Tensor
    std: Tensor
    weight: Tensor
    bias: Tensor

    def logits(self, features: Tensor) -> Tensor:
        return functional.linear((features - self.mean) / self.std, self.weight, self.bias)


def fit_head(features: Tensor, labels: Tensor, classes: int) -> Head:
    """Fit a classifier whose logits suit a cross-entropy loss, so that fine-tuning can start from it.

    The penalty and the scale of the logits are those with the least leave-one-out loss.
    """
    variance, mean = torch.var_mean(features, 0, correction=0)
    std = (variance + VARIANCE_FLOOR * variance.mean() + 1e-12).sqrt()
    inputs, targets = ((features - mean) / std).double(), functional.one_hot(labels, classes).double()
    shares = targets.mean(0)
    # The eigenvectors come from the smaller of the two Gram matrices. `components` is U·S of the inputs' SVD.
    if len(inputs) < inputs.shape[1]:
        eigenvalues, vectors = torch.linalg.eigh(inputs @ inputs.T)
        components = vectors * eigenvalues.clamp_(min=0).sqrt()
    else:
        eigenvalues, vectors = torch.linalg.eigh(inputs.T @ inputs)
        components = inputs @ vectors
    correlations, best = components.T @ (targets - shares), (torch.inf, 1.0, 1.0, targets)
    for relative in PENALTIES:
        penalty = relative * max(float(eigenvalues.mean()), 1e-6)
        shrunk = components / (eigenvalues + penalty)
        residuals = targets - shares - shrunk @ correlations
        leverage = (shrunk * components).sum(1, keepdim=True) + 1 / len(inputs)
        left_out = (targets - residuals / (1 - leverage).clamp(min=1e-9)).float()
        for temperature in TEMPERATURES:
            if (loss := float(functional.cross_entropy(temperature * left_out, labels))) < best[0]:
                best = loss, penalty, temperature, residuals
    _, penalty, temperature, residuals = best
    weight = residuals.T @ inputs / penalty  # ridge's normal equations, rearranged
    return Head(mean, std, (temperature * weight).float(), (temperature * shares).float())
