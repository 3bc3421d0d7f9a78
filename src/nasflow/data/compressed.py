"""The pixels of a large data set, which are kept as image files and decoded a batch at a time."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasflow.common.devices import thread_count

MAX_RAW_BYTES = 2**29  # Photos are compressed if one of their splits would be larger than this as raw pixels.
JPEG = {"format": "JPEG", "quality": 92, "subsampling": "4:4:4"}
PNG = {"format": "PNG", "compress_level": 1}
MIN_JPEG_SIDE = 96  # JPEG's blocks would show in a smaller image.
METADATA = {"exif", "xmp", "comment", "photoshop"}  # A file with one of these may say where or by whom it was taken.
DIGEST_BYTES = 8
PHOTOS_PER_SHARD = 250

Pixels = NDArray[np.uint8]


@dataclass(frozen=True)
class CompressedPixels:
    """A stand-in for an array of (image, height, width, channel). Indexing selects rows; `np.asarray` decodes them."""

    read: Callable[[int], bytes]  # This returns the file of a row.
    rows: NDArray[np.int64]
    image_shape: tuple[int, int, int]
    all_digests: Pixels  # Each row has the digest that its pixels had before they were compressed.

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.image_shape)

    def __getitem__(self, index: slice | NDArray[Any]) -> "CompressedPixels":
        return replace(self, rows=self.rows[index])

    def files(self) -> list[bytes]:
        return [*map(self.read, self.rows.tolist())]

    def __array__(self, dtype: object = None, copy: object = None) -> Pixels:
        pixels, files = np.empty(self.shape, np.uint8), self.files()

        def fill(at: int) -> None:
            pixels[at] = decompressed(files[at], self.image_shape)

        with ThreadPoolExecutor(thread_count()) as threads:
            list(threads.map(fill, range(len(files))))
        return pixels


def suits_jpeg(height: int, width: int, channels: int) -> bool:
    return channels in (1, 3) and min(height, width) >= MIN_JPEG_SIDE


def compressed(pixels: Pixels, as_jpeg: bool) -> bytes:
    from PIL import Image

    options: Any = JPEG if as_jpeg else PNG
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file := BytesIO(), **options)
    return file.getvalue()


def decompressed(file: bytes, shape: Sequence[int]) -> Pixels:
    from PIL import Image

    with Image.open(BytesIO(file), formats=["JPEG", "PNG"]) as image:
        return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR)).reshape(shape)


def plain_originals(paths: Sequence[Path], shape: Sequence[int]) -> dict[Path, int]:
    """Return the test photos that may be stored as their own files, with the size of each.

    A shard of such files serves every size of the test split, and so is stored once. All its photos must therefore be
    JPEG files that have no metadata and are smaller than raw pixels of the shape.
    """
    from PIL import Image

    def is_plain(path: Path) -> bool:
        with suppress(OSError, ValueError), Image.open(path, formats=["JPEG"]) as image:
            is_alike = len(image.getbands()) == shape[2] and path.stat().st_size <= prod(shape)
            return is_alike and not METADATA & image.info.keys()
        return False

    shards = (paths[start : start + PHOTOS_PER_SHARD] for start in range(0, len(paths), PHOTOS_PER_SHARD))
    return {path: path.stat().st_size for shard in shards if all(map(is_plain, shard)) for path in shard}


def pixel_digest(pixels: Pixels) -> str:
    return hashlib.sha256(pixels.tobytes()).hexdigest()[: 2 * DIGEST_BYTES]
