"""A copy of the prepared data on the node, so that it is downloaded once and not once for each child."""

import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path

from nasflow.data.prepared import DataInfo, Examples, Split, read_split, write_split
from nasflow.errors import NasflowError
from nasflow.store.base import Store
from nasflow.store.folder import FolderStore

VARIABLE = "NASFLOW_NODE_CACHE"


def read_through_cache(store: Store, info: DataInfo, split: Split) -> Examples:
    """A cache that is full, read-only or damaged only costs a download."""
    if not (root := os.environ.get(VARIABLE)) or isinstance(store, FolderStore):
        return read_split(store, split)
    folder = Path(root, hashlib.sha256(info.model_dump_json().encode()).hexdigest()[:32])
    import fcntl  # not on Windows, which runs no pods

    cache, examples = FolderStore(folder), None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / f"{split}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # children that start together wait for the first one's download
            with suppress(NasflowError):
                return read_split(cache, split)
            examples = read_split(store, split)
            try:
                write_split(cache, split, examples)
            except NasflowError as error:
                raise OSError(error) from error
    except OSError as error:
        print(f"{VARIABLE} is not used: {error}", file=sys.stderr)
    return read_split(store, split) if examples is None else examples
