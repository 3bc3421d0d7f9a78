"""Comparing a resumed search's source with the data that the search was prepared from."""

import hashlib
import logging
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import get_args

from pydantic import BaseModel

from nasflow.common.labels import caseless, some
from nasflow.data.decoding import UnreadableError, glance
from nasflow.data.images import Split
from nasflow.data.index import left_out_warnings, shown
from nasflow.data.photos import Photos
from nasflow.data.prepared.split_files import missing_splits
from nasflow.data.settings import Data
from nasflow.data.sources.detect import Source
from nasflow.data.sources.opening import opened_source
from nasflow.data.sources.walk import IMAGE
from nasflow.data.spooling import for_each
from nasflow.errors import InputError
from nasflow.records.storage import read_intact_record
from nasflow.search.manifest import Manifest
from nasflow.store.base import Store
from nasflow.tasks import prepare_source
from nasflow.tasks.base import Task

log = logging.getLogger(__name__)
KEY = "data/files.json"


class FileList(BaseModel):
    """The description of each photo that a search began with, by name, apart from those that could not be read."""

    photos: dict[str, str]
    splits: dict[str, list[str]] = {}  # This lists the names of each split's photos, in the split's order.
    inherited: list[str] = []  # These are the SHA-256s of the photos that an earlier model or a teacher was trained on.
    decoder: int = 1  # This is the version of the decoding that prepared the splits.

    def in_order(self, split: str) -> list[str]:
        """Return the SHA-256 of each photo of a split."""
        return [self.photos[name].rpartition(" ")[2] for name in self.splits[split]]


def file_list(source: Source) -> FileList | None:
    if not isinstance(source, Photos):
        return None
    unreadable = {source.name(each.photo) for each in source.entries if each.photo.path in source.unreadable}
    return FileList(
        photos={name: line for name, line in source.contents().items() if name not in unreadable},
        splits={split: [source.name(each.photo) for each in own] for split, own in source.splits.items()},
        inherited=sorted(source.inherited),
        decoder=source.decoder,
    )


def with_recorded_splits(source: Photos, listed: FileList) -> Photos:
    """Return the photos in the splits that a search recorded, whatever the rules for splitting are now."""
    photos = Photos(source.root, source.index, source.settings.model_copy(update={"groups": "none"}))
    photos.decoder, contents = listed.decoder, photos.contents()
    entries = {contents[photos.name(each.photo)]: each for each in photos.entries}
    if not all(listed.photos[name] in entries for names in listed.splits.values() for name in names):
        raise InputError(f"{source.root} no longer gives the photos of the search's splits")
    photos.splits = {
        split: [entries[listed.photos[name]] for name in listed.splits[split]] for split in get_args(Split)
    }
    return photos


def data_changes(store: Store, stored: Manifest, settings: Data) -> str | None:
    """Describe how the source differs from the search's data, or return None if the search may go on with that data."""
    try:
        with opened_source(settings) as source:
            if source.fingerprint() == stored.task.fingerprint:
                return None
            if not isinstance(source, Photos) or stored.task.kind != "images":
                return _changed_counts(stored.task, source, settings)
            if listed := read_intact_record(store, KEY, FileList):
                if listed.decoder == 1 and _has_same_files(source, listed.photos):
                    log.warning("warning: resuming from the prepared data; the source's labels now read differently")
                    return None
                return _changed_files(listed.photos, source)
            if not stored.task.has_stable_splits and _may_be_format_3_data(stored.task, source):
                return None
            return _changed_counts(stored.task, source, settings)
    except InputError as error:
        if settings.source != stored.spec.data.source or missing_splits(store, stored.spec.space.test_sizes):
            raise
        log.warning("warning: resuming from the prepared data, since the source cannot be read: %s", error)
        return None


def _changed_files(before: Mapping[str, str], source: Photos) -> str | None:
    """Name the photos that are new, gone or changed. A renamed photo is no change, and nor is a new unreadable file."""
    now = source.contents()
    added, removed = Counter(now.values()) - Counter(before.values()), Counter(before.values()) - Counter(now.values())
    photos = [
        photo
        for photo in source.index.photos
        if now[name := source.name(photo)] in added and before.get(name) != now[name]
    ]
    outcomes = for_each(photos, glance, "reading")
    new = {
        source.name(photo)
        for photo, each in zip(photos, outcomes, strict=True)
        if not isinstance(each, UnreadableError)
    }
    gone = {name for name, line in before.items() if line in removed and now.get(name) != line}
    kinds = {"changed": gone & now.keys(), "new": new - gone, "gone": gone - now.keys()}
    return "; ".join(f"{kind}: {some(sorted(names))}" for kind, names in kinds.items() if names) or None


def _has_same_files(source: Photos, recorded: Mapping[str, str]) -> bool:
    """Check whether the source has just the files that a search recorded, although it may now label them otherwise."""
    now = {source.name(photo): digest for photo, digest in zip(source.index.photos, source.digests, strict=True)}
    left_out = {shown(path, source.root) for path in source.index.left_out}
    return now == {name: line.rpartition(" ")[2] for name, line in recorded.items() if name not in left_out}


def _format_3_fingerprint(photos: Photos, without: Collection[Path] = ()) -> str:
    lines = [
        f"{photo.split} {caseless(photo.label)} {digest}"
        for photo, digest in zip(photos.index.photos, photos.digests, strict=True)
        if photo.path not in without
    ]
    return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()


def _may_be_format_3_data(task: Task, source: Photos) -> bool:
    """Check the source of a search in store format 3, which kept no list of its files."""
    if _format_3_fingerprint(source) == task.fingerprint or (
        source.glances and _format_3_fingerprint(source, source.unreadable) == task.fingerprint
    ):
        return True
    # That release may have read an untidy source in another way, so the hashes can differ although no file does.
    is_untidy = bool(
        source.warnings or [*left_out_warnings({str(path): why for path, why in source.index.left_out.items()})]
    )
    if is_untidy or not all(IMAGE.fullmatch(photo.path.name) for photo in source.index.photos):
        log.warning("warning: resuming from the prepared data; the source has changed, or is now read differently")
        return True
    return False


def _changed_counts(before: Task, source: Source, settings: Data) -> str:
    after, _ = prepare_source(source, settings)
    changes = [
        f"the {split} split had {count:,} examples and now has {after.counts[split]:,}"
        for split, count in before.counts.items()
        if count != after.counts[split]
    ]
    were, are = (set(each.labels) for each in (before, after))
    for word, names in {"new": are - were, "gone": were - are}.items():
        changes += [f"{word}: {some([*map(repr, sorted(names))])}"] if names else []
    return ", ".join(changes) or "it has the same size and labels, but other contents"
