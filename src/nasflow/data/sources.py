"""From `data.source` to a data set, whatever its place and format."""

import re
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import NamedTuple

from nasflow.data import cifar, idx, text_files
from nasflow.data.builtin import NAMES, read_builtin
from nasflow.data.images import Dataset
from nasflow.data.text import Corpus, Unit
from nasflow.errors import InputError
from nasflow.store import open_store

READERS = [cifar, idx, text_files]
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


def read_source(source: str, unit: Unit = "word") -> Dataset | Corpus:
    if source in NAMES:
        return read_builtin(source)
    if mount := volume_mount(source):
        if not mount.root.is_dir():
            raise InputError(f"{source} is on a Kubernetes volume, which only `nasflow submit` can read")
        try:
            return _read_path(mount.folder, unit)
        except (InputError, OSError) as error:
            raise InputError(str(error).replace(str(mount.root), f"pvc://{mount.claim}")) from error
    if "://" in source:
        with TemporaryDirectory() as scratch:
            path = _download(source, Path(scratch))
            try:
                return _read_path(path, unit)
            except InputError as error:
                raise InputError(str(error).replace(str(path), source.rstrip("/"))) from error
    try:
        if (path := Path(source).expanduser()).exists():
            return _read_path(path, unit)
    except (OSError, RuntimeError) as error:
        raise InputError(f"cannot read data.source {source[:200]!r}: {error}") from error
    nearest = get_close_matches(source.lower(), NAMES, n=1)
    advice = f"did you mean {nearest[0]!r}?" if nearest else f"give a path, an s3:// address or {', '.join(NAMES)}"
    raise InputError(f"data.source {source!r} does not exist; {advice}")


def _read_path(root: Path, unit: Unit) -> Dataset | Corpus:
    if not root.is_dir():
        return Corpus(text_files.read_lines(root))
    folders = [root]
    for _ in range(SEARCH_DEPTH + 1):
        found = [(folder, reader) for folder in folders for reader in READERS if reader.holds(folder)]
        if any(reader is not text_files for _, reader in found):  # beside images, train.txt is only a list of them
            found = [(folder, reader) for folder, reader in found if reader is not text_files]
        if len(found) > 1:
            places = ", ".join(str(folder) for folder, _ in found[:5])
            raise InputError(f"{root} holds several data sets ({places}); set data.source to a folder with only one")
        if found:
            folder, reader = found[0]
            dataset: Dataset | Corpus = text_files.read(folder, unit) if reader is text_files else reader.read(folder)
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
        f"found no data in {root}: expected CIFAR binary files (data_batch_1.bin or train.bin), "
        "IDX files (train-images-idx3-ubyte) or text (train.txt); for a single text file, give its own path"
    )


def _download(source: str, folder: Path) -> Path:
    store, (parent, _, name) = open_store(source), source.rpartition("/")
    keys = store.keys("")
    if not keys and name.strip(".") and parent.count("/") > 1 and (content := open_store(parent).get(name)) is not None:
        open_store(str(folder)).put(name, content)
        return folder / name
    for key in keys:
        parts = PurePosixPath(key.replace("\\", "/")).parts
        if len(parts) <= SEARCH_DEPTH + 1 and not {"/", ".."} & set(parts):
            open_store(str(folder)).put(key, store.get(key) or b"")
    return folder
