"""The user's code in a search: taking a copy of it, noticing a change to it, and importing it when that is allowed."""

import os
import weakref
from collections.abc import Collection, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from nasflow.common.files import file_digest, stand_in
from nasflow.common.zips import unzip, zipped
from nasflow.errors import DamagedError, InputError
from nasflow.search.manifest import Plan
from nasflow.spaces.custom.sources import source_files
from nasflow.spaces.custom.space import CustomSpace
from nasflow.store.base import Store

KEY = "code/source.zip"


class Code(NamedTuple):
    """A copy of the user's code."""

    folder: Path
    digests: dict[str, str]
    archive: bytes  # This leaves out any file that lies outside the folder.


def read_code(space: CustomSpace, earlier: Collection[str] | None = None) -> Code:
    """Read the user's files from `space.folder`, or else from the working directory."""
    folder = Path(os.path.abspath(os.path.expanduser(stand_in(space.folder or "."))))  # noqa: PTH100, PTH111
    if not os.path.isdir(folder):  # noqa: PTH112
        raise InputError(f"space.folder {space.folder!r} is not a folder")
    try:
        files = source_files(space, folder, earlier)
        if wrong := [name for name in files if not name.isprintable()]:
            raise InputError(f"your code has a file whose name cannot be stored: {wrong[0]!a}; rename it")
        digests = {name: file_digest(path) for name, path in files.items()}
        return Code(folder, digests, zipped({name: files[name] for name in shipped(digests)}))
    except OSError as error:
        raise InputError(f"cannot read your code: {error}") from error


def shipped(digests: Mapping[str, str]) -> list[str]:
    """Return the names of the files that are stored with the search."""
    return [name for name in digests if not Path(name).is_absolute()]


def unpack_code(plan: Plan, store: Store, folder: Path) -> None:
    """Write the search's copy of the code into a folder, and check that it is the code that the search began with."""
    address = f"{store.location}/{KEY}"
    try:
        found = {name: file_digest(folder / name) for name in unzip(store.get(KEY), folder, address)}
        if found != {name: plan.code[name] for name in shipped(plan.code)}:
            raise DamagedError(f"{address} is not the code that the search began with")
    except DamagedError as error:
        raise DamagedError(f"{error}; run the command that began the search, which stores it again") from error


def import_model(plan: Plan, store: Store, folder: Path | None = None) -> None:
    """Import the search's stored `model` function, if it has one, using `folder` or else a temporary folder.

    This runs code from the store. Call it only for a search that the user has started, resumed or chosen to trust.
    """
    if isinstance(space := plan.spec.space, CustomSpace) and space.model:
        unpack_code(plan, store, folder := folder or _temporary_folder(space))
        _import(space, folder)


def import_own_model(space: CustomSpace, code: Code) -> None:
    """Import the `model` function from a copy of the user's files, so that it fails here if it would fail in a pod."""
    unzip(code.archive, folder := _temporary_folder(space), "the copy of your code")
    _import(space, folder)


def _import(space: CustomSpace, folder: Path) -> None:
    from nasflow.spaces.custom.network import Builder

    assert space.model
    space.use_builder(Builder(space.model, folder))


def _temporary_folder(space: CustomSpace) -> Path:
    """Make a folder that lasts as long as the space, since the user's function may read its files at any call."""
    folder = TemporaryDirectory(prefix="nasflow-code-", ignore_cleanup_errors=True)
    weakref.finalize(space, folder.cleanup)
    return Path(folder.name)
