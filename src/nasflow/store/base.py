"""What nasflow needs of storage. There is no conditional put, since many S3 servers and clients lack one."""

from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol, TypeVar

AT_ONCE = 8

T = TypeVar("T")
Chunks = Callable[[], Iterable[bytes]]  # called anew for each try


class Store(Protocol):
    location: str

    def get(self, key: str) -> bytes | None:
        """The whole object, or None if there is none."""

    def put(self, key: str, data: bytes) -> None:
        """Write or replace an object. A reader sees all of it or none of it."""

    def get_file(self, key: str, path: Path) -> bool:
        """Copy an object of any size into a file, and make its folder. False if there is no such object."""

    def put_chunks(self, key: str, chunks: Chunks, size: int) -> None:
        """Like `put`, for an object that need not fit in memory."""

    def keys(self, folder: str) -> list[str]:
        """Every key below a folder, sorted. The folder "" is the whole store."""

    def delete(self, key: str) -> None:
        """Remove an object, if there is one."""


def together(request: Callable[[str], T], keys: Collection[str]) -> dict[str, T]:
    """Many requests side by side, since each may take S3 tens of milliseconds."""
    if len(keys) < AT_ONCE:
        return {key: request(key) for key in keys}
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return dict(zip(keys, pool.map(request, keys), strict=True))
