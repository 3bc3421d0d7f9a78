"""Finding the photos that are copies of one another: recompressed, resized, brightened, mirrored, turned or renamed.

Thumbnails propose pairs quickly, and a closer look confirms each pair, since different parts can look much alike.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nasflow.data.splitting.holdout import Numbers

TURNS = 8  # A square has four rotations, each of which may be mirrored.
MIN_CORRELATION = 0.96  # Two thumbnails are proposed if they correlate this well,
MAX_COLOUR_GAP = 40  # and their mean colours are this close, on a scale of 255.
MAX_PROPOSED = 3  # Each photo proposes only its best matches, so that look-alike data takes linear time.
# Pairs are found by sorting the thumbnails by random projections, and comparing each with its next neighbours.
SORTINGS, SORTING_BITS, NEIGHBOURS, BLOCK = 16, 30, 4, 4096
CLOSE_UP = (1, 64, 64)  # the shape at which a pair is confirmed
MARGIN, ALIGNING_STEPS = 4, 3
# Once aligned, copies differ little on average and in every small patch: in levels, and as a share of their contrast.
MAX_MEAN_GAP, MAX_MEAN_SHARE = 1.5, 0.04
MAX_PATCH_GAP, MAX_PATCH_SHARE = 12, 0.22
# Roboflow and Augmentor keep the original's name in the name of each augmented copy.
DERIVED_NAME = re.compile(
    r"(.+)\.rf\.[0-9a-zA-Z]{20,}\.\w+|.*_original_(.+)_[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\.\w+"
)


class Pair(NamedTuple):
    """Two rows that may be copies, each with the turn that makes them alike."""

    first: int
    second: int
    first_turn: int
    second_turn: int


def original_name(name: str) -> str | None:
    """Return the name of the photo from which an augmenting tool made the file, or None if no tool named it."""
    return match[1] or match[2] if (match := DERIVED_NAME.fullmatch(name)) else None


def turned(image: Numbers, turn: int) -> Numbers:
    return np.rot90(image[:, ::-1] if turn >= TURNS // 2 else image, turn)


def proposed_pairs(thumbnails: NDArray[np.uint8], labels: Numbers) -> list[Pair]:
    """Return the pairs whose thumbnails are alike. `thumbnails` has the shape (image, side, side, channel).

    A pair under two labels is proposed only if neither is turned, since the direction may be what tells the classes.
    """
    matches = defaultdict[int, dict[int, tuple[float, Pair]]](dict)
    for pair, correlation in _neighbours(thumbnails):
        if labels[pair.first] == labels[pair.second] or pair.first_turn == pair.second_turn:
            for row, other in (pair[:2], pair[1::-1]):
                matches[row][other] = max(matches[row].get(other, (0, pair)), (correlation, pair))
    return sorted({pair for own in matches.values() for _, pair in sorted(own.values())[-MAX_PROPOSED:]})


def _neighbours(thumbnails: NDArray[np.uint8]) -> Iterator[tuple[Pair, float]]:
    def patterns(rows: Numbers) -> tuple[Numbers, Numbers]:
        pixels = thumbnails[rows].astype(np.float32)
        centred = (pixels - (colours := pixels.mean((1, 2), keepdims=True))).reshape(len(rows), -1)
        return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1), colours[:, 0, 0]

    every, positions = np.arange(len(thumbnails)), np.arange(thumbnails[0].size).reshape(thumbnails[0].shape)
    orders = np.stack([turned(positions, turn).ravel() for turn in range(TURNS)])
    for planes in np.random.RandomState(0).normal(size=(SORTINGS, positions.size, 1 + SORTING_BITS)).astype(np.float32):
        # Each thumbnail takes the turn that best fits the first plane, so that copies are turned alike.
        all_planes = np.concatenate(planes[np.argsort(orders)], axis=1)
        turns, keys = np.empty(len(every), int), np.empty(len(every), np.int64)
        for at in every[::BLOCK]:
            sides = (patterns(rows := every[at : at + BLOCK])[0] @ all_planes).reshape(len(rows), TURNS, -1)
            turns[rows] = sides[:, :, 0].argmax(1)
            keys[rows] = (sides[rows - at, turns[rows], 1:] > 0) @ 2 ** np.arange(SORTING_BITS)
        order = np.argsort(keys, kind="stable")
        for at in every[::BLOCK]:
            pattern, colour = patterns(rows := order[at : at + BLOCK + NEIGHBOURS])
            pattern = np.take_along_axis(pattern, orders[turns[rows]], 1)
            for gap in range(1, NEIGHBOURS + 1):
                correlations = np.einsum("ij,ij->i", pattern[gap:], pattern[:-gap])
                is_near = abs(colour[gap:] - colour[:-gap]).max(1, initial=0) <= MAX_COLOUR_GAP
                for near in np.flatnonzero(is_near & (correlations >= MIN_CORRELATION)):
                    first, second = sorted(rows[[near, near + gap]].tolist())
                    yield Pair(first, second, int(turns[first]), int(turns[second])), float(correlations[near])


def is_same_picture(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> bool:
    """Check whether two images of the shape `CLOSE_UP` show the same details, apart from a slight crop or tone."""
    from scipy import ndimage  # Importing it would slow every command's start.

    fixed, moving = (ndimage.gaussian_filter(each[..., 0].astype(float), 0.8) for each in (first, second))
    inner = (slice(MARGIN, -MARGIN),) * 2
    down, across = (each[inner] for each in np.gradient(fixed))
    grid, fixed = np.indices(moving.shape, float)[:, *inner], fixed[inner]
    offsets = grid - grid.mean()
    # The unknowns are a shift and a zoom along each axis, as a slight crop gives.
    solver = np.linalg.pinv(np.stack([down, across, down * offsets[0], across * offsets[1]]).reshape(4, -1).T)
    levels = np.sort(fixed, axis=None)
    for _ in range(1 + ALIGNING_STEPS):
        seen = ndimage.map_coordinates(moving, grid, order=1, mode="nearest").ravel()
        # Taking over the other's levels, rank by rank, undoes any change of brightness or contrast.
        seen[np.argsort(seen, kind="stable")] = levels
        step = solver @ (gap := fixed.ravel() - seen)
        grid = grid + step[:2, None, None] + step[2:, None, None] * offsets
    mean_gap, patch_gap = abs(gap).mean(), abs(ndimage.uniform_filter(gap.reshape(fixed.shape), 2)).max()
    return bool(
        mean_gap <= min(MAX_MEAN_GAP, MAX_MEAN_SHARE * fixed.std())
        and patch_gap <= min(MAX_PATCH_GAP, MAX_PATCH_SHARE * fixed.std())
    )
