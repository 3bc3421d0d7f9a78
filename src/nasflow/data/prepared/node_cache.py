"""A cache of the prepared data on a Kubernetes node, so that the node's pods download it only once."""

import hashlib
import logging
import os
from contextlib import suppress
from pathlib import Path

from nasflow.data.images import Split
from nasflow.data.prepared.split_files import Examples, read_split, split_key
from nasflow.errors import StoreError
from nasflow.store.base import Store
from nasflow.store.folder import FolderStore

log = logging.getLogger(__name__)

VARIABLE = "NASFLOW_NODE_CACHE"  # the environment variable that names the cache's folder


def read_through_cache(store: Store, identity: str, split: Split) -> Examples:
    """Read a split from the node's cache, downloading it on first use.

    `identity` is a text that identifies the prepared data, and its hash names the data's folder in the cache. If the
    cache is full, read-only or damaged, the split is downloaded from the store instead.
    """
    if not (root := os.environ.get(VARIABLE)) or isinstance(store, FolderStore):
        return read_split(store, split)
    import fcntl  # Windows lacks this module, but never runs pods

    cache = FolderStore(Path(root, hashlib.sha256(identity.encode()).hexdigest()[:32]))
    path = cache.root / split_key(split)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # workers that start together wait for the first one's download
            with suppress(StoreError):
                return read_split(store, split, cache)
            path.unlink(missing_ok=True)
            store.get_file(split_key(split), path)
            return read_split(store, split, cache)
    except (OSError, StoreError) as error:
        log.warning("%s is not used: %s", VARIABLE, error)
    return read_split(store, split)
