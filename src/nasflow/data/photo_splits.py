"""Dealing an index's photos into the three splits."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nasflow.data.holdout import Numbers, clusters, held_out, interleaved, near_copies
from nasflow.data.images import MAX_DEFAULT_VALIDATION, TEST_SHARE, VALIDATION_SHARE, Split
from nasflow.data.index import Photo
from nasflow.data.labels import some
from nasflow.data.settings import Data
from nasflow.errors import InputError


class Entry(NamedTuple):
    """A photo with its class number and the SHA-256 of its file."""

    photo: Photo
    label: int
    digest: str


def dealt(
    entries: Sequence[Entry], copies: Numbers | None, settings: Data, spare: float = 0
) -> dict[Split, list[Entry]]:
    """Return the photos of each split. Splits that the source lacks are held out from its training photos.

    `entries` must be sorted by `precedence`. `copies` gives each photo's cluster of copies, if that is known.
    The training split may exceed `data.limit` by the share `spare`.
    """
    first_in_group: dict[str, int] = {}
    pairs = [
        (row, first_in_group.setdefault(each.photo.group, row)) for row, each in enumerate(entries) if each.photo.group
    ]
    groups = clusters(len(entries), pairs + ([] if copies is None else [*enumerate(copies.tolist())]))
    labels, splits = np.array([each.label for each in entries]), np.array([each.photo.split for each in entries], "U10")
    places = np.array([int(_key(each)[32:44], 16) / 16**12 for each in entries])[groups]
    start = 0.0
    if "test" not in splits:
        (rows,), start = np.nonzero(splits == "train"), TEST_SHARE
        splits[rows[held_out(places[rows], labels[rows], groups[rows], TEST_SHARE, False)]] = "test"
    caps: dict[Split, int | None] = {"train": settings.limit and int(settings.limit * (1 + spare) + 100 * spare)}
    if "validation" in splits:
        caps["validation"] = settings.validation
    else:
        (rows,) = np.nonzero(splits == "train")
        count = settings.validation or min(MAX_DEFAULT_VALIDATION, len(rows) * VALIDATION_SHARE)
        if settings.validation and count > len(rows) - 2:
            raise InputError(f"data.validation is {count:,} but there are {len(rows):,} training images; lower it")
        # The validation photos lie next to the test photos, so a photo that moves never goes from test to training.
        rest, is_exact = (
            (places[rows] - start) / (1 - start),
            bool(settings.validation) or count == MAX_DEFAULT_VALIDATION,
        )
        splits[rows[held_out(rest, labels[rows], groups[rows], count / len(rows), is_exact)]] = "validation"
    chosen: dict[Split, list[Entry]] = {}
    for split in ("train", "validation", "test"):
        (rows,) = np.nonzero(splits == split)
        own = np.array([int(entries[row].digest[44:56] or "0", 16) for row in rows.tolist()])
        chosen[split] = [entries[row] for row in rows[interleaved(own, labels[rows])][: caps.get(split)].tolist()]
    return chosen


def precedence(entry: Entry) -> tuple[bool, str, int]:
    """Order photos by content alone. The first photo of a cluster gives the cluster its place."""
    return not entry.photo.group, _key(entry), entry.label


def copy_clusters(entries: Sequence[Entry], thumbnails: Numbers, warnings: list[str]) -> Numbers:
    """Return each photo's cluster of copies and near copies. A cluster that is most of a class cannot be kept whole."""
    first_of: dict[str, int] = {}
    same = [(row, first_of.setdefault(each.digest, row)) for row, each in enumerate(entries)]
    found, labels = clusters(len(entries), same + near_copies(thumbnails)), np.array([each.label for each in entries])
    _, inverse, sizes = np.unique(found * (labels.max() + 1) + labels, return_inverse=True, return_counts=True)
    is_large = np.isin(found, found[(sizes[inverse] > 2) & (sizes[inverse] > np.bincount(labels)[labels] / 2)])
    if is_large.any():
        alike = f"{is_large.sum():,} images, over half of a class, are near copies of each other"
        warnings.append(f"{alike}; they cannot be kept in one split, so the scores may be too high")
    return np.where(is_large, np.arange(len(entries)), found)


def copy_warnings(
    entries: Sequence[Entry], copies: Numbers, splits: Mapping[Split, list[Entry]], name: Callable[[Photo], str]
) -> Iterator[str]:
    """Yield warnings of copies that have different labels, and of copies or groups that the source's splits part."""
    split_of = {entry: split for split, own in splits.items() for entry in own}
    together = defaultdict[object, list[Entry]](list)
    for entry, cluster in zip(entries, copies.tolist(), strict=True):
        for key in (cluster, entry.photo.group or None) if entry in split_of else ():
            together[key] += [entry] * (key is not None)
    findings = defaultdict[str, list[Mapping[Any, Entry]]](list)
    for key, own in together.items():
        if isinstance(key, int) and len(by_label := {each.label: each for each in own}) > 1:
            findings["images have a copy or a near copy under another label"].append(by_label)
        if len(by_split := {split_of[each]: each for each in own}) > 1:
            what = "images have a copy or a near copy" if isinstance(key, int) else "groups have images"
            findings[f"{what} in another of the source's splits, which inflates the scores"].append(by_split)
    for finding, examples in findings.items():
        named = sorted(" and ".join(sorted(name(each.photo) for each in example.values())[:2]) for example in examples)
        yield f"{len(examples):,} {finding}: {some(named, 10)}"


def _key(entry: Entry) -> str:
    return hashlib.sha256(entry.photo.group.encode()).hexdigest() if entry.photo.group else entry.digest or "0" * 64
