"""Running the teacher once on each training photo, and sharing its last feature maps among the workers."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from math import ceil, prod
from typing import Any

import torch
from torch import Tensor

from nasflow.spaces.pretrained.features import BATCH, CACHE_DTYPE, SharedFeatures
from nasflow.spaces.pretrained.genotype import Genotype
from nasflow.spaces.pretrained.network import Model, pooled
from nasflow.tasks.images.batches import DeviceImages
from nasflow.tasks.images.settings import ImageTraining
from nasflow.training.hooks import CheckpointHooks
from nasflow.training.precision import feature_precision

MAX_MAP_BYTES = 2**28  # Photos whose maps do not fit in this much memory are learned from their labels alone.
PART_PHOTOS = 128  # The maps are computed and stored for this many photos at a time.
USUAL_STRIDE = 32


def most_taught(teacher: dict[str, Any]) -> int:
    """Return how many photos' maps are kept, given the arguments of the teacher's `Model`."""
    pixels = prod(ceil(side / USUAL_STRIDE) for side in teacher["backbone_size"])
    return max(PART_PHOTOS, MAX_MAP_BYTES // (CACHE_DTYPE.itemsize * int(teacher["features"]) * pixels))


def as_maps(activations: Tensor) -> Tensor:
    """Return a stage's output as (batch, channel, height, width). Any output but a convolution's becomes one pixel."""
    return activations if activations.ndim == 4 else pooled(activations)[:, :, None, None]


@dataclass
class TeacherPass:
    """A teacher's pass over the training photos. The teacher is built only if the store lacks some of its maps."""

    genotype: Genotype
    build: Callable[[], Model]
    images: DeviceImages
    settings: ImageTraining
    hooks: CheckpointHooks

    def maps(self, count: int, shared: SharedFeatures) -> Tensor:
        """Return the maps of at least the first `count` photos, which are stored in parts."""
        device, starts = self.images.device, range(0, count, PART_PHOTOS)
        key = self.genotype, self._precision, device.type, torch.get_num_threads()
        # Workers that start together take the parts in different orders, and so divide the work.
        order = random.Random().sample(starts, len(starts))
        parts = {start: shared.shared_part((*key, start), partial(self._part, start), self.hooks) for start in order}
        self.hooks.pulse()
        return torch.cat([parts[start] for start in starts]).to(device)

    @property
    def _precision(self) -> torch.dtype | None:
        return feature_precision(self.settings, self.images.device)

    @cached_property
    def _network(self) -> Model:
        with torch.random.fork_rng([]):  # A training's random numbers must not depend on who ran the teacher.
            return self.build()

    @torch.no_grad()
    def _part(self, start: int) -> Tensor:
        network, device, maps = self._network, self.images.device, []
        for pixels in self.images.pixels[start : start + PART_PHOTOS].split(BATCH):
            self.hooks.pulse()
            inputs = network.normalised(self.images.prepared(pixels.to(device), self.settings, at_random=False))
            with torch.autocast(device.type, self._precision, enabled=self._precision is not None):
                maps.append(as_maps(network.stages(inputs)).to(CACHE_DTYPE))
        return torch.cat(maps)
