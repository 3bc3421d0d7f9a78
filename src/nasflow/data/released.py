"""Photos as earlier releases identified and split them, so that a search that one of those stored keeps its splits."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nasflow.data.images import Dataset, Images, make_dataset
from nasflow.data.labels import caseless
from nasflow.data.photos import Photos
from nasflow.data.pixels import PixelsOnDisk


def fingerprint(photos: Photos, without: Collection[Path] = ()) -> str:
    lines = [
        f"{photo.split} {caseless(photo.label)} {digest}"
        for photo, _, digest in photos.entries
        if photo.path not in without
    ]
    return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()


def decoded(limited: Photos, size: tuple[int, int] | None, test_sizes: Sequence[tuple[int, int]]) -> Dataset:
    """Decode every photo, and sort each split by the hashes of its pixels before any is held out."""
    photos = Photos(limited.root, limited.index, limited.settings.model_copy(update={"limit": None}))
    photos.decoder = 1
    files, labels = [each.photo for each in photos.glances], np.array([each.label for each in photos.glances])
    every = Images(photos.pixels(files, size or photos.default_size, None), labels)
    hashed = Images(photos.pixels(files, photos.default_size, None), labels) if test_sizes else every
    digests = [hashlib.sha256(each.data).digest()[:8] for chunk in hashed.chunks() for each in chunk]
    order = sorted(range(len(files)), key=lambda row: (digests[row], labels[row]))
    train, validation, test = (
        every[np.array([row for row in order if files[row].split == split], np.int64)]
        for split in ("train", "validation", "test")
    )
    dataset = make_dataset(train, test or None, photos.classes, False, validation or None)
    assert isinstance(dataset.test.pixels, PixelsOnDisk)
    tested = [files[row] for row in dataset.test.pixels.rows]
    copies = tuple(Images(photos.pixels(tested, each, None), dataset.test.labels) for each in test_sizes)
    return replace(dataset, origin=fingerprint(photos), test_copies=copies)
