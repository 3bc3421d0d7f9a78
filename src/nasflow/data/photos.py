"""Labelled image files, and decoding them all into a data set."""

import hashlib
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from statistics import median_low
from tempfile import TemporaryFile
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from nasflow.common.cpus import usable_cores
from nasflow.data.decoding import UnreadableError, decode, native_shape
from nasflow.data.images import Dataset, Images, Split, make_dataset
from nasflow.data.pixels import PixelsOnDisk
from nasflow.data.shapes import Shape
from nasflow.errors import InputError

MAX_UNREADABLE_SHARE = 0.1  # the data set is refused if more than this fraction of its images is unreadable
MAX_DEFAULT_SIDE = 128
MAX_FILES_IN_WARNING = 20
CHUNK = 32  # the number of files that a thread takes at a time

T = TypeVar("T")


class Photo(NamedTuple):
    """An image file with its label and its split."""

    path: Path
    label: str
    split: Split


@dataclass(frozen=True)
class Photos:
    """The labelled image files of a data set, not yet decoded."""

    root: Path
    files: list[Photo]
    warnings: list[str] = field(default_factory=list)
    unreadable: dict[Photo, UnreadableError] = field(default_factory=dict)  # filled in as the files are read

    def fingerprint(self) -> str:
        """Return a hash of the files' bytes, labels and splits, ignoring the files' names and order.

        Nothing is decoded, so that resuming a search is quick.
        """
        digests = _for_each(
            self.files, lambda photo: f"{photo.split} {class_key(photo.label)} {_file_digest(photo.path)}", "checking"
        )
        return hashlib.sha256("\n".join(sorted(map(str, digests))).encode()).hexdigest()

    @cached_property
    def usual_shape(self) -> Shape:
        """The median height and width, with one channel if every image is grey and three otherwise."""
        shapes = [shape for _, shape in self._readable(native_shape, "reading")]
        channels, heights, widths = zip(*shapes, strict=True)
        return Shape(max(channels), median_low(heights), median_low(widths))

    def decoded(self, size: tuple[int, int] | None, test_sizes: Sequence[tuple[int, int]] = ()) -> Dataset:
        """Decode every image to `size`, or by default to the median size, capped at `MAX_DEFAULT_SIDE`.

        The test images are also decoded at each of `test_sizes`. Unreadable files are skipped with a warning, unless
        there are too many.
        """
        shape = Shape(self.usual_shape.channels, *(size or _default_size(self.usual_shape)))
        file, found = TemporaryFile(), []  # noqa: SIM115  # the data set keeps it open
        for photo, pixels in self._readable(lambda path: decode(path, shape), "decoding"):
            file.write(pixels.data)
            found.append((photo, _pixel_digest(pixels)))
        classes, numbers = numbered_classes(photo.label for photo, _ in found)
        everything = Images(
            PixelsOnDisk(file, np.arange(len(found)), (shape.height, shape.width, shape.channels)),
            np.array([numbers[photo.label] for photo, _ in found], np.int64),
        )
        # The images are sorted by content, so that the splits do not depend on the files' names or formats.
        digests = [digest for _, digest in found]
        # With `test_sizes`, the search space chose `size`. Hash the pixels at the default size instead, so that the
        # splits are the same whichever size a search chooses.
        if test_sizes:
            usual = Images(
                _decode_to_disk([photo for photo, _ in found], Shape(shape.channels, *_default_size(self.usual_shape))),
                everything.labels,
            )
            digests = [_pixel_digest(pixels) for chunk in usual.chunks() for pixels in chunk]
        order = sorted(range(len(found)), key=lambda row: (digests[row], everything.labels[row]))
        rows = {
            split: [row for row in order if found[row][0].split == split] for split in ("train", "validation", "test")
        }
        train, validation, test = (everything[np.array(indices, np.int64)] for indices in rows.values())
        dataset = make_dataset(train, test or None, classes, False, validation or None)
        warnings = [*self.warnings, *([f"skipped {self._unreadable_summary()}"] if self.unreadable else [])]
        assert isinstance(dataset.test.pixels, PixelsOnDisk)
        test_photos = [found[row][0] for row in dataset.test.pixels.rows]
        copies = (
            Images(_decode_to_disk(test_photos, Shape(shape.channels, *size)), dataset.test.labels)
            for size in test_sizes
        )
        return replace(dataset, origin=self.fingerprint(), warnings=tuple(warnings), test_copies=tuple(copies))

    def _readable(self, read: Callable[[Path], T], progress_verb: str) -> Iterator[tuple[Photo, T]]:
        """Yield each photo with the result of `read`, and record in `unreadable` the photos for which it fails."""
        unreadable = self.unreadable
        files = [photo for photo in self.files if photo not in unreadable]
        for photo, outcome in zip(files, _for_each(files, lambda photo: read(photo.path), progress_verb), strict=True):
            if not isinstance(outcome, UnreadableError):
                yield photo, outcome
                continue
            unreadable[photo] = UnreadableError(str(outcome))  # drop the traceback, which holds the image
            if len(unreadable) > MAX_UNREADABLE_SHARE * len(self.files):
                raise InputError(
                    f"over {MAX_UNREADABLE_SHARE:.0%} of the {len(self.files):,} images in {self.root} cannot be read, "
                    f"starting with {self._unreadable_summary(3)}; convert or remove them"
                )

    def _unreadable_summary(self, most: int = MAX_FILES_IN_WARNING) -> str:
        unreadable = self.unreadable
        names = [f"{_relative(photo.path, self.root)} ({error})" for photo, error in list(unreadable.items())[:most]]
        return ", ".join(names) + (f" and {len(unreadable) - most:,} more" if len(unreadable) > most else "")


def class_key(label: str) -> str:
    """Return the form in which labels are compared, which ignores case, spacing and Unicode composition."""
    return tidied(label).casefold()


def tidied(name: str) -> str:
    """Return the name in Unicode NFC, with whitespace collapsed and undecodable bytes escaped.

    macOS stores names decomposed, and a file name may hold any bytes.
    """
    return " ".join(unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode()).split())


def numbered_classes(labels: Iterable[str]) -> tuple[list[str], dict[str, int]]:
    """Return the class names in natural order (2 before 10), and a map from each label to its class number.

    A class that is spelled in several ways is named by its commonest spelling.
    """
    counts = Counter(labels)
    spellings: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        spellings.setdefault(class_key(label), tidied(label))
    keys = sorted(spellings, key=lambda key: (re.sub(r"\d+", lambda digits: digits[0].zfill(30), key), key))
    numbers = {key: number for number, key in enumerate(keys)}
    return [spellings[key] for key in keys], {label: numbers[class_key(label)] for label in counts}


def _decode_to_disk(photos: list[Photo], shape: Shape) -> PixelsOnDisk:
    """Decode photos that are known to be readable."""
    file = TemporaryFile()  # noqa: SIM115  # the result keeps it open
    progress_verb = f"decoding, at {shape.height}x{shape.width},"
    for photo, pixels in zip(
        photos, _for_each(photos, lambda photo: decode(photo.path, shape), progress_verb), strict=True
    ):
        if isinstance(pixels, UnreadableError):
            raise InputError(f"{photo.path} changed while it was read: {pixels}")
        file.write(pixels.data)
    return PixelsOnDisk(file, np.arange(len(photos)), (shape.height, shape.width, shape.channels))


def _pixel_digest(pixels: NDArray[np.uint8]) -> bytes:
    return hashlib.sha256(pixels.data).digest()[:8]


def _default_size(usual: Shape) -> tuple[int, int]:
    _, height, width = usual
    scale = min(1, MAX_DEFAULT_SIDE / max(height, width))
    return max(1, round(height * scale)), max(1, round(width * scale))


def _for_each(files: Sequence[Photo], work: Callable[[Photo], T], progress_verb: str) -> Iterator[T | UnreadableError]:
    """Run `work` on the files in threads, showing progress, and yield each result or UnreadableError in order."""

    def attempt(photo: Photo) -> T | UnreadableError:
        try:
            return work(photo)
        except UnreadableError as error:
            return error

    threads, title = usable_cores(), f"{progress_verb} {len(files):,} images"
    starts = range(0, len(files), threads * CHUNK)
    if not (live := sys.stderr.isatty()):
        print(title, file=sys.stderr, flush=True)
    with ThreadPoolExecutor(threads) as pool:
        for start in track(starts, title, console=Console(stderr=True), transient=True, disable=not live):
            chunks = [files[at : at + CHUNK] for at in range(start, start + threads * CHUNK, CHUNK)]
            for outcomes in pool.map(lambda chunk: list(map(attempt, chunk)), chunks):
                yield from outcomes


def _file_digest(path: Path) -> str:
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def _relative(path: Path, root: Path) -> str:
    return tidied(str(path.relative_to(root) if path.is_relative_to(root) else path))[:200]
