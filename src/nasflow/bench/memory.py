"""A store that lasts as long as one simulated search."""


class MemoryStore:
    location = "memory"

    def __init__(self) -> None:
        self.folders: dict[str, dict[str, bytes]] = {}  # by top folder, since every step lists one

    def get(self, key: str) -> bytes | None:
        return self._beside(key).get(key)

    def put(self, key: str, data: bytes) -> None:
        self._beside(key)[key] = data

    def keys(self, folder: str) -> list[str]:
        if not folder:
            return sorted(key for objects in self.folders.values() for key in objects)
        return sorted(key for key in self._beside(folder) if key.startswith(f"{folder}/"))

    def delete(self, key: str) -> None:
        self._beside(key).pop(key, None)

    def _beside(self, key: str) -> dict[str, bytes]:
        return self.folders.setdefault(key.partition("/")[0], {})
