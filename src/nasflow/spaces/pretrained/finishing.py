"""Preparing a network for its fine-tuning, scoring it on the way, and finishing it after the last epoch.

On little data, fine-tuning fits the classifier to augmented crops and forgets features that new photos need. Finishing
repairs both: it moves the weights part of the way back, and fits the classifier again in closed form. A teacher
prevents the forgetting, so a taught network keeps its weights, and gets the mean of several classifiers.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from math import ceil

import torch
from torch import Tensor, nn

from nasflow.records.metric import Metric
from nasflow.spaces.pretrained.features import BATCH
from nasflow.spaces.pretrained.network import Model
from nasflow.spaces.pretrained.teaching import FeatureTeacher
from nasflow.targets.ridge import Head, Regression
from nasflow.tasks.images.batches import DeviceImages
from nasflow.tasks.images.supervised import Supervised
from nasflow.training.trainable import DivergedError

# Finishing tries each of these shares of the way back to the weights that the training started from.
BLENDS_WITH_START = (0.4, 0.0)
STATISTICS_IMAGES, STATISTICS_BATCH = 512, 32

Weights = dict[str, Tensor]


class Finisher:
    """Scores one training on the validation split. It must be created before the training's first step."""

    @torch.no_grad()
    def __init__(
        self,
        training: Supervised,
        images: DeviceImages,
        count: int,
        metric: Metric,
        pulse: Callable[[], None],
        teacher: FeatureTeacher | None = None,
    ) -> None:
        """Remember the start, and prepare the network. The first `count` of `images` are used, at their full size."""
        assert isinstance(training.model, Model)
        self.training, self.network, self.start = training, training.model, deepcopy(training.model.state_dict())
        self.images, self.count, self.metric, self.pulse = images, count, metric, pulse
        layers = self.network.train().modules()
        self.live_norms = [layer for layer in layers if isinstance(layer, nn.BatchNorm2d) and layer.training]
        # In training, batch norm uses each batch's statistics. A classifier that was fitted to other statistics would
        # start with a huge loss, whose gradients spoil the features.
        if self.live_norms or teacher:
            self._retake_statistics()
            self._put(self._fitted(features := self._training_features()))
        self.teacher = training.view_loss = teacher
        if teacher:
            teacher.join(self.network, features, training.per_step)

    @torch.no_grad()
    def __call__(self, is_last: bool) -> float:
        """Return the network's score. After the last epoch, first give it the version that scores best."""
        if self.teacher and is_last:
            self.teacher.leave(self.network)
        self._retake_statistics()
        best_score, best = self.training.score("validation"), deepcopy(self.network.state_dict())
        for version in self._other_versions(best) if is_last else ():
            score = self.training.score("validation")
            # On a tie, prefer the version with the refitted classifier. The untrained start must score better.
            if self.metric.beats(score, best_score) or (score == best_score and version is not self.start):
                best_score, best = score, deepcopy(version)
        self.network.load_state_dict(best)
        return best_score

    def _other_versions(self, trained: Weights) -> Iterator[Weights]:
        """Load and yield each finishing of the trained weights, and then the weights that the training started from."""
        for head in [self._mean_head(self.teacher)] if self.teacher else self._heads_of_blends(trained):
            self._put(head)
            yield self.network.state_dict()
        self.network.load_state_dict(self.start)
        yield self.start

    def _heads_of_blends(self, trained: Weights) -> Iterator[Head]:
        """Load each blend of the trained weights with the start, and yield the classifier that fits it."""
        floats = [name for name, tensor in trained.items() if tensor.is_floating_point()]
        for share in BLENDS_WITH_START:
            moved = {name: trained[name].lerp(self.start[name], share) for name in floats}
            self.network.load_state_dict(trained | moved)
            yield self._fitted(self._training_features())

    def _mean_head(self, teacher: FeatureTeacher) -> Head:
        """Return the mean of the trained classifier, a refitted one, and those that read the teacher's projection."""
        own = self._fitted(features := self._training_features())
        classifiers = [own.outputs, self.network.classified, *teacher.classifiers(features, self._fitted)]
        # The mean of linear classifiers is one linear layer, whose outputs for the unit vectors give its weights.
        basis = torch.cat([own.mean[None], own.mean + own.std.diag()])
        outputs = torch.stack([classify(basis) for classify in classifiers]).mean(0)
        return own._replace(weight=(outputs[1:] - outputs[0]).T, bias=outputs[0])

    def _retake_statistics(self) -> None:
        """Give the batch norms in training the statistics of whole images, which differ much from those of crops.

        A batch norm in training reads none of its statistics, so this does not change how the training goes on.
        """
        momenta, count = [layer.momentum for layer in self.live_norms], min(self.count, STATISTICS_IMAGES)
        self.network.eval()
        for layer in self.live_norms:
            layer.reset_running_stats()
            layer.train().momentum = None  # None makes batch norm weight all batches equally.
        for pixels in self.images.pixels[:count].tensor_split(ceil(count / STATISTICS_BATCH)) if momenta else []:
            self._features(pixels)
        for layer, momentum in zip(self.live_norms, momenta, strict=True):
            layer.eval().momentum = momentum

    def _training_features(self) -> Tensor:
        batch = BATCH * (8 if self.images.device.type == "cuda" else 1)
        features = torch.cat([self._features(pixels) for pixels in self.images.pixels[: self.count].split(batch)])
        if not features.isfinite().all():
            raise DivergedError("the network's features are not finite")
        return features

    def _fitted(self, features: Tensor) -> Head:
        """Fit a classifier to features of the first training images."""
        labels = self.images.labels[: len(features)].to(features.device)
        return self.training.target.fit_head(Regression(features, self.pulse), labels)

    def _put(self, head: Head) -> None:
        self.network.put_head(head.mean, head.std, head.weight, head.bias)

    def _features(self, pixels: Tensor) -> Tensor:
        self.pulse()
        inputs = self.images.prepared(pixels.to(self.images.device), self.training.settings, at_random=False)
        return self.network.pooled_features(inputs)
