"""Finding, hashing and writing files. A write that fails, as on a full disk, leaves the earlier file as it was."""

import hashlib
import os
import shutil
from pathlib import Path
from uuid import uuid4

# In a Job that prepares the data, this maps each path of the submitter's machine to the copy that the Job was sent.
STAND_INS: dict[str, str] = {}


def stand_in(name: str) -> str:
    """Return where this process finds a folder that the spec names."""
    return STAND_INS.get(name, name)


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file, without reading all of it into memory."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_whole(path: Path, content: bytes) -> None:
    """Write or replace a file by renaming a finished copy. A link, and the earlier file's permissions, are kept."""
    if path.exists() and not path.is_file():  # A device or a pipe, such as /dev/stdout, must not be replaced.
        path.write_bytes(content)
        return
    path = Path(os.path.realpath(path))
    partial = path.with_name(f".partial-{uuid4().hex}")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
