"""Decoded images kept in a temporary file, so that a data set need not fit in memory while it is prepared."""

from dataclasses import dataclass, replace
from math import prod
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class PixelsOnDisk:
    """A file-backed stand-in for an array of (image, height, width, channel).

    Indexing only selects rows; `np.asarray` reads them.
    """

    file: IO[bytes]
    rows: NDArray[np.int64]
    image_shape: tuple[int, int, int]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.image_shape)

    def __getitem__(self, index: slice | NDArray[Any]) -> "PixelsOnDisk":
        return replace(self, rows=self.rows[index])

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[np.uint8]:
        pixels, size = np.empty(self.shape, np.uint8), prod(self.image_shape)
        for image, row in zip(pixels, self.rows.tolist(), strict=True):
            self.file.seek(row * size)
            image[:] = np.frombuffer(self.file.read(size), np.uint8).reshape(self.image_shape)
        return pixels
