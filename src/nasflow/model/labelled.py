"""Reading labelled images for `evaluate`, which holds nothing out and needs no particular classes."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nasflow.common.labels import matched_classes
from nasflow.data.compressed import pixel_digest
from nasflow.data.decoding import UnreadableError, decode
from nasflow.data.images import Dataset, Images, Split
from nasflow.data.index import UNRELATED, Index, Photo, shown
from nasflow.data.photos import Photos
from nasflow.data.readers.photo_table import SUFFIXES
from nasflow.data.settings import Data
from nasflow.data.sources.walk import files_below, is_image
from nasflow.data.spooling import for_each
from nasflow.errors import InputError
from nasflow.model.given_images import Decoding
from nasflow.model.unseen import Sieve
from nasflow.search.trained.read_card import Card

Part = Split | Literal["all"]


class Example(NamedTuple):
    """A labelled image's file name, or its place in an array, with its label and the name of any group."""

    name: str
    label: Any  # This is the number of a class, or a row of values, in the order of the source's own names.
    group: str = ""


class Request(NamedTuple):
    """What decides which of a source's images are scored."""

    wanted: Part | None
    sieve: Sieve
    is_own_data: bool  # This is set if the source is exactly the data of the model's search.


@dataclass
class Labelled:
    """The images that are scored. `left_out` is complete only when `images` has been read to its end."""

    part: Part
    scanned: Part  # This part of the source is searched for the images.
    names: list[str]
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


def from_photos(source: Photos, decoding: Decoding, request: Request) -> Labelled:
    splits, sieve = {photo.split for photo in source.index.photos}, request.sieve
    if request.is_own_data and sieve.digests:
        # If the source's test photos were all copies, the search held out a test split of its own.
        given = {each.digest for each in source.entries if each.photo.split == "test"}
        splits -= set() if given.issuperset(sieve.digests.files.get("test", [])) else {"test"}
    part, scanned = _parts(sorted(splits), request)
    left_out = {shown(path, source.root): reason for path, reason in source.index.left_out.items()}
    sieve.learn_groups((each.photo.group, each.digest) for each in source.entries)
    entries = [each for each in source.entries if scanned in ("all", each.photo.split)]
    digested = decoding._replace(shape=sieve.digests.shape) if sieve.digests else decoding

    def read(path: Path) -> tuple[NDArray[np.uint8], str]:
        pixels = decode(path, *decoding)
        return pixels, pixel_digest(pixels if digested == decoding else decode(path, *digested))

    def images() -> Iterator[tuple[Example, NDArray[np.uint8]]]:
        for entry, outcome in zip(entries, for_each([each.photo for each in entries], read, "scoring"), strict=True):
            if isinstance(outcome, UnreadableError):
                left_out[source.name(entry.photo)] = str(outcome)
            elif sieve.passes(outcome[1], entry.digest, entry.photo.group):
                yield (
                    Example(source.name(entry.photo), source.reading.values[entry.photo.label], entry.photo.group),
                    outcome[0],
                )

    return Labelled(part, scanned, source.reading.names, images(), source.warnings, left_out)


def from_arrays(source: Dataset, decoding: Decoding, request: Request) -> Labelled:
    found = {"train": source.unsplit or source.train, "validation": source.validation}
    found["test"] = None if source.test_held_out else source.test
    splits: Mapping[Split, Images] = {split: own for split, own in found.items() if own}  # type: ignore[misc]
    (part, scanned), sieve = _parts(splits, request), request.sieve
    shapes = decoding.shape, sieve.digests.shape if sieve.digests else decoding.shape

    def images() -> Iterator[tuple[Example, NDArray[np.uint8]]]:
        for split, own in splits.items():
            if scanned in ("all", split):
                sized = {each: own if own.shape == each else own.resized(each[1:], each[0]) for each in {*shapes}}
                rows = (chain.from_iterable(sized[each].chunks()) for each in shapes)
                for row, (label, pixels, digested) in enumerate(zip(own.labels.tolist(), *rows, strict=True)):
                    if sieve.passes(pixel_digest(digested)):
                        name = f"{split} image {row}" if len(splits) > 1 else f"image {row}"
                        yield Example(name, label), pixels

    return Labelled(part, scanned, source.classes, images(), [*source.warnings], dict(source.left_out))


def _parts(splits: Collection[Split], request: Request) -> tuple[Part, Part]:
    """Return the part that is scored, and the part of the source in which its images are looked for."""
    wanted, sieve, is_own_data = request
    if sieve.digests and wanted == "test" and "test" not in splits:
        sieve.keep_to_test_split()
        return "test", "all"
    if sieve.digests and is_own_data and not wanted and "test" not in splits:
        wanted = "all"  # The model was selected on any validation split that this data has.
    if (part := chosen_part(splits, wanted)) == "test" and sieve.digests and is_own_data:
        sieve.keep_to_test_split()
    return part, part
