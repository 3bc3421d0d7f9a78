"""Heatmaps of where a network finds its evidence in an image. This file needs no torch."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Array = NDArray[Any]
HIDDEN_SIDE, HIDDEN_STEPS = 0.25, 13  # Occlusion hides this share of each side, at this many places along it.
MOST_OPAQUE = 0.65


def activation_map(maps: Callable[[Array], Array], image: Array, shifts: int) -> Array:
    """Return the class activation map of an image of (channel, height, width), at the image's size.

    `maps` gives the network's coarse map for each image of a batch. The maps of `shifts` squared shifted copies are
    averaged, which places the evidence more finely than one cell of the map.
    """
    _, height, width = image.shape
    rows, columns = maps(image[None]).shape[1:]
    cell = min(height / rows, width / columns)
    steps = [*product([round(cell * ((at + 0.5) / shifts - 0.5)) for at in range(shifts)], repeat=2)]
    coarse = maps(np.stack([_shifted(image, down, right) for down, right in steps]))
    heats = []
    for own, (down, right) in zip(coarse, steps, strict=True):
        # Without a neutral border, the peak of any outer cell would lie on the image's edge.
        bordered = np.pad(own, 1, constant_values=np.median(coarse))
        left, top = 1 + right * columns / width, 1 + down * rows / height
        heats.append(_stretched(bordered, (width, height), (left, top, left + columns, top + rows)))
    return np.asarray(np.mean(heats, 0))


def occlusion_map(scores: Callable[[Array], Array], image: Array) -> Array:
    """Return how much the score falls, on average, when a square around each pixel is painted over."""
    _, height, width = image.shape
    rows, columns = (
        np.abs((np.arange(side) + 0.5) / side - np.linspace(0, 1, HIDDEN_STEPS)[:, None])
        <= max(HIDDEN_SIDE, 1 / side) / 2
        for side in (height, width)
    )
    paint, whole, falls = np.median(image, (1, 2), keepdims=True), scores(image[None])[0], []
    for row in rows:
        masks = row[:, None] & columns[:, None, None, :]
        falls.append(whole - scores(np.where(masks, paint, image).astype(np.float32)))
    return np.asarray(rows.T @ np.array(falls) @ columns / np.outer(rows.sum(0), columns.sum(0)))


def as_overlay(heat: Array, size: tuple[int, int]) -> Image.Image:
    """Colour a map from clear through red to yellow, at this width and height. Its lower half stays clear."""
    heat = _stretched(heat, size)
    level = ((heat - np.median(heat)) / max(float(heat.max() - np.median(heat)), 1e-12)).clip(0, 1)
    channels = np.ones_like(level), level**2, np.zeros_like(level), MOST_OPAQUE * level
    return Image.fromarray((255 * np.stack(channels, 2)).astype(np.uint8))


def _stretched(heat: Array, size: tuple[int, int], box: tuple[float, float, float, float] | None = None) -> Array:
    return np.asarray(Image.fromarray(heat.astype(np.float32)).resize(size, Image.Resampling.BICUBIC, box))


def _shifted(image: Array, down: int, right: int) -> Array:
    """Move the last two axes, and repeat the edge where that uncovers them."""
    rows, columns = (
        np.clip(np.arange(side) - step, 0, side - 1) for side, step in zip(image.shape[-2:], (down, right), strict=True)
    )
    return image[..., rows[:, None], columns]
