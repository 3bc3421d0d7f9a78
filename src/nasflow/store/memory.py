"""An in-memory store, for simulated searches and estimates."""

from pathlib import Path

from nasflow.store.base import Chunks


class MemoryStore:
    """A store that keeps its objects in memory."""

    location = "memory"

    def __init__(self) -> None:
        # Objects are grouped by top-level folder, so that the listing in every controller step stays fast.
        self.folders: dict[str, dict[str, bytes]] = {}

    def get(self, key: str) -> bytes | None:
        return self._folder_of(key).get(key)

    def put(self, key: str, data: bytes) -> None:
        self._folder_of(key)[key] = data

    def get_file(self, key: str, path: Path) -> bool:
        if (content := self.get(key)) is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return content is not None

    def put_chunks(self, key: str, chunks: Chunks, size: int) -> None:
        self.put(key, b"".join(chunks()))

    def keys(self, folder: str) -> list[str]:
        if not folder:
            return sorted(key for objects in self.folders.values() for key in objects)
        return sorted(key for key in self._folder_of(folder) if key.startswith(f"{folder}/"))

    def delete(self, key: str) -> None:
        self._folder_of(key).pop(key, None)

    def _folder_of(self, key: str) -> dict[str, bytes]:
        return self.folders.setdefault(key.partition("/")[0], {})
