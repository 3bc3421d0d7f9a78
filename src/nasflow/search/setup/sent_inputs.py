"""Sending the local files that a spec names to the Job that prepares its data, through the store."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from nasflow.common.files import STAND_INS
from nasflow.common.zips import unzip, write_zip
from nasflow.errors import InputError
from nasflow.search.manifest import find_manifest
from nasflow.search.setup.preparation import Folders, folder_files, preparation_of
from nasflow.search.setup.resolving import names_a_search, resolve_spec
from nasflow.spec.loading import validate_spec
from nasflow.spec.model import FRONT, Spec
from nasflow.store.base import Store

KEY = "inputs.zip"
INDEX = "index.json"  # This file of the archive maps each name in the spec to its folder in the archive.
CHUNK_BYTES = 2**22


def send_inputs(spec: Spec, store: Store, on_gpu: bool) -> None:
    """Store the earlier model, the teacher and whatever the space needs, as far as they are on this machine."""
    index, files = {}, dict[str, Path | bytes]()
    for number, (name, own) in enumerate(_local_folders(spec, store, on_gpu).items()):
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


def _local_folders(spec: Spec, store: Store, on_gpu: bool) -> Folders:
    models = [spec.start_from, spec.teacher != FRONT and spec.teacher]
    models += [spec.genotype] * names_a_search(spec.genotype or "")
    folders = {name: folder_files(name) for name in models if name and os.path.isdir(os.path.expanduser(name))}  # noqa: PTH111, PTH112
    if spec.start_from and "space" not in spec.model_fields_set:
        return folders
    spec, genotype = resolve_spec(spec, None, None)
    if "space" not in spec.model_fields_set and not genotype:  # The data is unread, so it may be photos.
        spec = validate_spec({"data": {"source": spec.data.source}, "space": {"kind": "pretrained"}})
    return folders | {**preparation_of(spec).local_folders(spec, genotype, on_gpu, bool(find_manifest(store)))}


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, CHUNK_BYTES), b"")
