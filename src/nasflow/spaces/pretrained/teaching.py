"""Feature distillation: teaching a network the feature maps of the search's largest backbone.

The teacher runs once on each whole photo. Its map is then cropped and mirrored as the student's photo is, so every
view has its own targets, and no teacher runs in the training loop.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from nasflow.spaces.pretrained.network import Model
from nasflow.spaces.pretrained.teacher_maps import as_maps
from nasflow.targets.ridge import Head, Regression, floored_std
from nasflow.tasks.images.augmentation import Views
from nasflow.tasks.images.settings import ImageTraining
from nasflow.training.trainable import DivergedError

PROJECTION_RATE = 0.25  # The projection learns at this share of the classifier's rate.


class FeatureTeacher(nn.Module):
    """A teacher's maps of the first training photos, and the projection that predicts them from a student's maps.

    It is a part of the student until `leave`, so that the projection is trained and checkpointed with the student.
    """

    def __init__(self, maps: Tensor, settings: ImageTraining) -> None:
        super().__init__()
        if not maps.isfinite().all():
            raise DivergedError("the teacher's features are not finite")
        self.maps, self.settings, self.last_outputs = maps, settings, list[Tensor]()
        means, squares = (torch.cat([each.float().pow(n).mean((2, 3)) for each in maps.split(64)]) for n in (1, 2))
        self.mean = means.mean(0)
        self.std = floored_std((squares.mean(0) - self.mean**2).clamp(min=0))
        self.features = (means - self.mean) / self.std

    def join(self, student: Model, features: Tensor, batch_size: int) -> None:
        """Join a student, and fit the projection to its pooled features of the first photos."""
        count = min(len(features), len(self.features))
        head = Regression(features[:count]).fitted(self.features[:count])
        self.student_mean, self.student_std = head.mean, head.std
        self.weight, self.bias = (
            nn.Parameter(each.contiguous() / PROJECTION_RATE) for each in (head.weight, head.bias)
        )
        # These describe the current batch. They keep their addresses, for a CUDA graph's sake.
        self.rows = torch.zeros(batch_size, dtype=torch.long, device=features.device)
        self.draws = torch.zeros(Views.DRAWS, batch_size, device=features.device)
        self.hook = student.stages.register_forward_hook(self._remember)
        student.teacher = self

    def leave(self, student: Model) -> None:
        self.hook.remove()
        del student.teacher

    def feed(self, rows: Tensor) -> None:
        """Choose the views of the batch that has these rows of the training split."""
        self.rows.copy_(rows)
        self.draws.uniform_()

    @property
    def views(self) -> Views:
        return Views(self.draws, self.settings)

    def projected(self, features: Tensor) -> Tensor:
        """Predict the teacher's standardised features from the student's, which lie along the last dimension."""
        standardised = (features - self.student_mean) * (PROJECTION_RATE / self.student_std)
        return functional.linear(standardised, self.weight, self.bias * PROJECTION_RATE)

    def classifiers(self, features: Tensor, fit: Callable[[Tensor], Head]) -> list[Callable[[Tensor], Tensor]]:
        """Return two classifiers that read the student's features through the projection.

        One is fitted to the projections of `features`, and the other to the teacher's own features.
        """
        projections = self.projected(features)
        own, teachers = fit(projections), fit(self.features[: len(features)])
        gain = self.features.std() / projections.std().clamp(min=1e-6)  # A cosine leaves the scale free.
        return [
            lambda each: own.outputs(self.projected(each)),
            lambda each: teachers.outputs(gain * self.projected(each)),
        ]

    def loss(self) -> Tensor:
        """Return the weighted cosine distance from the teacher's maps to those of the student's last batch."""
        own = as_maps(self.last_outputs.pop())
        if (finer := own.shape[2] // self.maps.shape[2]) > 1:
            own = functional.avg_pool2d(own, min(finer, own.shape[3]), ceil_mode=True)
        taught, projections = self._targets(own.shape[2:]), self.projected(own.flatten(2).mT).float()
        # Torch's cosine_similarity divides both tensors by their norms, which costs more than the projection does.
        norms = (projections.norm(dim=2) * taught.norm(dim=2)).clamp(min=1e-8)
        distances: Tensor = (1 - ((projections * taught).sum(2) / norms).mean(1)) * (self.rows < len(self.maps))
        return self.settings.feature_distillation * distances.mean()

    def _targets(self, size: Sequence[int]) -> Tensor:
        """Return the batch's standardised maps, cut by its views to this size, as (batch, pixel, channel)."""
        whole = self.maps.index_select(0, self.rows.clamp(max=len(self.maps) - 1))
        # Cutting is linear, so cutting a map of each single pixel gives a matrix that cuts all the channels at once.
        pixels = torch.eye(whole.shape[2:].numel(), device=whole.device).view(1, -1, *whole.shape[2:])
        cutting = self.views.cut(pixels.expand(len(whole), -1, -1, -1), size).flatten(2).mT
        return (cutting @ ((whole.flatten(2).mT - self.mean) / self.std)).float()

    def _remember(self, stages: nn.Module, inputs: object, activations: Tensor) -> None:
        self.last_outputs[:] = [activations] if torch.is_grad_enabled() else []
