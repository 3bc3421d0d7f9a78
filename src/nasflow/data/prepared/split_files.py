"""Storing a split as a safetensors object, which holds its pixels or else lists the shards of its compressed photos.

Images are written and read without holding them all in memory.
"""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import chain
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast, get_args

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors import numpy as safetensors

from nasflow.data import compressed
from nasflow.data.compressed import CompressedPixels
from nasflow.data.images import Images, Split
from nasflow.data.prepared import shards
from nasflow.data.text import Tokens
from nasflow.errors import NasflowError, StoreError
from nasflow.records.checksums import BLANK, is_damaged, with_checksum
from nasflow.store.base import Store
from nasflow.store.folder import FolderStore

Examples = Images | Tokens
BLOCK_BYTES = 2**18  # how much is read at a time to verify a checksum


def split_key(split: Split) -> str:
    return f"data/{split}.safetensors"


def test_split_at(size: tuple[int, int]) -> Split:
    """Name the copy of the test split that has this image size.

    Each copy is resized straight from the source, as an exported model's input is, rather than resized twice.
    """
    return cast(Split, f"test-{size[0]}x{size[1]}")


def missing_splits(store: Store, test_sizes: Iterable[tuple[int, int]] = ()) -> list[Split]:
    present = store.keys("data")
    return [split for split in (*get_args(Split), *map(test_split_at, test_sizes)) if split_key(split) not in present]


def write_split(store: Store, split: Split, examples: Examples, written: set[str] | None = None) -> None:
    """Store a split. `written` collects the keys of the shards, so that the sizes of the test split can share them."""
    if not isinstance(examples, Images):
        store.put(split_key(split), with_checksum(safetensors.save({"tokens": np.ascontiguousarray(examples)}, BLANK)))
        return
    dtype, stored_as = ("<i8", "I64") if examples.labels.ndim == 1 else ("<f4", "F32")
    if isinstance(examples.pixels, CompressedPixels):
        index = _write_shards(store, examples.pixels, set() if written is None else written)
        store.put(
            split_key(split), with_checksum(safetensors.save(index | {"labels": examples.labels.astype(dtype)}, BLANK))
        )
        return
    # The safetensors library writes only whole arrays, so the header is built here and the pixels are streamed.
    labels, shape = examples.labels.astype(dtype).tobytes(), examples.pixels.shape
    entries = {
        "__metadata__": BLANK,
        "labels": {"dtype": stored_as, "shape": examples.labels.shape, "data_offsets": [0, len(labels)]},
        "pixels": {"dtype": "U8", "shape": shape, "data_offsets": [len(labels), len(labels) + prod(shape)]},
    }
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    start = with_checksum(len(header).to_bytes(8, "little") + header + labels, map(bytes, examples.chunks()))
    store.put_chunks(split_key(split), lambda: chain([start], map(bytes, examples.chunks())), len(start) + prod(shape))


def _write_shards(store: Store, pixels: CompressedPixels, written: set[str]) -> dict[str, NDArray[Any]]:
    """Store the shards of compressed photos, and return the arrays that describe them."""
    digests = []
    for shard in shards.shards_of(pixels):
        digests.append([*(digest := hashlib.sha256(shard).digest())])
        if (key := shards.shard_key(digest)) not in written:
            shards.put_shard(store, key, shard)
            written.add(key)
    return {
        "shards": np.array(digests, np.uint8),
        "shape": np.array([compressed.PHOTOS_PER_SHARD, *pixels.image_shape]),
        "digests": pixels.all_digests[pixels.rows],
    }


def stored_bytes(splits: Iterable[Examples]) -> int:
    """Return the room that the splits' pixels will take in a store. A shard that several have is counted once."""
    total, files = 0, dict[int, int]()
    for images in (each for each in splits if isinstance(each, Images)):
        if isinstance(pixels := images.pixels, CompressedPixels):
            files |= {hash(shard): len(shard) for shard in shards.shards_of(pixels)}
        else:
            total += prod(pixels.shape)
    return total + sum(files.values())


def read_split(store: Store, split: Split, cache: FolderStore | None = None) -> Examples:
    """Read a split from the store, or from a cache that already has it, and verify its checksum.

    Raw pixels are memory-mapped, so workers on one machine can share them and they may exceed its memory. Shards are
    fetched when they are first needed, and then kept in the cache too.
    """
    key, holder = split_key(split), cache or store
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        if isinstance(holder, FolderStore):
            path = holder.root / key
        else:
            store.get_file(key, path := Path(scratch, split))
        try:
            with path.open("rb") as file:
                if is_damaged(file.read(BLOCK_BYTES), iter(partial(file.read, BLOCK_BYTES), b"")):
                    raise ValueError("the checksum differs")
            with safe_open(path, "numpy") as arrays:
                if arrays.keys() == ["tokens"]:
                    tokens: Tokens = arrays.get_tensor("tokens")
                    return tokens
                if "shards" in arrays.keys():  # noqa: SIM118
                    return Images(_sharded(arrays, store, key, cache), arrays.get_tensor("labels"))
                return Images(_memory_mapped(path, "pixels"), arrays.get_tensor("labels"))
        except (SafetensorError, KeyError, OSError, ValueError) as error:
            raise StoreError(f"{store.location}/{key} is missing or damaged; delete it and run again") from error


def _sharded(arrays: Any, store: Store, split_key: str, cache: FolderStore | None) -> CompressedPixels:
    def fetch(key: str) -> bytes | None:
        with suppress(NasflowError):
            if cache and shards.is_intact(key, content := cache.get(key)):
                return content
        if (content := store.get(key)) and cache:
            with suppress(NasflowError):  # The cache may be full.
                cache.put(key, content)
        return content

    keys = [shards.shard_key(digest.tobytes()) for digest in arrays.get_tensor("shards")]
    (per_shard, height, width, channels), digests = arrays.get_tensor("shape").tolist(), arrays.get_tensor("digests")
    reader = shards.ShardReader(store, fetch, split_key, keys, per_shard)
    return CompressedPixels(reader, np.arange(len(digests)), (height, width, channels), digests)


def _memory_mapped(path: Path, name: str) -> NDArray[Any]:
    """Map a uint8 tensor of a safetensors file into memory, copy-on-write."""
    with path.open("rb") as file:
        entry = json.loads(file.read(int.from_bytes(file.read(8), "little")))[name]
        offset = file.tell() + entry["data_offsets"][0]
    return np.asarray(np.memmap(path, np.uint8, "c", offset, tuple(entry["shape"])))
