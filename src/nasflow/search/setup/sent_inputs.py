"""Sending the local files that a spec names to the Job that prepares its data, through the store."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from nasflow.common.files import STAND_INS
from nasflow.common.zips import unzip, write_zip
from nasflow.errors import InputError
from nasflow.search.manifest import MANIFEST
from nasflow.search.setup.preparation import Folders, preparation_of
from nasflow.search.setup.resolving import resolve_spec
from nasflow.spaces.choices.text import SEPARATOR
from nasflow.spec.loading import validate_spec
from nasflow.spec.model import FRONT, Spec
from nasflow.store.base import Store
from nasflow.store.folder import FolderStore

KEY = "inputs.zip"
INDEX = "index.json"  # This file of the archive maps each name in the spec to its folder in the archive.
CHUNK_BYTES = 2**22


def send_inputs(spec: Spec, store: Store, on_gpu: bool) -> None:
    """Store the earlier model, the teacher and whatever the space needs, as far as they are on this machine."""
    index, files = {}, dict[str, Path | bytes]()
    for number, (name, own) in enumerate(_local_folders(spec, on_gpu).items()):
        # A folder keeps its own name, which may say what a backbone is.
        index[name] = f"{number}/{Path(name).expanduser().resolve().name}"
        files |= {f"{index[name]}/{relative}": path for relative, path in own.items()}
    with TemporaryDirectory() as scratch:
        try:
            write_zip(archive := Path(scratch, KEY), files | {INDEX: json.dumps(index).encode()})
        except OSError as error:
            raise InputError(f"cannot pack the files that the spec names: {error}") from error
        store.put_chunks(KEY, partial(_chunks, archive), archive.stat().st_size)


@contextmanager
def received_inputs(store: Store) -> Iterator[None]:
    """Let the folders that `send_inputs` stored stand in for the submitter's during the block."""
    with TemporaryDirectory() as scratch:
        archive, root = Path(scratch, KEY), Path(scratch, "inputs")
        unzip(archive if store.get_file(KEY, archive) else None, root, f"{store.location}/{KEY}")
        archive.unlink()
        for name, folder in json.loads((root / INDEX).read_bytes()).items():
            (root / folder).mkdir(parents=True, exist_ok=True)
            STAND_INS[name] = str(root / folder)
        try:
            yield
        finally:
            STAND_INS.clear()


def _local_folders(spec: Spec, on_gpu: bool) -> Folders:
    folders, search = {}, (spec.genotype or "").partition(SEPARATOR)[0]
    # Each name comes with the keys of a search that are not needed for it.
    for name, unused in [
        (os.path.isfile(os.path.expanduser(f"{search}/{MANIFEST}")) and search, "data/|backbones/|weights/"),  # noqa: PTH111, PTH113
        (spec.start_from, r"backbones/|.*\.tar$"),
        (spec.teacher != FRONT and spec.teacher, "backbones/"),
    ]:
        if name and os.path.isdir(folder := os.path.expanduser(name)):  # noqa: PTH111, PTH112
            keys = FolderStore(Path(folder)).keys("")
            folders[name] = {key: Path(folder, key) for key in keys if not re.match(unused, key)}
    if spec.start_from and not spec.baseline and "space" not in spec.model_fields_set:
        return folders
    spec, genotype = resolve_spec(spec, None, None)
    if "space" not in spec.model_fields_set and not genotype:  # The data is unread, so it may be photos.
        spec = validate_spec({"name": spec.name, "data": {"source": spec.data.source}, "space": {"kind": "pretrained"}})
    return folders | {**preparation_of(spec).local_folders(spec, genotype, on_gpu)}


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, CHUNK_BYTES), b"")
