"""Where searches are kept: a folder, or a prefix of an S3 bucket."""

from pathlib import Path

from nasflow.errors import InputError
from nasflow.store.base import Store
from nasflow.store.folder import FolderStore


def open_store(location: str) -> Store:
    if location.startswith("s3://"):
        from nasflow.store.s3 import S3Store

        return S3Store(location)
    if "://" in location:
        raise InputError(f"cannot use {location!r}: give a folder or an s3://bucket/prefix address")
    return FolderStore(Path(location).expanduser())
