"""What nasflow needs of storage. There is no conditional put, since many S3 servers and clients lack one."""

from typing import Protocol


class Store(Protocol):
    location: str

    def get(self, key: str) -> bytes | None:
        """The whole object, or None if there is none."""

    def put(self, key: str, data: bytes) -> None:
        """Write or replace an object. A reader sees all of it or none of it."""

    def keys(self, folder: str) -> list[str]:
        """Every key below a folder, sorted. The folder "" is the whole store."""

    def delete(self, key: str) -> None:
        """Remove an object, if there is one."""
