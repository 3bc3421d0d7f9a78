"""The stores inside a store, such as the searches under `runs`."""

from pathlib import Path

from nasflow.store.base import Chunks, Store


def folders_in(store: Store) -> list[str]:
    """Return the sorted names of the folders directly in a store.

    A store may offer a quick `folders` method. Without one, every key is listed.
    """
    if folders := getattr(store, "folders", None):
        return sorted(folders())
    return sorted({key.partition("/")[0] for key in store.keys("") if "/" in key})


def store_inside(store: Store, name: str) -> Store:
    """Return the store of the folder `name`. The two stores share their connections."""
    inside: Store = store.inside(name) if hasattr(store, "inside") else _FolderOf(store, name)
    return inside


class _FolderOf:
    """A view of one folder of any store."""

    def __init__(self, store: Store, name: str) -> None:
        self.store, self.prefix = store, f"{name}/"
        self.location = f"{store.location.rstrip('/')}/{name}"

    def get(self, key: str) -> bytes | None:
        return self.store.get(self.prefix + key)

    def put(self, key: str, data: bytes) -> None:
        self.store.put(self.prefix + key, data)

    def get_file(self, key: str, path: Path) -> bool:
        return self.store.get_file(self.prefix + key, path)

    def put_chunks(self, key: str, chunks: Chunks, size: int) -> None:
        self.store.put_chunks(self.prefix + key, chunks, size)

    def keys(self, folder: str) -> list[str]:
        return [key.removeprefix(self.prefix) for key in self.store.keys((self.prefix + folder).rstrip("/"))]

    def delete(self, key: str) -> None:
        self.store.delete(self.prefix + key)
