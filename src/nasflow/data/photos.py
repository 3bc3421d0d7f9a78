"""Labelled image files, and decoding them into a data set."""

import hashlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from statistics import median_low
from tempfile import TemporaryFile
from typing import TypeVar

import numpy as np
from rich.console import Console
from rich.progress import track

from nasflow.common.cpus import usable_cores
from nasflow.common.digests import file_digest
from nasflow.data.decoding import DECODER, THUMBNAIL, Glance, Intensity, UnreadableError, decode, glance
from nasflow.data.images import Dataset, Images, Split, make_dataset
from nasflow.data.index import BEYOND_LIMIT, Index, Photo, shown
from nasflow.data.labels import caseless, numbered_classes, some
from nasflow.data.photo_splits import Entry, copy_clusters, copy_warnings, dealt, precedence
from nasflow.data.pixels import PixelsOnDisk
from nasflow.data.settings import Data
from nasflow.data.shapes import Shape
from nasflow.errors import InputError, NasflowError

MAX_UNREADABLE_SHARE = 0.1  # the data set is refused if more than this fraction of its images is unreadable
MAX_DEFAULT_SIDE = 128
CHUNK = 32  # the number of files that a thread takes at a time
USUAL_WHITES = (1, 255, 65535)  # Values that fill most of one of these ranges are not stretched.
FAINT_SHARE = 0.02  # An image gets a warning if its values span less than this share of the data's scale.

T = TypeVar("T")


class Photos:
    """The labelled image files of a data set. Each step of reading them is taken when it is first needed."""

    def __init__(self, root: Path, index: Index, settings: Data) -> None:
        self.root, self.index, self.settings, self.warnings = root, index, settings, list(index.warnings)
        self.classes, self.numbers = numbered_classes(
            (photo.label for photo in index.photos), settings.exact_labels, self.warnings
        )
        self.unreadable: dict[Path, str] = {}
        self.decoder = DECODER

    def name(self, photo: Photo) -> str:
        return shown(photo.path, self.root)

    @cached_property
    def entries(self) -> list[Entry]:
        """Every photo, with the hash of its file. Nothing is decoded, so that resuming a search is quick."""
        photos = self.index.photos
        digests = for_each(photos, _digest_if_readable, "checking")
        return [
            Entry(photo, self.numbers[photo.label], str(digest)) for photo, digest in zip(photos, digests, strict=True)
        ]

    def contents(self) -> dict[str, str]:
        """Describe each photo by its split, label, group and bytes, under its name."""
        return {
            self.name(photo): " ".join([photo.split, caseless(photo.label), *filter(None, [photo.group]), digest])
            for photo, _, digest in self.entries
        }

    def fingerprint(self) -> str:
        """Return a hash of the photos that ignores their names and their order."""
        return hashlib.sha256("\n".join(["stable splits", *sorted(self.contents().values())]).encode()).hexdigest()

    @cached_property
    def glances(self) -> dict[Entry, Glance]:
        """A first look at each readable photo that the search may use. Too many unreadable ones are an error."""
        entries = self.entries
        if self.settings.limit:  # A few more than the limit are read, in case some are unreadable.
            entries = [
                each
                for own in dealt(sorted(entries, key=precedence), None, self.settings, MAX_UNREADABLE_SHARE).values()
                for each in own
            ]
        found, outcomes = (
            {},
            for_each([each.photo for each in entries], partial(glance, decoder=self.decoder), "reading"),
        )
        for entry, outcome in zip(entries, outcomes, strict=True):
            if isinstance(outcome, UnreadableError):
                self.unreadable[entry.photo.path] = str(outcome)
            else:
                found[entry] = outcome
            if len(self.unreadable) > MAX_UNREADABLE_SHARE * len(entries):
                first = some([f"{shown(path, self.root)} ({reason})" for path, reason in self.unreadable.items()][:3])
                raise InputError(
                    f"over {MAX_UNREADABLE_SHARE:.0%} of the {len(entries):,} images in {self.root} cannot be read, "
                    f"starting with {first}; convert or remove them"
                )
        return found

    @cached_property
    def usual_shape(self) -> Shape:
        """The median height and width, with one channel if every image is grey and three otherwise."""
        channels, heights, widths = zip(*(each.shape for each in self.glances.values()), strict=True)
        return Shape(self.settings.channels or max(channels), median_low(heights), median_low(widths))

    @property
    def default_size(self) -> tuple[int, int]:
        _, height, width = self.usual_shape
        scale = min(1, MAX_DEFAULT_SIDE / max(height, width))
        return max(1, round(height * scale)), max(1, round(width * scale))

    @cached_property
    def splits(self) -> dict[Split, list[Entry]]:
        entries = sorted(self.glances, key=precedence)
        thumbnails = np.frombuffer(b"".join(self.glances[each].thumbnail for each in entries), np.uint8)
        copies = copy_clusters(entries, thumbnails.reshape(len(entries), -1, THUMBNAIL[0]), self.warnings)
        # Photos that `data.limit` spares from being read still take part, so that the limit moves only near copies.
        unread = [each for each in self.entries if each not in self.glances and each.photo.path not in self.unreadable]
        every = sorted([*entries, *unread], key=precedence)
        rows = {entry: row for row, entry in enumerate(every)}
        clustered = np.arange(len(every))
        clustered[[rows[each] for each in entries]] = [rows[entries[row]] for row in copies]
        splits = {
            split: [each for each in own if each in self.glances]
            for split, own in dealt(every, clustered, self.settings, MAX_UNREADABLE_SHARE).items()
        }
        splits["train"] = splits["train"][: self.settings.limit]
        if not (splits["validation"] and splits["test"]):
            raise InputError(f"{self.root} has too few images, or too few groups of them, for three splits")
        self.warnings += copy_warnings(entries, copies, splits, self.name)
        return splits

    @cached_property
    def intensity(self) -> Intensity | None:
        """The one scale on which all the images of over 8 bits are read, if there are any."""
        ranges = {self.name(entry.photo): each.intensity for entry, each in self.glances.items() if each.intensity}
        if not ranges:
            return self.settings.intensity
        lows, highs = np.array([*ranges.values()]).T
        low, high = float(np.quantile(lows, 0.01, method="lower")), float(np.quantile(highs, 0.99, method="higher"))
        usual = [(0, white) for white in USUAL_WHITES if low >= -0.05 * white and white / 4 < high <= 1.05 * white]
        black, white = self.settings.intensity or (usual[0] if usual else (low, max(high, low + 1e-30)))
        if not (usual or self.settings.intensity):
            self.warnings.append(
                f"the pixels are stretched so that {low:g} is black and {high:g} is white; data.intensity sets these"
            )
        if faint := [
            name for name, (a, b) in ranges.items() if min(b, white) - max(a, black) < FAINT_SHARE * (white - black)
        ]:
            self.warnings.append(
                f"on the data's scale of {black:g} to {white:g}, these images are nearly blank: {some(faint)}"
            )
        if with_nan := [self.name(entry.photo) for entry, each in self.glances.items() if each.has_nan]:
            self.warnings.append(f"pixels that are not numbers are read as black in {some(with_nan)}")
        return black, white

    def decoded(self, size: tuple[int, int] | None, test_sizes: Sequence[tuple[int, int]] = ()) -> Dataset:
        """Decode the splits to `size` or else to the median size, and the test split also at each of `test_sizes`."""
        used = [each for own in self.splits.values() for each in own]
        present = sorted({each.label for each in self.entries if each.photo.path not in self.unreadable})
        labels = {split: np.searchsorted(present, [each.label for each in own]) for split, own in self.splits.items()}

        def images(split: Split, size: tuple[int, int]) -> Images:
            return Images(self.pixels([each.photo for each in self.splits[split]], size, self.intensity), labels[split])

        train, validation, test = (images(split, size or self.default_size) for split in self.splits)
        left_out = dict.fromkeys(
            {each.photo.path for each in self.entries} - {each.photo.path for each in used}, BEYOND_LIMIT
        )
        return replace(
            make_dataset(train, test, [self.classes[label] for label in present], False, validation),
            test_held_out=all(photo.split != "test" for photo in self.index.photos),
            origin=self.fingerprint(),
            warnings=tuple(self.warnings),
            test_copies=tuple(images("test", each) for each in test_sizes),
            left_out={
                shown(path, self.root): why
                for path, why in sorted((self.index.left_out | left_out | self.unreadable).items())
            },
            intensity=self.intensity,
            has_copies_checked=True,
        )

    def pixels(self, photos: list[Photo], size: tuple[int, int], intensity: Intensity | None) -> PixelsOnDisk:
        """Decode photos that are known to be readable into a temporary file."""
        shape, file = Shape(self.usual_shape.channels, *size), TemporaryFile()  # noqa: SIM115  # the result keeps it open
        work = partial(decode, shape=shape, intensity=intensity, decoder=self.decoder)
        decoded = for_each(photos, work, f"decoding, at {size[0]}x{size[1]},")
        for photo, pixels in zip(photos, decoded, strict=True):
            if isinstance(pixels, UnreadableError):
                raise InputError(f"{photo.path} changed while it was read: {pixels}")
            file.write(pixels.data)
        file.flush()
        return PixelsOnDisk(file, np.arange(len(photos)), (*size, shape.channels))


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


def _digest_if_readable(path: Path) -> str:
    with suppress(OSError):
        if os.path.isfile(path):  # noqa: PTH113  # pathlib can raise an error
            return file_digest(path)
    return ""
