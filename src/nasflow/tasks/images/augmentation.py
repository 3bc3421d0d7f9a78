"""Random crops, rotations and colour changes of a batch, on its device and without synchronising with the host."""

import math

import torch
from torch import Tensor
from torch.nn import functional

MAX_ASPECT_CHANGE = 4 / 3  # the largest factor by which a crop's aspect ratio differs from its image's


def resized(pixels: Tensor, size: tuple[int, ...]) -> Tensor:
    """Resize pixels of (batch, height, width, channel) as Pillow's bilinear filter would."""
    if pixels.shape[1:3] == size:
        return pixels
    source = pixels.float() if pixels.is_cuda else pixels  # the CPU resizes bytes several times faster than floats
    return functional.interpolate(source.permute(0, 3, 1, 2), size, mode="bilinear", antialias=True).permute(0, 2, 3, 1)


def random_views(
    pixels: Tensor,
    size: tuple[int, ...],
    min_area: float,
    max_degrees: float,
    flips: tuple[bool, bool] = (False, False),
) -> Tensor:
    """Cut a random, rotated crop out of each image, and resize it to `size`.

    A crop's area is drawn between `min_area` and 1, as a fraction of its image. Any part of a crop that lies outside
    the image is filled by reflection. `flips` says whether half of the crops are mirrored horizontally and vertically.
    """
    count, device, (height, width) = len(pixels), pixels.device, size
    # grid_sample does not antialias, so first shrink the images until a crop of average area has the output size.
    zoom = math.sqrt(2 / (1 + min_area))
    pixels = resized(
        pixels, tuple(min(side, round(zoom * new)) for side, new in zip(pixels.shape[1:3], size, strict=True))
    )
    # Each image gets five random numbers, uniform from -1 to 1.
    area, stretch, left, top, turn = 2 * torch.rand(5, count, 1, 1, device=device) - 1
    side = (min_area + (1 - min_area) * (area + 1) / 2).sqrt()
    stretch = (stretch * (math.log(MAX_ASPECT_CHANGE) / 2 if min_area < 1 else 0)).exp()
    crop_width, crop_height = (side * stretch).clamp(max=1), (side / stretch).clamp(max=1)
    angle = turn * math.radians(max_degrees)
    # grid_sample's coordinates run from -1 to 1. The grid is built with elementwise operations rather than with
    # affine_grid, whose matrix product autocast would run at 16 bits.
    columns = crop_width * ((2 * torch.arange(width, device=device) + 1) / width - 1)
    rows = crop_height * ((2 * torch.arange(height, device=device)[:, None] + 1) / height - 1)
    x = columns * angle.cos() - rows * angle.sin() * (height / width) + left * (1 - crop_width)
    y = rows * angle.cos() + columns * angle.sin() * (width / height) + top * (1 - crop_height)
    x, y = (
        torch.where(torch.rand(count, 1, 1, device=device) < 0.5, -each, each) if is_flipped else each
        for each, is_flipped in zip((x, y), flips, strict=True)
    )
    views = functional.grid_sample(
        pixels.permute(0, 3, 1, 2).float(), torch.stack([x, y], 3), padding_mode="reflection", align_corners=False
    )
    return views.permute(0, 2, 3, 1).contiguous()


def random_colours(pixels: Tensor, strength: float) -> Tensor:
    """Scale each image's saturation, contrast and brightness by random factors within `strength` of 1."""
    saturation, contrast, brightness = 1 + strength * (
        2 * torch.rand(3, len(pixels), 1, 1, 1, device=pixels.device) - 1
    )
    values = pixels.float()
    values = values.mean(3, keepdim=True).lerp(values, saturation)
    values = values.mean((1, 2, 3), keepdim=True).lerp(values, contrast)
    return torch.clamp(values * brightness, 0, 255)
