"""Reading the data set that `data.source` names: built in, local, on a volume or in object storage."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory, gettempdir
from typing import NamedTuple

from nasflow.data.images import Dataset
from nasflow.data.photos import Photos
from nasflow.data.readers import photo_table
from nasflow.data.readers.text_files import is_table
from nasflow.data.settings import Data
from nasflow.data.shapes import Shape
from nasflow.data.sources.builtin import NAMES, read_builtin
from nasflow.data.sources.detect import Source, read_path, shown_as
from nasflow.data.text import Corpus, Unit
from nasflow.errors import InputError, NasflowError
from nasflow.store import open_store
from nasflow.store.base import in_parallel
from nasflow.store.folder import NO_SPACE_ERRNOS

VOLUMES = Path("/mnt/nasflow")  # the folder under which a pod mounts the volume claims that hold data


class VolumeMount(NamedTuple):
    """A Kubernetes volume claim, its mount point in a pod, and the data's folder below that point."""

    claim: str
    root: Path
    folder: Path


def volume_mount(source: str) -> VolumeMount | None:
    """Return where a pvc://CLAIM/PATH source is mounted in the pod that prepares it, or None for other sources."""
    if not source.startswith("pvc://"):
        return None
    claim, *path = source.removeprefix("pvc://").split("/")
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", claim) or ".." in path:
        raise InputError(f"data.source {source!r} should look like pvc://claim/path")
    return VolumeMount(claim, VOLUMES / claim, VOLUMES.joinpath(claim, *path))


def read_source(source: str, unit: Unit = "word", size: tuple[int, int] | None = None) -> Dataset | Corpus:
    """Read the data that `source` names. Images are resized to `size` if it is given."""
    with opened_source(settings := Data(source=source, unit=unit, size=size)) as found:
        return decoded(found, settings)


def decoded(source: Source, settings: Data, test_sizes: Sequence[tuple[int, int]] = ()) -> Dataset | Corpus:
    """Decode or resize a source's images as `settings` say, and copy the test images at each of `test_sizes`."""
    if isinstance(source, Photos):
        return source.decoded(settings.size, test_sizes)
    if isinstance(source, Corpus):
        return source
    source = replace(source, test_copies=tuple(source.test.resized(each, settings.channels) for each in test_sizes))
    return source.resized(settings.size or source.train.shape[1:], settings.channels)


def usual_shape(source: Source, settings: Data) -> Shape:
    """Return the shape of a typical image of an opened source, before any resizing."""
    assert not isinstance(source, Corpus)
    shape = source.usual_shape if isinstance(source, Photos) else source.train.shape
    return shape._replace(channels=settings.channels or shape.channels)


@contextmanager
def opened_source(settings: Data) -> Iterator[Source]:
    """Open the data that `data.source` names. Any downloaded or unpacked files are deleted when the block ends."""
    if (source := settings.source) in NAMES:
        yield read_builtin(source)
        return
    with ExitStack() as scratch:
        try:
            yield read_path(_local_path(source, scratch), settings, scratch)
        except (OSError, RuntimeError) as error:
            if getattr(error, "errno", None) in NO_SPACE_ERRNOS:
                raise NasflowError(f"the temporary folder {gettempdir()} is full; make room, or set TMPDIR") from error
            raise InputError(f"cannot read data.source {source[:200]!r}: {error}") from error


def _local_path(source: str, scratch: ExitStack) -> Path:
    """Return a local path to the source, downloading it into a temporary folder if it is in object storage."""
    if mount := volume_mount(source):
        if not mount.root.is_dir():
            raise InputError(f"{source} is on a Kubernetes volume, which only `nasflow submit` can read")
        scratch.enter_context(shown_as(mount.root, f"pvc://{mount.claim}"))
        return mount.folder
    if "://" in source:
        path = _download(source, Path(scratch.enter_context(TemporaryDirectory())))
        scratch.enter_context(shown_as(path, source.rstrip("/")))
        return path
    if (path := Path(source).expanduser()).exists():
        return Path(os.path.abspath(path))  # noqa: PTH100
    nearest = get_close_matches(source.lower(), NAMES, n=1)
    advice = f"did you mean {nearest[0]!r}?" if nearest else f"give a path, an s3:// address or {', '.join(NAMES)}"
    raise InputError(f"data.source {source!r} does not exist; {advice}")


def _download(source: str, folder: Path) -> Path:
    """Download every object under the address into `folder`, or else the one object that it names. Return the path."""
    store, (parent, _, name) = open_store(source), source.rpartition("/")
    keys, path = store.keys(""), folder
    if not keys and name.strip(".") and parent.count("/") > 1 and open_store(parent).get_file(name, folder / name):
        store, path = open_store(parent), folder / name
        keys = (
            store.keys("") if path.suffix.lower() in photo_table.SUFFIXES or is_table(path) else []
        )  # a table's images lie beside it
    keys = [key for key in keys if not {"/", ".."} & set(PurePosixPath(key.replace("\\", "/")).parts)]
    in_parallel(lambda key: store.get_file(key, folder / key), keys)
    return path
