"""Storing a split as a safetensors object. Images are written and read without holding them all in memory."""

import json
from collections.abc import Iterable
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

from nasflow.data.images import Images, Split
from nasflow.data.text import Tokens
from nasflow.errors import StoreError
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


def write_split(store: Store, split: Split, examples: Examples) -> None:
    if not isinstance(examples, Images):
        store.put(split_key(split), with_checksum(safetensors.save({"tokens": np.ascontiguousarray(examples)}, BLANK)))
        return
    # The safetensors library writes only whole arrays, so the header is built here and the pixels are streamed.
    dtype, stored_as = ("<i8", "I64") if examples.labels.ndim == 1 else ("<f4", "F32")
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


def read_split(store: Store, split: Split) -> Examples:
    """Read a split from the store and verify its checksum.

    Pixels are memory-mapped, so workers on one machine can share them and they may exceed its memory.
    """
    key = split_key(split)
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        if isinstance(store, FolderStore):
            path = store.root / key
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
                return Images(_memory_mapped(path, "pixels"), arrays.get_tensor("labels"))
        except (SafetensorError, KeyError, OSError, ValueError) as error:
            raise StoreError(f"{store.location}/{key} is missing or damaged; delete it and run again") from error


def _memory_mapped(path: Path, name: str) -> NDArray[Any]:
    """Map a uint8 tensor of a safetensors file into memory, copy-on-write."""
    with path.open("rb") as file:
        entry = json.loads(file.read(int.from_bytes(file.read(8), "little")))[name]
        offset = file.tell() + entry["data_offsets"][0]
    return np.asarray(np.memmap(path, np.uint8, "c", offset, tuple(entry["shape"])))
