"""Images kept on the device as uint8, and augmented a whole batch at a time."""

from collections.abc import Iterator

import torch
from torch import Tensor

from nasflow.data.images import Images
from nasflow.data.prepared import DataInfo

PIXELS_PER_SHIFT = 14  # the default shift is 2 for CIFAR and MNIST, and 0 for tiny images


class DeviceImages:
    def __init__(self, images: Images, info: DataInfo, device: torch.device) -> None:
        self.pixels = torch.from_numpy(images.pixels).to(device)
        self.labels = torch.from_numpy(images.labels).to(device)
        self.mean = torch.tensor(info.mean, device=device)
        self.std = torch.tensor(info.std, device=device)
        self.default_flip = info.flip
        self.default_shift = min(info.shape.height, info.shape.width) // PIXELS_PER_SHIFT

    def __len__(self) -> int:
        return len(self.labels)

    def in_order(self, batch_size: int) -> Iterator[tuple[Tensor, Tensor]]:
        for pixels, labels in zip(self.pixels.split(batch_size), self.labels.split(batch_size), strict=True):
            yield self._normalised(pixels), labels

    def shuffled(self, count: int, batch_size: int) -> Tensor:
        """An epoch over the first `count` images: a row of indices for each full batch."""
        order = torch.randperm(count, device=self.pixels.device)
        return order[: count - count % batch_size].view(-1, batch_size)

    def batch(self, chosen: Tensor, flip: bool | None, shift: int | None) -> tuple[Tensor, Tensor]:
        """The chosen images, shifted and mirrored, and their labels."""
        flip = self.default_flip if flip is None else flip
        shift = self.default_shift if shift is None else shift
        pixels = self._augmented(chosen, flip, shift) if flip or shift else self.pixels[chosen]
        return self._normalised(pixels), self.labels[chosen]

    def _augmented(self, chosen: Tensor, flip: bool, shift: int) -> Tensor:
        """One gather picks, shifts and mirrors the images. Edge pixels fill what a shift uncovers."""
        device = self.pixels.device
        offsets = torch.randint(-shift, shift + 1, (2, len(chosen), 1), device=device)
        rows, columns = (
            (torch.arange(size, device=device) + offset).clamp_(0, size - 1)
            for size, offset in zip(self.pixels.shape[1:3], offsets, strict=True)
        )
        if flip:
            columns = torch.where(torch.rand(len(chosen), 1, device=device) < 0.5, columns.flip(1), columns)
        return self.pixels[chosen[:, None, None], rows[:, :, None], columns[:, None, :]]

    def _normalised(self, pixels: Tensor) -> Tensor:
        # The permuted view is already channels-last.
        return pixels.float().sub_(self.mean).div_(self.std).permute(0, 3, 1, 2)
