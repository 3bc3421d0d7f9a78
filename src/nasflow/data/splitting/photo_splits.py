"""Dealing an index's photos into the three splits."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, get_args

import numpy as np

from nasflow.common.labels import some
from nasflow.data.images import MAX_DEFAULT_VALIDATION, TEST_SHARE, VALIDATION_SHARE, Split
from nasflow.data.index import Photo
from nasflow.data.settings import Data
from nasflow.data.splitting.holdout import Numbers, clusters, held_out, interleaved
from nasflow.errors import InputError

MOST_TESTED = 2 / 3  # The test split takes at most this share of the photos that may be held out.


class Entry(NamedTuple):
    """A photo with its class number, or another target's stratum, and the SHA-256 of its file."""

    photo: Photo
    label: int
    digest: str


def dealt(
    entries: Sequence[Entry],
    copies: Numbers | None,
    settings: Data,
    spare: float,
    inherited: Collection[str],
    keeps_rare: bool,
) -> dict[Split, list[Entry]]:
    """Return the photos of each split. Splits that the source lacks are held out from its training photos.

    `entries` must be sorted by `precedence`. `copies` gives each photo's cluster of copies, if that is known.
    The training split may exceed `data.limit` by the share `spare`. No photo whose digest is in `inherited` is held
    out, and nor are its copies and its group. With `keeps_rare`, a stratum of three photos is in every split.
    """
    groups = _inseparable(entries, copies)
    is_barred = _is_inherited(entries, groups, inherited)
    labels, splits = np.array([each.label for each in entries]), np.array([each.photo.split for each in entries], "U10")
    places = np.array([int(_key(each)[32:44], 16) / 16**12 for each in entries])[groups]
    start = 0.0
    if "test" not in splits:
        (rows,) = np.nonzero(splits == "train")
        # If few photos are not barred, the validation split must get some of them too.
        free = 1 - is_barred[rows].sum() / max(1, len(rows))
        start = TEST_SHARE if "validation" in splits else min(TEST_SHARE, MOST_TESTED * free)
        rare_from = 2 + ("validation" not in splits) if keeps_rare else None
        splits[rows[held_out(places[rows], labels[rows], groups[rows], start, False, is_barred[rows], rare_from)]] = (
            "test"
        )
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
        is_chosen = held_out(
            rest, labels[rows], groups[rows], count / len(rows), is_exact, is_barred[rows], 2 if keeps_rare else None
        )
        splits[rows[is_chosen]] = "validation"
    chosen: dict[Split, list[Entry]] = {}
    for split in ("train", "validation", "test"):
        (rows,) = np.nonzero(splits == split)
        own = np.array([int(entries[row].digest[44:56] or "0", 16) for row in rows.tolist()])
        chosen[split] = [entries[row] for row in rows[interleaved(own, labels[rows])][: caps.get(split)].tolist()]
    return chosen


def precedence(entry: Entry) -> tuple[bool, str, int]:
    """Order photos by content alone. The first photo of a cluster gives the cluster its place."""
    return not entry.photo.group, _key(entry), entry.label


def without_large_clusters(entries: Sequence[Entry], copies: Numbers, warnings: list[str]) -> Numbers:
    """Dissolve each cluster of copies that is most of a class, since it cannot be kept in one split."""
    labels = np.array([each.label for each in entries])
    _, inverse, sizes = np.unique(copies * (labels.max() + 1) + labels, return_inverse=True, return_counts=True)
    is_large = np.isin(copies, copies[(sizes[inverse] > 2) & (sizes[inverse] > np.bincount(labels)[labels] / 2)])
    if is_large.any():
        alike = f"{is_large.sum():,} images, over half of a class, are near copies of each other"
        warnings.append(f"{alike}, so they are in every split; the scores hold only for new photos that are as alike")
    return np.where(is_large, np.arange(len(entries)), copies)


def leaks(entries: Sequence[Entry], copies: Numbers, inherited: Collection[str]) -> dict[Entry, str]:
    """Return the reason for each photo that the source holds out, but whose score would be inflated.

    That is so if its copy or its group is in an earlier split, or is among the `inherited` digests.
    """
    found = {
        entry: "the earlier model or the teacher was trained on it, on a copy of it or on its group"
        for entry, is_seen in zip(
            entries, _is_inherited(entries, _inseparable(entries, copies), inherited), strict=True
        )
        if is_seen and entry.photo.split != "train"
    }
    for what, keys in {
        "its group": [each.photo.group or None for each in entries],
        "a copy of it": copies.tolist(),
    }.items():
        earliest: dict[object, Split] = {}
        for split in get_args(Split):
            for entry, key in zip(entries, keys, strict=True):
                if entry.photo.split == split and key is not None and earliest.setdefault(key, split) != split:
                    found[entry] = f"{what} is in the {earliest[key]} split, which would inflate the {split} score"
    return found


def label_conflicts(entries: Sequence[Entry], copies: Numbers, name: Callable[[Photo], str]) -> Iterator[str]:
    """Yield a warning if some copies have different labels."""
    by_cluster = defaultdict[int, dict[int, Photo]](dict)
    for entry, cluster in zip(entries, copies.tolist(), strict=True):
        by_cluster[cluster][entry.label] = entry.photo
    if named := sorted(
        " and ".join(sorted(map(name, own.values()))[:2]) for own in by_cluster.values() if len(own) > 1
    ):
        yield f"{len(named):,} images have a copy or a near copy under another label: {some(named, 10)}"


def _inseparable(entries: Sequence[Entry], copies: Numbers | None) -> Numbers:
    """Return each photo's cluster, which joins the photos that share a group or are copies."""
    first_in_group: dict[str, int] = {}
    pairs = [
        (row, first_in_group.setdefault(each.photo.group, row)) for row, each in enumerate(entries) if each.photo.group
    ]
    return clusters(len(entries), pairs + ([] if copies is None else [*enumerate(copies.tolist())]))


def _is_inherited(entries: Sequence[Entry], groups: Numbers, inherited: Collection[str]) -> Numbers:
    return np.isin(groups, groups[np.array([each.digest in inherited for each in entries], bool)])


def _key(entry: Entry) -> str:
    return hashlib.sha256(entry.photo.group.encode()).hexdigest() if entry.photo.group else entry.digest or "0" * 64
