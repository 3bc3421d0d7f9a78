"""Photos as earlier releases identified and split them, so that a search that one of those stored keeps its splits."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from nasflow.data.images import Dataset, Images, Split, make_dataset
from nasflow.data.index import shown
from nasflow.data.labels import caseless
from nasflow.data.photos import Photos
from nasflow.data.pixels import PixelsOnDisk
from nasflow.errors import InputError


def fingerprint(photos: Photos, without: Collection[Path] = ()) -> str:
    lines = [
        f"{photo.split} {caseless(photo.label)} {digest}"
        for photo, digest in zip(photos.index.photos, photos.digests, strict=True)
        if photo.path not in without
    ]
    return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()


def has_same_files(source: Photos, recorded: Mapping[str, str]) -> bool:
    """Check whether the source has just the files that a search recorded, although it may now label them otherwise."""
    now = {source.name(photo): digest for photo, digest in zip(source.index.photos, source.digests, strict=True)}
    left_out = {shown(path, source.root) for path in source.index.left_out}
    return now == {name: line.rpartition(" ")[2] for name, line in recorded.items() if name not in left_out}


def with_splits(source: Photos, recorded: Mapping[str, Sequence[str]], decoder: int) -> Photos:
    """Return the photos in the splits that a search recorded, whatever the rules for splitting are now.

    `recorded` describes the photos of each split in their order, as `Photos.contents` does.
    """
    photos = Photos(source.root, source.index, source.settings.model_copy(update={"groups": "none"}))
    photos.decoder, contents = decoder, photos.contents()
    entries = {contents[photos.name(each.photo)]: each for each in photos.entries}
    if not all(line in entries for own in recorded.values() for line in own):
        raise InputError(f"{source.root} no longer gives the photos of the search's splits")
    photos.splits = {split: [entries[line] for line in recorded[split]] for split in get_args(Split)}
    return photos


def decoded(limited: Photos, size: tuple[int, int] | None, test_sizes: Sequence[tuple[int, int]]) -> Dataset:
    """Decode every photo, and sort each split by the hashes of its pixels before any is held out."""
    photos = Photos(limited.root, limited.index, limited.settings.model_copy(update={"limit": None, "groups": "none"}))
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
