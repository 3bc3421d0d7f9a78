"""The interface of a store. It has no conditional put, since many S3 servers and clients lack one."""

from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol, TypeVar

PARALLEL_REQUESTS = 8

T = TypeVar("T")
# A `Chunks` function returns an object's bytes in pieces. It is called again whenever a write is retried.
Chunks = Callable[[], Iterable[bytes]]


class Store(Protocol):
    """An object store that holds bytes under slash-separated keys."""

    location: str

    def get(self, key: str) -> bytes | None:
        """Return the whole object, or None if there is no such object."""

    def put(self, key: str, data: bytes) -> None:
        """Write or replace an object. A reader sees all of it or none of it."""

    def get_file(self, key: str, path: Path) -> bool:
        """Copy an object of any size into a file, creating the file's folder. Return False if the object is missing."""

    def put_chunks(self, key: str, chunks: Chunks, size: int) -> None:
        """Write an object as `put` does, but from chunks, so that it need not fit in memory."""

    def keys(self, folder: str) -> list[str]:
        """Return every key below a folder, sorted. The folder "" is the whole store."""

    def delete(self, key: str) -> None:
        """Remove an object, if there is one."""


def in_parallel(request: Callable[[str], T], keys: Collection[str]) -> dict[str, T]:
    """Call `request` for each key, and return the answers by key.

    Many keys are requested in parallel, since each request may take S3 tens of milliseconds.
    """
    if len(keys) < PARALLEL_REQUESTS:
        return {key: request(key) for key in keys}
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        return dict(zip(keys, pool.map(request, keys), strict=True))
