"""Reading labelled images for `evaluate`, which holds nothing out and needs no particular classes."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nasflow.data.decoding import UnreadableError, decode
from nasflow.data.images import Dataset, Split
from nasflow.data.index import UNRELATED, Index, Photo, shown
from nasflow.data.labels import matched_classes
from nasflow.data.photo_table import SUFFIXES
from nasflow.data.photos import Photos, for_each
from nasflow.data.settings import Data
from nasflow.data.walk import files_below, is_image
from nasflow.errors import InputError
from nasflow.search.read_card import Card, CardPreprocessing

Part = Split | Literal["all"]


class Example(NamedTuple):
    """A labelled image's file name, or its place in an array, and the name of its class."""

    name: str
    label: str


@dataclass
class Labelled:
    """The images that are scored. `left_out` is complete only when `images` has been read to its end."""

    part: Part
    images: Iterator[tuple[Example, NDArray[np.uint8]]]
    warnings: list[str]
    left_out: dict[str, str] = field(default_factory=dict)


def chosen_part(splits: Collection[Split], wanted: Part | None) -> Part:
    """Choose what to score: the wanted part, or else a split that the source itself holds out, or else everything."""
    if wanted not in (None, "all", *splits):
        raise InputError(
            f"the data has no {wanted} split of its own; its parts are {', '.join([*splits, 'all'])}. "
            "`nasflow status` has the scores on the splits that a search held out"
        )
    return wanted or ("test" if "test" in splits else "validation" if "validation" in splits else "all")


def one_class(settings: Data, card: Card) -> Photos | None:
    """Read a folder that holds no table and the images of one of the model's classes, which `run` would refuse."""
    if not os.path.isdir(root := Path(os.path.abspath(os.path.expanduser(settings.source)))):  # noqa: PTH100, PTH111, PTH112
        return None
    files, skipped = files_below(root)
    images = [*filter(is_image, files)]
    others = {*files} - {*images}
    if len(folders := {path.parent for path in images}) != 1 or any(path.suffix.lower() in SUFFIXES for path in others):
        return None
    if matched_classes([label := folders.pop().name], card.classes) == [None]:
        return None
    return Photos(
        root, Index([Photo(path, label) for path in images], skipped | dict.fromkeys(others, UNRELATED)), settings
    )


def from_photos(source: Photos, preprocessing: CardPreprocessing, wanted: Part | None) -> Labelled:
    part = chosen_part(sorted({photo.split for photo in source.index.photos}), wanted)
    photos = [photo for photo in source.index.photos if part in ("all", photo.split)]
    left_out = {shown(path, source.root): reason for path, reason in source.index.left_out.items()}

    def images() -> Iterator[tuple[Example, NDArray[np.uint8]]]:
        decoded = for_each(photos, lambda path: decode(path, preprocessing.shape, preprocessing.intensity), "scoring")
        for photo, pixels in zip(photos, decoded, strict=True):
            if isinstance(pixels, UnreadableError):
                left_out[source.name(photo)] = str(pixels)
            else:
                yield Example(source.name(photo), source.classes[source.numbers[photo.label]]), pixels

    return Labelled(part, images(), source.warnings, left_out)


def from_arrays(source: Dataset, preprocessing: CardPreprocessing, wanted: Part | None) -> Labelled:
    found = {"train": source.unsplit or source.train, "validation": source.validation}
    found["test"] = None if source.test_held_out else source.test
    splits: Mapping[Split, object] = {split: own for split, own in found.items() if own}  # type: ignore[misc]
    part, shape = chosen_part(splits, wanted), preprocessing.shape

    def images() -> Iterator[tuple[Example, NDArray[np.uint8]]]:
        for split, own in found.items():
            if own and part in ("all", split):
                own = own if own.shape == shape else own.resized(shape[1:], shape.channels)
                rows = zip(own.labels.tolist(), (each for chunk in own.chunks() for each in chunk), strict=True)
                for row, (label, pixels) in enumerate(rows):
                    yield (
                        Example(f"{split} image {row}" if len(splits) > 1 else f"image {row}", source.classes[label]),
                        pixels,
                    )

    return Labelled(part, images(), [*source.warnings], dict(source.left_out))
