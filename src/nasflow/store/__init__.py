"""The storage that holds searches: a folder, or a prefix of an S3 bucket."""

import hashlib
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from nasflow.errors import InputError
from nasflow.store.base import Store
from nasflow.store.folder import FolderStore

if TYPE_CHECKING:
    from nasflow.cluster.release import Release


def release_of(location: str) -> "tuple[Release, str] | None":
    """Return the release that a k8s:// address names and the S3 address that its pods use, or None if not k8s://."""
    if not location.startswith("k8s://"):
        return None
    from nasflow.cluster.release import release_at

    return release_at(location)


def identity(store: Store) -> str:
    """Return a name that a store has however its location is spelled, and that a copy of the store lacks."""
    place = os.path.realpath(store.root) if isinstance(store, FolderStore) else getattr(store, "place", store.location)
    return hashlib.sha256(os.fsencode(place)).hexdigest()[:16]


def open_store(location: str, is_known: bool = False) -> Store:
    """Open the store at a folder, an s3:// address or a k8s:// address.

    Set `is_known` if another process has already reached the store. A request that gets no answer is then retried as an
    outage, instead of being reported as a wrong setting.
    """
    if re.match(r"s3://[^/]", location):
        from nasflow.store.s3 import S3Store

        return S3Store(location, is_known=is_known)
    if place := release_of(location):
        from nasflow.store.in_cluster import open_release_store

        return open_release_store(location, *place, is_known)
    # An address with a typo, or an unset variable in it, must not become a folder.
    if not location.strip() or re.match(r"\w{2,}:(/|$)", location):
        raise InputError(f"cannot use {location!r}: give a folder, s3://BUCKET/PREFIX or k8s://NAMESPACE/RELEASE")
    try:
        return FolderStore(Path(location).expanduser())
    except RuntimeError:
        raise InputError(f"cannot use {location!r}: there is no such home folder; did you mean '~/'?") from None
