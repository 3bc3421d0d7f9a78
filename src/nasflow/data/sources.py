"""From `data.source` to a data set, whatever its place and format."""

import re
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import NamedTuple

from nasflow.data import cifar, idx
from nasflow.data.builtin import BUILTIN, read_builtin
from nasflow.data.images import Dataset
from nasflow.errors import InputError
from nasflow.spaces.blueprint import Shape
from nasflow.store import open_store

READERS = [cifar, idx]
SEARCH_DEPTH = 2  # enough for torchvision's MNIST/raw
VOLUMES = Path("/mnt/nasflow")


class VolumeMount(NamedTuple):
    claim: str
    root: Path
    folder: Path


def volume_mount(source: str) -> VolumeMount | None:
    """Where the pod that prepares pvc://CLAIM/PATH finds it."""
    if not source.startswith("pvc://"):
        return None
    claim, *path = source.removeprefix("pvc://").split("/")
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", claim) or ".." in path:
        raise InputError(f"data.source {source!r} should look like pvc://claim/path")
    return VolumeMount(claim, VOLUMES / claim, VOLUMES.joinpath(claim, *path))


def read_source(source: str) -> Dataset:
    if source in BUILTIN:
        return read_builtin(source)
    if mount := volume_mount(source):
        if not mount.root.is_dir():
            raise InputError(f"{source} is on a Kubernetes volume, which only `nasflow submit` can read")
        try:
            return _read_folder(mount.folder)
        except (InputError, OSError) as error:
            raise InputError(str(error).replace(str(mount.root), f"pvc://{mount.claim}")) from error
    if "://" in source:
        with TemporaryDirectory() as scratch:
            _download(source, Path(scratch))
            try:
                return _read_folder(Path(scratch))
            except InputError as error:
                raise InputError(str(error).replace(scratch, source.rstrip("/"))) from error
    try:
        folder = Path(source).expanduser()
        if folder.is_dir():
            return _read_folder(folder)
        if folder.exists():
            raise InputError(f"data.source {source!r} is a file; give the folder of CIFAR binary files or IDX files")
    except (OSError, RuntimeError) as error:
        raise InputError(f"cannot read data.source {source[:200]!r}: {error}") from error
    nearest = get_close_matches(source.lower(), BUILTIN, n=1)
    advice = f"did you mean {nearest[0]!r}?" if nearest else f"give a folder, an s3:// address or {', '.join(BUILTIN)}"
    raise InputError(f"data.source {source!r} does not exist; {advice}")


def shape_and_classes(source: str) -> tuple[Shape, int]:
    """Never downloads a built-in data set."""
    if source in BUILTIN:
        return BUILTIN[source].shape, BUILTIN[source].classes
    dataset = read_source(source)
    return dataset.train.shape, len(dataset.classes)


def _read_folder(root: Path) -> Dataset:
    folders = [root]
    for _ in range(SEARCH_DEPTH + 1):
        found = [(folder, reader) for folder in folders for reader in READERS if reader.holds(folder)]
        if len(found) > 1:
            places = ", ".join(str(folder) for folder, _ in found[:5])
            raise InputError(f"{root} holds several data sets ({places}); set data.source to a folder with only one")
        if found:
            folder, reader = found[0]
            dataset: Dataset = reader.read(folder)
            return dataset
        if any((folder / "data_batch_1").is_file() for folder in folders):
            raise InputError(
                f"{root} holds the pickled version of CIFAR, and nasflow never unpickles your files; "
                "use the binary version, or data.source: cifar10"
            )
        folders = [
            path for folder in folders for path in sorted(folder.iterdir()) if path.is_dir() and path.name[0] != "."
        ]
    raise InputError(
        f"found no data in {root}: expected CIFAR binary files (data_batch_1.bin or train.bin) "
        "or IDX files (train-images-idx3-ubyte)"
    )


def _download(source: str, folder: Path) -> None:
    store = open_store(source)
    for key in store.keys(""):
        parts = PurePosixPath(key.replace("\\", "/")).parts
        if len(parts) <= SEARCH_DEPTH + 1 and not {"/", ".."} & set(parts):
            open_store(str(folder)).put(key, store.get(key) or b"")
