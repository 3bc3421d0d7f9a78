"""The linear probe: a ridge regression from pooled features to the classes, solved in closed form."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from nasflow.spaces.pretrained.network import Model

# These ridge penalties are tried, as multiples of the mean eigenvalue of the features' Gram matrix.
PENALTIES = [10 ** (power / 2) for power in range(-4, 5)]
# These factors are tried for turning the regression's outputs into logits.
SCALES = [1.5**power for power in range(13)]
MAX_LEFT_OUT = 2000  # the most examples on which the leave-one-out loss is computed
# This fraction of the mean variance is added to each feature's, so that a nearly constant feature is not amplified.
VARIANCE_FLOOR = 0.1


class Head(NamedTuple):
    """A linear classifier, and the statistics that standardise its features."""

    mean: Tensor
    std: Tensor
    weight: Tensor
    bias: Tensor

    def logits(self, features: Tensor) -> Tensor:
        return functional.linear((features - self.mean) / self.std, self.weight, self.bias)

    def put_in(self, network: Model) -> None:
        tensors = {"feature_mean": self.mean, "feature_std": self.std}
        network.load_state_dict(tensors | {"classifier.weight": self.weight, "classifier.bias": self.bias}, False)


def fit_head(features: Tensor, labels: Tensor, classes: int, pulse: Callable[[], None] = lambda: None) -> Head:
    """Fit a classifier whose logits suit a cross-entropy loss, so that fine-tuning can start from it.

    The penalty and the scale of the logits are those with the least leave-one-out loss.
    """
    variance, mean = torch.var_mean(features, 0, correction=0)
    std = (variance + VARIANCE_FLOOR * variance.mean() + 1e-12).sqrt()
    inputs = ((features - mean) / std).double()
    class_priors = torch.bincount(labels, minlength=classes).double() / len(labels)
    # Find the inputs' right singular vectors by diagonalising the smaller of the two Gram matrices.
    if len(inputs) < inputs.shape[1]:
        eigenvalues, left = torch.linalg.eigh(inputs @ inputs.T)
        right = inputs.T @ left / eigenvalues.clamp_(min=1e-9).sqrt()
    else:
        eigenvalues, right = torch.linalg.eigh(inputs.T @ inputs)
    # The inputs are centred, so their products with the one-hot targets are their sums over each class.
    correlations = right.T @ inputs.new_zeros(classes, inputs.shape[1]).index_add_(0, labels, inputs).T
    components, loo_labels = inputs[:MAX_LEFT_OUT] @ right, labels[:MAX_LEFT_OUT]
    targets, choices = functional.one_hot(loo_labels, classes).double(), []
    for relative in PENALTIES:
        pulse()
        penalty = relative * max(float(eigenvalues.mean()), 1e-6)
        shrunk = components / (eigenvalues + penalty)
        leverage = (shrunk * components).sum(1, keepdim=True) + 1 / len(inputs)
        residuals = targets - class_priors - shrunk @ correlations
        # Ridge regression has a closed form for the prediction that each example would get if it were left out.
        loo_predictions = (targets - residuals / (1 - leverage).clamp(min=1e-9)).float()
        choices += [
            (float(functional.cross_entropy(scale * loo_predictions, loo_labels)), penalty, scale) for scale in SCALES
        ]
    _, penalty, scale = min(choices)
    weight = (right / (eigenvalues + penalty)) @ correlations
    return Head(mean, std, (scale * weight.T).float(), (scale * class_priors).float())
