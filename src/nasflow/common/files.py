"""Finding, hashing and writing files. A write that fails, as on a full disk, leaves the earlier file as it was."""

import hashlib
import os
import shutil
from pathlib import Path
from uuid import uuid4

from nasflow.errors import NasflowError

# In a Job that prepares the data, this maps each path of the submitter's machine to the copy that the Job was sent.
STAND_INS: dict[str, str] = {}


def stand_in(name: str) -> str:
    """Return where this process finds a folder that the spec names."""
    return STAND_INS.get(name, name)


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file, without reading all of it into memory."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def require_room(folder: Path, needed: float, other_cure: str) -> None:
    """Raise an error unless the disk of a folder, which need not exist yet, has this many bytes free."""
    existing = next(each for each in (folder, *folder.absolute().parents) if os.path.exists(each))  # noqa: PTH110
    if (free := shutil.disk_usage(existing).free) < needed:
        raise NasflowError(
            f"the prepared data needs about {needed / 1e9:,.2f} GB in {folder}, which has {free / 1e9:,.2f} GB free; "
            f"make room, lower data.limit or data.size, or {other_cure}"
        )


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
