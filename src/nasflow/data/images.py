"""Labelled images in memory."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasflow.errors import InputError
from nasflow.spaces.blueprint import Shape

TEST_SHARE = 0.2


@dataclass(frozen=True)
class Images:
    pixels: NDArray[np.uint8]  # (examples, height, width, channels)
    labels: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: slice | NDArray[Any]) -> "Images":
        return Images(self.pixels[index], self.labels[index])

    @property
    def shape(self) -> Shape:
        _, height, width, channels = self.pixels.shape
        return Shape(channels, height, width)

    def shuffled(self) -> "Images":
        """In an order whose every prefix has the classes in proportion. It is the same for every search."""
        # RandomState's stream is frozen across numpy versions, unlike Generator's.
        rng = np.random.RandomState(0)
        position = np.empty(len(self))
        for label in np.unique(self.labels):
            (members,) = np.nonzero(self.labels == label)
            position[members] = (rng.permutation(len(members)) + 0.5) / len(members)
        return self[np.argsort(position, kind="stable")]

    def split(self, held_out: int) -> tuple["Images", "Images"]:
        mixed = self.shuffled()
        return mixed[held_out:], mixed[:held_out]


@dataclass(frozen=True)
class Dataset:
    train: Images
    test: Images
    classes: list[str]
    flip: bool  # whether a mirrored image keeps its label
    test_held_out: bool  # the source had no test split of its own

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for images in (self.train, self.test):
            digest.update(np.ascontiguousarray(images.pixels).data)
            digest.update(np.ascontiguousarray(images.labels).data)
        return digest.hexdigest()


def make_dataset(train: Images, test: Images | None, names: Sequence[str] | None, flip: bool) -> Dataset:
    """Check what a reader found. Without names, the classes are the labels that occur."""
    test_held_out = test is None
    if test is None:
        train, test = train.split(int(len(train) * TEST_SHARE))
    if len(train) < 3 or not len(test):
        raise InputError(f"the data has {len(train)} training and {len(test)} test images, which is too few")
    if train.shape != test.shape:
        raise InputError(f"the training images are {train.shape} but the test images are {test.shape}")
    if len(np.unique(train.labels)) < 2:
        raise InputError("every training image has the same label; a classifier needs at least two")
    if not np.isin(test.labels, train.labels).any():
        raise InputError("the test images have no label in common with the training images; check the label files")
    labels = np.union1d(train.labels, test.labels)
    if not names:
        names = [str(label) for label in labels]
        train, test = (Images(part.pixels, np.searchsorted(labels, part.labels)) for part in (train, test))
    elif labels[-1] >= len(names):
        raise InputError(f"the data has the label {labels[-1]} but names only {len(names)} classes")
    return Dataset(train, test, list(names), flip, test_held_out)
