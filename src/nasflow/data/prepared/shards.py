"""Storing compressed photos in shards: tar archives in WebDataset's layout, each named by its SHA-256."""

import hashlib
import os
import tarfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BytesIO
from tempfile import TemporaryFile
from threading import Lock

from nasflow.data import compressed
from nasflow.data.compressed import CompressedPixels
from nasflow.errors import StoreError
from nasflow.store.base import Store
from nasflow.store.folder import FolderStore

Fetch = Callable[[str], bytes | None]  # This returns the object under a key.


def shard_key(digest: bytes) -> str:
    return f"data/{digest.hex()}.tar"


def is_intact(key: str, content: bytes | None) -> bool:
    return key == shard_key(hashlib.sha256(content or b"").digest())


def shards_of(pixels: CompressedPixels) -> Iterator[bytes]:
    """Yield the shards of a split. The same photos always give the same bytes."""
    for start in range(0, len(pixels.rows), compressed.PHOTOS_PER_SHARD):
        with tarfile.open(fileobj=(shard := BytesIO()), mode="w") as archive:
            for row, file in enumerate(pixels[start : start + compressed.PHOTOS_PER_SHARD].files(), start):
                member = tarfile.TarInfo(f"{row:07d}.{'png' if file.startswith(b'PNG', 1) else 'jpg'}")
                member.size = len(file)
                archive.addfile(member, BytesIO(file))
        yield shard.getvalue()


def put_shard(store: Store, key: str, shard: bytes) -> None:
    """Store a shard. In a folder it becomes a hard link if a search beside this one has it, and so takes no room."""
    if isinstance(store, FolderStore):
        with suppress(OSError):  # Some file systems have no hard links.
            for twin in store.root.absolute().parent.glob(f"*/{key}"):
                if twin.read_bytes() == shard:
                    (store.root / key).parent.mkdir(parents=True, exist_ok=True)
                    return (store.root / key).hardlink_to(twin)
    store.put(key, shard)


class ShardReader:
    """Returns the file of each row of a split. A shard is fetched and checked when one of its rows is first read.

    A folder's shards are read where they are. Any other store's are appended to a temporary file.
    """

    def __init__(self, store: Store, fetch: Fetch, split_key: str, keys: list[str], per_shard: int) -> None:
        self.store, self.fetch, self.split_key, self.keys, self.per_shard = store, fetch, split_key, keys, per_shard
        self.places: dict[str, list[tuple[int, int]]] = {}  # This has the offset and the size of each file of a shard.
        self.downloads, self.lock = TemporaryFile(), Lock()  # noqa: SIM115  # It lasts as long as the reader.

    def __call__(self, row: int) -> bytes:
        key = self.keys[row // self.per_shard]
        with self.lock:
            try:
                if key not in self.places:
                    self.places[key] = self._fetched(key)
                offset, size = self.places[key][row % self.per_shard]
                if not isinstance(self.store, FolderStore):
                    self.downloads.seek(offset)
                    return self.downloads.read(size)
                with (self.store.root / key).open("rb") as file:
                    file.seek(offset)
                    return file.read(size)
            except OSError as error:  # This stops the search, since the trial is not to blame.
                raise StoreError(f"cannot read {self.store.location}/{key}, or keep it in TMPDIR: {error}") from error

    def _fetched(self, key: str) -> list[tuple[int, int]]:
        if not is_intact(key, content := self.fetch(key) or b""):
            cure = f"delete {self.split_key} and run again"
            raise StoreError(f"{self.store.location}/{key} is missing or damaged; {cure}")
        start = self.downloads.seek(0, os.SEEK_END)
        if not isinstance(self.store, FolderStore):
            self.downloads.write(content)
        with tarfile.open(fileobj=BytesIO(content), mode="r:") as archive:
            return [(start + member.offset_data, member.size) for member in archive]
