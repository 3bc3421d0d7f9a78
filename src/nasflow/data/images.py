"""Labelled images as arrays."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from tempfile import TemporaryFile
from typing import IO, Any, Literal

import numpy as np
from numpy.typing import NDArray

from nasflow.common.labels import tidied
from nasflow.data.compressed import CompressedPixels, pixel_digest
from nasflow.data.shapes import Shape
from nasflow.errors import InputError

Split = Literal["train", "validation", "test"]

TEST_SHARE = 0.2  # the fraction of the images that is held out if the source has no test split
VALIDATION_SHARE = 0.2  # the fraction of the other images that is held out if it has no validation split
MAX_DEFAULT_VALIDATION = 5000
CHUNK_BYTES = 2**24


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


@dataclass(frozen=True)
class Images:
    """Images of one shape, each with a class number or a row of numbers as its label."""

    pixels: NDArray[np.uint8] | PixelsOnDisk | CompressedPixels  # (examples, height, width, channels)
    labels: NDArray[Any]
    strata: NDArray[np.int64] | None = None  # These stand in for the classes in `shuffled`, if the labels are rows.

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: slice | NDArray[Any]) -> "Images":
        return Images(self.pixels[index], self.labels[index], None if self.strata is None else self.strata[index])

    @property
    def shape(self) -> Shape:
        _, height, width, channels = self.pixels.shape
        return Shape(channels, height, width)

    def chunks(self) -> Iterator[NDArray[np.uint8]]:
        """Yield the pixels as contiguous arrays of whole images, about `CHUNK_BYTES` at a time."""
        size = max(1, CHUNK_BYTES // prod(self.shape))
        return (np.ascontiguousarray(self.pixels[start : start + size]) for start in range(0, len(self), size))

    def digests(self) -> list[str]:
        """Return the digest of each image's pixels, as they were before any compression."""
        if isinstance(self.pixels, CompressedPixels):
            return [each.tobytes().hex() for each in self.pixels.all_digests[self.pixels.rows]]
        return [pixel_digest(each) for chunk in self.chunks() for each in chunk]

    def resized(self, size: tuple[int, int], channels: int | None = None) -> "Images":
        """Return the images stretched to (height, width), with their pixels in a temporary file."""
        from PIL import Image

        from nasflow.data.decoding import fitted

        shape, file = Shape(channels or self.shape.channels, *size), TemporaryFile()  # noqa: SIM115  # the result keeps it open
        for chunk in self.chunks():
            for pixels in chunk:
                file.write(fitted(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), shape).data)
        return replace(self, pixels=PixelsOnDisk(file, np.arange(len(self)), (*size, shape.channels)))

    def shuffled(self) -> "Images":
        """Return the images in a stratified order, so that every prefix has the classes in proportion.

        The order is the same for every search.
        """
        # RandomState's stream is frozen across numpy versions, unlike Generator's.
        rng = np.random.RandomState(0)
        # Each class is spread evenly from 0 to 1 in a random order, so sorting interleaves the classes.
        sort_key, strata = np.empty(len(self)), self.labels if self.strata is None else self.strata
        for stratum in np.unique(strata):
            (members,) = np.nonzero(strata == stratum)
            sort_key[members] = (rng.permutation(len(members)) + 0.5) / len(members)
        return self[np.argsort(sort_key, kind="stable")]

    def split(self, held_out: int) -> tuple["Images", "Images"]:
        """Split off a stratified sample of `held_out` images. Return the other images, then the sample."""
        mixed = self.shuffled()
        return mixed[held_out:], mixed[:held_out]


@dataclass(frozen=True)
class Dataset:
    """An image data set as read from its source: the splits and the names of the classes."""

    train: Images
    test: Images
    classes: list[str]
    flip: bool  # whether a mirrored image keeps its label
    test_held_out: bool  # True if the source had no test split, so one was cut from the training images
    validation: Images | None = None
    target: str = "class"  # the kind of target, whose outputs `classes` names
    origin: str | None = None  # the source's fingerprint, if the pixels were decoded or resized
    warnings: tuple[str, ...] = ()
    test_copies: tuple[Images, ...] = ()  # the test images at other sizes, each resized straight from the source
    test_groups: tuple[str, ...] = ()  # the name of each test photo's group, which is empty if it has none
    left_out: Mapping[str, str] = field(default_factory=dict)  # the reason for each file that is not used
    intensity: tuple[float, float] | None = None  # the values of black and white in files of over 8 bits
    has_copies_checked: bool = False  # True if the reader has already kept copies of an image in one split
    is_split_anew: bool = False  # True if the splits were changed to keep an earlier model's images out
    unsplit: Images | None = None  # the training images as the source has them, before a test split was cut from them

    def fingerprint(self) -> str:
        """Return a hash of the source data, which resizing does not change."""
        if self.origin:
            return self.origin
        digest = hashlib.sha256()
        for images in filter(None, (self.train, self.test, self.validation)):
            for chunk in images.chunks():
                digest.update(chunk.data)
            digest.update(np.ascontiguousarray(images.labels).data)
        return digest.hexdigest()

    def resized(self, size: tuple[int, int], channels: int | None = None) -> "Dataset":
        if self.train.shape == (channels or self.train.shape.channels, *size):
            return self
        train, test = self.train.resized(size, channels), self.test.resized(size, channels)
        validation = self.validation.resized(size, channels) if self.validation else None
        return replace(self, train=train, test=test, validation=validation, origin=self.fingerprint())


def make_dataset(
    train: Images,
    test: Images | None,
    names: Sequence[str] | None,
    flip: bool,
    validation: Images | None = None,
    is_for_training: bool = True,
    target: str = "class",
) -> Dataset:
    """Check the splits that a reader found, and build a data set from them.

    Without a test split, a share of the training images is held out. Without `names`, the classes are the labels that
    occur.
    """
    test_held_out, unsplit = test is None, train
    if test is None:
        train, test = train.split(int(len(train) * TEST_SHARE))
    if is_for_training and (len(train) < 3 or not len(test)):
        raise InputError(f"the data has {len(train)} training and {len(test)} test images, which is too few")
    for name, images in {"test": test, "validation": validation}.items():
        if images and images.shape != train.shape:
            raise InputError(f"the training images are {train.shape} but the {name} images are {images.shape}")
        if images and images.labels.ndim == 1 and not np.isin(images.labels, train.labels).any():
            raise InputError(f"the {name} images have no label in common with the training images; check their labels")
    if train.labels.ndim > 1:
        return Dataset(
            train, test, [*map(tidied, names or [])], flip, test_held_out, validation, target, unsplit=unsplit
        )
    if is_for_training and len(np.unique(train.labels)) < 2:
        raise InputError("every training image has the same label; a classifier needs at least two")
    labels = np.unique(np.concatenate([images.labels for images in (train, test, validation) if images]))
    if not names:
        names = [str(label) for label in labels]
        train, test, unsplit = (
            Images(each.pixels, np.searchsorted(labels, each.labels)) for each in (train, test, unsplit)
        )
    elif labels[-1] >= len(names):
        raise InputError(f"the data has the label {labels[-1]} but names only {len(names)} classes")
    return Dataset(train, test, [*map(tidied, names)], flip, test_held_out, validation, target, unsplit=unsplit)


def default_validation_count(available: int) -> int:
    """Return how many of a source's training arrays are held out for validation if the spec does not say."""
    return max(1, min(MAX_DEFAULT_VALIDATION, int(available * VALIDATION_SHARE)))
