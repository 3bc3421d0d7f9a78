"""A trained network behind an exported model's interface, and a stored split as that interface takes it."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from nasflow.data.images import Images
from nasflow.targets.base import Array
from nasflow.tasks.images.augmentation import resized
from nasflow.tasks.images.batches import DeviceImages
from nasflow.tasks.images.settings import ImageTraining

BATCH = 16


class Preprocessed(nn.Module):
    """A trained network with its preprocessing. It takes pixels from 0 to 1, as an exported model does."""

    def __init__(self, network: nn.Module, images: DeviceImages, settings: ImageTraining) -> None:
        super().__init__()
        self.network, self.images, self.settings = network, images, settings

    def forward(self, image: Tensor) -> Tensor:
        outputs: Tensor = self.network(self.images.prepared(255 * image.permute(0, 2, 3, 1), self.settings, False))
        return outputs


class InUnits(nn.Module):
    """A network whose outputs are multiplied and shifted into the labels' own units."""

    def __init__(self, network: nn.Module, scales: Sequence[float], offsets: Sequence[float]) -> None:
        super().__init__()
        self.network, self.scales, self.offsets = network, torch.tensor(scales), torch.tensor(offsets)

    def forward(self, image: Tensor) -> Tensor:
        outputs: Tensor = self.network(image) * self.scales + self.offsets
        return outputs


def input_batches(images: Images, size: Sequence[int]) -> Iterator[Array]:
    """Yield a split's images as an exported model of this height and width takes them."""
    for start in range(0, len(images), BATCH):
        pixels = resized(torch.from_numpy(np.asarray(images.pixels[start : start + BATCH])), tuple(size))
        yield (pixels.float() / 255).permute(0, 3, 1, 2).contiguous().numpy()


def all_outputs(run: Callable[[Array], Sequence[Array]], batches: Iterable[Array]) -> list[Array]:
    """Run a model on every batch, and return each of its outputs for all the images."""
    return [*map(np.concatenate, zip(*map(run, batches), strict=True))]
