"""Random crops, rotations and colour changes of a batch, on its device and without synchronising with the host."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from nasflow.tasks.images.settings import ImageTraining

MAX_ASPECT_CHANGE = 4 / 3  # the largest factor by which a crop's aspect ratio differs from its image's


def resized(pixels: Tensor, size: tuple[int, ...]) -> Tensor:
    """Resize pixels of (batch, height, width, channel) as Pillow's bilinear filter would."""
    if pixels.shape[1:3] == size:
        return pixels
    source = pixels.float() if pixels.is_cuda else pixels  # the CPU resizes bytes several times faster than floats
    return functional.interpolate(source.permute(0, 3, 1, 2), size, mode="bilinear", antialias=True).permute(0, 2, 3, 1)


@dataclass
class Views:
    """A random crop, rotation and mirroring for each image of a batch, which can be applied at any resolution.

    A crop's area lies between the setting `crop` and 1, as a fraction of its image.
    """

    DRAWS: ClassVar = 7

    draws: Tensor  # Each image has a column of DRAWS random numbers, uniform from 0 to 1.
    settings: ImageTraining

    @classmethod
    def drawn(cls, count: int, settings: ImageTraining, device: torch.device) -> "Views":
        return cls(torch.rand(cls.DRAWS, count, device=device), settings)

    def of_pixels(self, pixels: Tensor, size: tuple[int, ...]) -> Tensor:
        """Cut the views out of pixels of (batch, height, width, channel), and resize them to `size`."""
        # grid_sample does not antialias, so first shrink the images until a crop of average area has the output size.
        zoom = math.sqrt(2 / (1 + self.settings.crop))
        pixels = resized(
            pixels, tuple(min(side, round(zoom * new)) for side, new in zip(pixels.shape[1:3], size, strict=True))
        )
        return self.cut(pixels.permute(0, 3, 1, 2).float(), size).permute(0, 2, 3, 1).contiguous()

    def cut(self, maps: Tensor, size: Sequence[int]) -> Tensor:
        """Sample the views from floats of (batch, channel, height, width). Reflection fills what lies outside."""
        device, (height, width), min_area = maps.device, size, self.settings.crop
        area, stretch, left, top, turn, *coins = 2 * self.draws[:, :, None, None] - 1
        side = (min_area + (1 - min_area) * (area + 1) / 2).sqrt()
        stretch = (stretch * (math.log(MAX_ASPECT_CHANGE) / 2 if min_area < 1 else 0)).exp()
        crop_width, crop_height = (side * stretch).clamp(max=1), (side / stretch).clamp(max=1)
        angle = turn * math.radians(self.settings.rotate)
        # grid_sample's coordinates run from -1 to 1. The grid is built with elementwise operations rather than with
        # affine_grid, whose matrix product autocast would run at 16 bits.
        columns = crop_width * ((2 * torch.arange(width, device=device) + 1) / width - 1)
        rows = crop_height * ((2 * torch.arange(height, device=device)[:, None] + 1) / height - 1)
        x = columns * angle.cos() - rows * angle.sin() * (height / width) + left * (1 - crop_width)
        y = rows * angle.cos() + columns * angle.sin() * (width / height) + top * (1 - crop_height)
        flips = self.settings.flip, self.settings.flip_vertical
        x, y = (
            torch.where(coin < 0, -each, each) if is_flipped else each
            for each, coin, is_flipped in zip((x, y), coins, flips, strict=True)
        )
        return functional.grid_sample(maps, torch.stack([x, y], 3), padding_mode="reflection", align_corners=False)


def random_colours(pixels: Tensor, strength: float) -> Tensor:
    """Scale each image's saturation, contrast and brightness by random factors within `strength` of 1."""
    saturation, contrast, brightness = 1 + strength * (
        2 * torch.rand(3, len(pixels), 1, 1, 1, device=pixels.device) - 1
    )
    values = pixels.float()
    values = values.mean(3, keepdim=True).lerp(values, saturation)
    values = values.mean((1, 2, 3), keepdim=True).lerp(values, contrast)
    return torch.clamp(values * brightness, 0, 255)
