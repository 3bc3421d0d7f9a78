"""A store in a folder."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from nasflow.errors import InputError, StoreError
from nasflow.store.base import Chunks

PARTIAL_FILE_PREFIX = ".partial-"
NO_SPACE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class FolderStore:
    """A store that keeps each object as a file under a root folder, and writes by atomic rename."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.location = str(root)

    def get(self, key: str) -> bytes | None:
        with self._explained("read", key):
            try:
                return (self.root / key).read_bytes()
            except (FileNotFoundError, IsADirectoryError):
                return None

    def get_file(self, key: str, path: Path) -> bool:
        if is_there := (self.root / key).is_file():
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.root / key, path)
        return is_there

    def put(self, key: str, data: bytes) -> None:
        self.put_chunks(key, lambda: [data], len(data))

    def put_chunks(self, key: str, chunks: Chunks, size: int) -> None:
        path = self.root / key
        partial = path.with_name(PARTIAL_FILE_PREFIX + uuid4().hex)
        with self._explained("write", key):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with partial.open("wb") as file:
                    file.writelines(chunks())
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)

    def keys(self, folder: str) -> list[str]:
        with self._explained("list", folder):
            return sorted(
                Path(parent, name).relative_to(self.root).as_posix()
                for parent, _, names in os.walk(self.root / folder, onerror=_raise_unless_absent)
                for name in names
                if not name.startswith(PARTIAL_FILE_PREFIX)
            )

    def delete(self, key: str) -> None:
        with self._explained("delete", key):
            (self.root / key).unlink(missing_ok=True)

    def folders(self) -> list[str]:
        with self._explained("list", ""):
            return next((names for _, names, _ in os.walk(self.root, onerror=_raise_unless_absent)), [])

    def inside(self, name: str) -> "FolderStore":
        return FolderStore(self.root / name)

    @contextmanager
    def _explained(self, action: str, key: str) -> Iterator[None]:
        """Turn an OSError in the block into a nasflow error that names the action and the file."""
        try:
            yield
        except OSError as error:
            message = f"cannot {action} {self.root / key}: {error.strerror}"
            if isinstance(error, PermissionError | NotADirectoryError | FileExistsError | FileNotFoundError):
                raise InputError(f"{message}; the store must be a folder that you can write to") from error
            advice = "; make room and run the same command" if error.errno in NO_SPACE_ERRNOS else ""
            raise StoreError(message + advice) from error


def _raise_unless_absent(error: OSError) -> None:
    """Raise an error from `os.walk` unless the folder is missing, so that an unreadable folder does not look empty."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error
