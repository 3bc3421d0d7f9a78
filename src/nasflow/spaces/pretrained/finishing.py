"""Scoring a network during its fine-tuning, and finishing it after the last epoch.

On little data, fine-tuning fits the classifier to augmented crops and forgets features that new photos need. Finishing
repairs both: it moves the weights part of the way back, and fits the classifier again in closed form.
"""

from collections.abc import Callable
from copy import deepcopy
from math import ceil

import torch
from torch import Tensor, nn

from nasflow.records.metric import Metric
from nasflow.spaces.pretrained.features import BATCH
from nasflow.spaces.pretrained.network import Model
from nasflow.spaces.pretrained.ridge import fit_head
from nasflow.tasks.images.batches import DeviceImages
from nasflow.tasks.images.classification import Classification

# Finishing tries each of these shares of the way back to the weights that the training started from.
RETURNS = (0.4, 0.0)
STATISTICS_IMAGES, STATISTICS_BATCH = 512, 32


class Finisher:
    """Scores one training on the validation split. It must be created before the training's first step."""

    def __init__(
        self, training: Classification, images: DeviceImages, count: int, metric: Metric, pulse: Callable[[], None]
    ) -> None:
        """Remember the start. `images` are the training images at the network's own size; `count` of them are used."""
        assert isinstance(training.model, Model)
        self.training, self.network, self.start = training, training.model, deepcopy(training.model.state_dict())
        self.images, self.count, self.metric, self.pulse = images, count, metric, pulse

    @torch.no_grad()
    def __call__(self, is_last: bool) -> float:
        """Return the network's score. After the last epoch, first give it the finishing that scores best, if any."""
        self._retake_statistics()
        best_score, trained = self.training.score("validation"), deepcopy(self.network.state_dict())
        best = trained
        for share in RETURNS if is_last else ():
            self.network.load_state_dict(
                {
                    name: tensor.lerp(self.start[name], share) if tensor.is_floating_point() else tensor
                    for name, tensor in trained.items()
                }
            )
            self._refit_classifier()
            if not self.metric.beats(best_score, score := self.training.score("validation")):
                best_score, best = score, deepcopy(self.network.state_dict())
        self.network.load_state_dict(best)
        return best_score

    def _retake_statistics(self) -> None:
        """Give the batch norms in training the statistics of whole images, which differ much from those of crops.

        A batch norm in training reads none of its statistics, so this does not change how the training goes on.
        """
        layers = [each for each in self.network.train().modules() if isinstance(each, nn.BatchNorm2d) and each.training]
        momenta, count = [layer.momentum for layer in layers], min(self.count, STATISTICS_IMAGES)
        self.network.eval()
        for layer in layers:
            layer.reset_running_stats()
            layer.train().momentum = None  # None makes batch norm weight all batches equally.
        for pixels in self.images.pixels[:count].tensor_split(ceil(count / STATISTICS_BATCH)) if layers else []:
            self._features(pixels)
        for layer, momentum in zip(layers, momenta, strict=True):
            layer.eval().momentum = momentum

    def _refit_classifier(self) -> None:
        batch = BATCH * (8 if self.images.device.type == "cuda" else 1)
        features = torch.cat([self._features(pixels) for pixels in self.images.pixels[: self.count].split(batch)])
        labels = self.images.labels[: self.count].to(features.device)
        fit_head(features, labels, self.training.classes, self.pulse).put_in(self.network)

    def _features(self, pixels: Tensor) -> Tensor:
        self.pulse()
        inputs = self.images.prepared(pixels.to(self.images.device), self.training.settings, at_random=False)
        return self.network.pooled_features(inputs)
