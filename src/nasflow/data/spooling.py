"""Decoding many photos in threads, into a temporary file that the result keeps open."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryFile
from typing import TypeVar

import numpy as np
from rich.console import Console
from rich.progress import track

from nasflow.common.devices import usable_cores
from nasflow.data.compressed import CompressedPixels, Pixels, pixel_digest
from nasflow.data.decoding import UnreadableError
from nasflow.data.images import PixelsOnDisk
from nasflow.data.index import Photo
from nasflow.data.shapes import Shape
from nasflow.errors import InputError, NasflowError

CHUNK = 32  # the number of files that a thread takes at a time

T = TypeVar("T")


def raw_pixels(photos: Sequence[Photo], shape: Shape, decode: Callable[[Path], Pixels]) -> PixelsOnDisk:
    """Decode photos that are known to be readable."""
    spool = TemporaryFile()  # noqa: SIM115
    spool.writelines(pixels.data for pixels in _decoding(photos, decode, shape))
    spool.flush()
    return PixelsOnDisk(spool, np.arange(len(photos)), (*shape[1:], shape.channels))


def compressed_pixels(
    photos: Sequence[Photo], shape: Shape, decode: Callable[[Path], Pixels], as_file: Callable[[Path, Pixels], bytes]
) -> CompressedPixels:
    """Decode photos that are known to be readable, and keep each as `as_file` compresses it."""
    spool, offsets, digests = TemporaryFile(), [0], bytearray()  # noqa: SIM115

    def work(path: Path) -> tuple[bytes, str]:
        return as_file(path, pixels := decode(path)), pixel_digest(pixels)

    def read(row: int) -> bytes:
        spool.seek(offsets[row])
        return spool.read(offsets[row + 1] - offsets[row])

    for file, digest in _decoding(photos, work, shape):
        offsets.append(offsets[-1] + spool.write(file))
        digests += bytes.fromhex(digest)
    spool.flush()
    by_row = np.frombuffer(digests, np.uint8).reshape(len(photos), -1)
    return CompressedPixels(read, np.arange(len(photos)), (*shape[1:], shape.channels), by_row)


def _decoding(photos: Sequence[Photo], work: Callable[[Path], T], shape: Shape) -> Iterator[T]:
    for photo, outcome in zip(photos, for_each(photos, work, f"decoding, at {shape[1]}x{shape[2]},"), strict=True):
        if isinstance(outcome, UnreadableError):
            raise InputError(f"{photo.path} changed while it was read: {outcome}")
        yield outcome


def for_each(photos: Sequence[Photo], work: Callable[[Path], T], progress_verb: str) -> Iterator[T | UnreadableError]:
    """Run `work` on the files in threads, showing progress, and yield each result or UnreadableError in order."""

    def attempt(photo: Photo) -> T | UnreadableError:
        try:
            return work(photo.path)
        except UnreadableError as error:
            return UnreadableError(str(error))  # The traceback is dropped, since it holds the image.
        except MemoryError as error:
            raise NasflowError(str(error)) from None

    threads, title = usable_cores(), f"{progress_verb} {len(photos):,} images"
    starts = range(0, len(photos), threads * CHUNK)
    if not (live := sys.stderr.isatty()):
        print(title, file=sys.stderr, flush=True)
    with ThreadPoolExecutor(threads) as pool:
        for start in track(starts, title, console=Console(stderr=True), transient=True, disable=not live):
            chunks = [photos[at : at + CHUNK] for at in range(start, start + threads * CHUNK, CHUNK)]
            for outcomes in pool.map(lambda chunk: list(map(attempt, chunk)), chunks):
                yield from outcomes
