"""Images kept on the device as uint8 if they fit, and augmented a whole batch at a time."""

from collections.abc import Iterator
from copy import copy
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nasflow.data.compressed import CompressedPixels
from nasflow.data.images import Images
from nasflow.tasks.images.augmentation import Views, random_colours, resized
from nasflow.tasks.images.settings import ImageTraining

# A split may take this fraction of a GPU's free memory. The rest is left for training and for other workers.
MAX_FREE_MEMORY_FRACTION = 0.25
MAX_DECODED_BYTES = 2**28  # A compressed split is decoded whole if its pixels take no more than this.
DECODED_AT_ONCE = 250


def fits(pixels: "Tensor | DecodedOnDemand", device: torch.device) -> bool:
    """Return whether the pixels can be kept on the device.

    On the CPU they always can, because they stay in their memory-mapped file.
    """
    return device.type != "cuda" or pixels.nbytes < MAX_FREE_MEMORY_FRACTION * torch.cuda.mem_get_info(device)[0]


class DecodedOnDemand:
    """Compressed photos behind the few methods of a tensor on the host that a streamed split needs."""

    device = torch.device("cpu")

    def __init__(self, photos: CompressedPixels) -> None:
        self.photos, self.shape, self.nbytes = photos, photos.shape, prod(photos.shape)

    def __getitem__(self, rows: int | slice) -> Any:
        return (
            DecodedOnDemand(self.photos[rows]) if isinstance(rows, slice) else self[rows : rows + 1].to(self.device)[0]
        )

    def split(self, size: int) -> list["DecodedOnDemand"]:
        return [self[start : start + size] for start in range(0, self.shape[0], size)]

    def tensor_split(self, parts: int) -> list["DecodedOnDemand"]:
        return [DecodedOnDemand(self.photos[rows]) for rows in np.array_split(np.arange(self.shape[0]), parts)]

    def index_select(self, _: int, rows: Tensor) -> Tensor:
        return torch.from_numpy(np.asarray(self.photos[rows.numpy()]))

    def to(self, device: torch.device, copy: bool = True) -> Tensor:
        return torch.from_numpy(np.asarray(self.photos)).to(device)


class DeviceImages:
    """A split's images and labels as tensors, served as normalised batches.

    Images that do not fit on the GPU stay on the host and are streamed a batch at a time. A large compressed split is
    streamed too, so that a probe fetches only the photos that it reads.
    """

    def __init__(self, images: Images, mean: list[float], std: list[float], device: torch.device) -> None:
        self.device = device
        pixels, self.labels = images.pixels, torch.from_numpy(images.labels)
        self.pixels: Any
        if isinstance(pixels, CompressedPixels) and prod(pixels.shape) > MAX_DECODED_BYTES:
            self.pixels, self.is_streamed = DecodedOnDemand(pixels), True
        else:
            self.pixels = torch.from_numpy(np.asarray(pixels))
            self.is_streamed = not fits(self.pixels, device)
        if not self.is_streamed:
            self.pixels, self.labels = self.pixels.to(device), self.labels.to(device)
        self.mean = torch.tensor(mean, device=device)
        self.std = torch.tensor(std, device=device)
        self.size = tuple(self.pixels.shape[1:3])  # the height and width to which batches are resized

    def __len__(self) -> int:
        return len(self.labels)

    def decode_onto_gpu(self) -> None:
        """Keep compressed photos on the GPU if they fit, since a few cores decode more slowly than it trains."""
        if isinstance(self.pixels, DecodedOnDemand) and self.device.type == "cuda" and fits(self.pixels, self.device):
            whole = torch.empty(self.pixels.shape, dtype=torch.uint8, device=self.device)
            for target, part in zip(whole.split(DECODED_AT_ONCE), self.pixels.split(DECODED_AT_ONCE), strict=True):
                target.copy_(part.to(self.device))
            self.pixels, self.labels, self.is_streamed = whole, self.labels.to(self.device), False

    def unnormalised(self, size: tuple[int, ...]) -> "DeviceImages":
        """Return a view of these images that is resized and scaled to [0, 1], for a network that normalises them."""
        view = copy(self)
        view.size, view.mean, view.std = size, torch.zeros_like(self.mean), torch.full_like(self.std, 255)
        return view

    def in_order(self, batch_size: int, settings: ImageTraining) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield batches of inputs and labels in their stored order, without random augmentation."""
        for pixels, labels in zip(self.pixels.split(batch_size), self.labels.split(batch_size), strict=True):
            yield self.prepared(pixels.to(self.device), settings, at_random=False), labels

    def window(self, size: int) -> "DeviceImages":
        """Allocate a buffer on the device for one batch of streamed images."""
        window = copy(self)
        window.pixels, window.labels = (each[:size].to(self.device, copy=True) for each in (self.pixels, self.labels))
        return window

    def fill(self, source: "DeviceImages", chosen: Tensor) -> None:
        """Copy the chosen images and labels from `source` into this buffer."""
        self.pixels.copy_(source.pixels.index_select(0, chosen), non_blocking=True)
        self.labels.copy_(source.labels.index_select(0, chosen), non_blocking=True)

    def shuffled(self, count: int, batch_size: int) -> Tensor:
        """Shuffle the first `count` images for an epoch, and return a row of indices for each full batch."""
        order = torch.randperm(count, device=self.pixels.device)
        return order[: count - count % batch_size].view(-1, batch_size)

    def batch(self, chosen: Tensor, settings: ImageTraining, views: Views | None = None) -> tuple[Tensor, Tensor]:
        """Return the chosen images, augmented and normalised, and their labels. `views` replaces new random ones."""
        if not views and (settings.crop < 1 or settings.rotate > 0):
            views = Views.drawn(len(chosen), settings, self.device)
        # A view mirrors its image at no cost.
        flips = (False, False) if views else (bool(settings.flip), settings.flip_vertical)
        if settings.shift or any(flips):
            pixels = self._shifted_and_flipped(chosen, settings.shift or 0, *flips)
        else:
            pixels = self.pixels.index_select(0, chosen)
        pixels = views.of_pixels(pixels, self.size) if views else pixels
        return self.prepared(pixels, settings, at_random=True), self.labels[chosen]

    def _shifted_and_flipped(self, chosen: Tensor, shift: int, flip: bool, flip_vertical: bool) -> Tensor:
        """Select, shift and mirror the images in a single gather. Edge pixels fill the area that a shift uncovers."""
        device = self.pixels.device
        offsets = torch.randint(-shift, shift + 1, (2, len(chosen), 1), device=device)
        rows, columns = (
            (torch.arange(size, device=device) + offset).clamp_(0, size - 1)
            for size, offset in zip(self.pixels.shape[1:3], offsets, strict=True)
        )
        if flip:
            columns = torch.where(torch.rand(len(chosen), 1, device=device) < 0.5, columns.flip(1), columns)
        if flip_vertical:
            rows = torch.where(torch.rand(len(chosen), 1, device=device) < 0.5, rows.flip(1), rows)
        moved: Tensor = self.pixels[chosen[:, None, None], rows[:, :, None], columns[:, None, :]]
        return moved

    def prepared(self, pixels: Tensor, settings: ImageTraining, at_random: bool) -> Tensor:
        """Normalise pixels of (batch, height, width, channel), and return them as (batch, channel, height, width).

        `at_random` applies the settings' random colour changes and upsampled crops.
        """
        values = resized(pixels, self.size).float()
        if at_random and settings.colour:
            values = random_colours(values, settings.colour)
        if settings.whiten:
            std, mean = torch.std_mean(values, (1, 2, 3), correction=0, keepdim=True)
            values.sub_(mean).div_(std.clamp_(min=1))
        else:
            # A CPU vectorises a whole row of pixels, but not three channels.
            values.sub_(self.mean.repeat(self.size[1], 1)).div_(self.std.repeat(self.size[1], 1))
        if settings.upsample > 1:
            values = _upsampled_crops(values, settings.upsample, at_random)
        return values.permute(0, 3, 1, 2)  # the result has the channels-last memory format, without a copy


def _upsampled_crops(values: Tensor, factor: float, at_random: bool) -> Tensor:
    """Enlarge the images by `factor`, then crop them back to their original size.

    Scoring uses central crops rather than the original images, so that objects are as large as in training.
    """
    count, device, sizes = values.shape[0], values.device, values.shape[1:3]
    enlarged = [round(size * factor) for size in sizes]
    values = functional.interpolate(values.permute(0, 3, 1, 2), enlarged, mode="bilinear").permute(0, 2, 3, 1)
    rows, columns = (
        torch.arange(size, device=device)[None]
        + (torch.randint(large - size + 1, (count, 1), device=device) if at_random else (large - size) // 2)
        for size, large in zip(sizes, enlarged, strict=True)
    )
    return values[torch.arange(count, device=device)[:, None, None], rows[:, :, None], columns[:, None, :]]
