"""Detecting the format of a local file or folder, and reading it."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from nasflow.common.labels import some, tidied
from nasflow.data.images import Dataset
from nasflow.data.index import UNRELATED, shown
from nasflow.data.photos import Photos
from nasflow.data.readers import cifar, idx, layouts, npz, parquet, photo_table, text_files
from nasflow.data.readers.annotations import unread_format
from nasflow.data.settings import Data
from nasflow.data.sources import archives
from nasflow.data.sources.files import refuse_pipe, split_in
from nasflow.data.sources.walk import FILE_SUFFIX, IMAGE, files_below, is_image
from nasflow.data.text import Corpus
from nasflow.errors import InputError

# Data files other than images are looked for this many folders deep, which is enough for torchvision's MNIST/raw.
SEARCH_DEPTH = 2
MAX_STRAY_IMAGES = 5  # A folder with more images than this is never read as text or as Parquet.

Source = Dataset | Corpus | Photos


def read_path(path: Path, settings: Data, scratch: ExitStack) -> Source:
    """Read the data in a file, a folder or an archive.

    Photos are decoded later, so an archive's unpacked files are kept until `scratch` is closed.
    """
    if path.is_dir():
        return _read_folder(path, settings, scratch)
    refuse_pipe(path)
    if path.suffix.lower() == ".parquet":
        return _read_parquet(path, [path], settings, scratch)
    if not archives.NAME.fullmatch(path.name):
        return _read_file(path, settings)
    folder = Path(scratch.enter_context(TemporaryDirectory()))
    scratch.enter_context(shown_as(folder, str(path)))
    garbled = {*map(tidied, archives.unpack(path, folder, settings.encoding))}
    source = _read_folder(folder, settings, scratch)
    if isinstance(source, Photos) and garbled & {*source.reading.names}:
        raise InputError(
            f"the names of the classes in {path} are not UTF-8{f' or {settings.encoding}' * bool(settings.encoding)}; "
            "set data.encoding to the code page of the computer that packed it, "
            "such as cp850 in western Europe, cp866 for Russian, gbk or shift_jis"
        )
    return source


@contextmanager
def shown_as(path: Path, name: str) -> Iterator[None]:
    """Replace `path` with `name` in input errors, so that they name the location that the user gave."""
    try:
        yield
    except InputError as error:
        error.args = (str(error).replace(str(path), name),)
        raise


def _read_parquet(source: Path, shards: list[Path], settings: Data, scratch: ExitStack) -> Photos:
    folder = Path(scratch.enter_context(TemporaryDirectory()))
    scratch.enter_context(shown_as(folder, str(source)))
    scratch.enter_context(shown_as(folder / parquet.TABLE, str(source)))
    as_table = {"path_column": parquet.unpack(shards, folder, settings), "encoding": "utf-8"}
    return Photos(folder, layouts.read_table(folder / parquet.TABLE, settings.model_copy(update=as_table)), settings)


def _read_file(path: Path, settings: Data) -> Source:
    if path.suffix.lower() == ".npz":
        return npz.read(path, settings)
    if IMAGE.fullmatch(path.name):
        raise InputError(f"{path} is a single image; give a folder with a folder of images for each class")
    if (
        {*map(str.lower, path.suffixes[-2:])} & {*photo_table.SUFFIXES} and path.suffix.lower() != ".txt"
    ) or text_files.is_table(path):
        return Photos(path.parent, layouts.read_table(path, settings), settings)
    if error := unread_format([path]):
        raise error
    if text_files.may_be_list(path):
        with suppress(InputError):  # Lines that name no images are a text after all.
            return Photos(path.parent, layouts.read_table(path, settings), settings)
    return text_files.read({"train": path}, settings.encoding)


def _read_folder(root: Path, settings: Data, scratch: ExitStack) -> Source:
    files, skipped = files_below(root)
    for path in files:  # A broken link that is not named like a file may be a class or a whole split.
        if not FILE_SUFFIX.search(path.name) and os.path.islink(path) and not os.path.exists(path):  # noqa: PTH110, PTH114
            raise InputError(f"{path} is a link to {path.readlink()}, which is not there; mend the link, or remove it")
    images = [*filter(is_image, files)]
    others = sorted({*files} - {*images})
    folders = sorted({path.parent for path in others if len(path.parts) <= len(root.parts) + SEARCH_DEPTH + 1})
    source: Dataset | Corpus
    if folder := _shallowest(root, [folder for folder in folders if cifar.holds(folder) or idx.holds(folder)]):
        if cifar.holds(folder) and idx.holds(folder):
            raise InputError(f"{folder} holds several data sets, in CIFAR's format and in IDX; keep them apart")
        reader = cifar if cifar.holds(folder) else idx
        source, pattern = reader.read(folder), re.compile(rf"({reader.FILES})(\.gz|\.xz)?", re.IGNORECASE)
        used = [path for path in others if path.parent == folder and pattern.fullmatch(path.name)]
    elif len(images) <= MAX_STRAY_IMAGES and (folder := _shallowest(root, [*filter(text_files.holds, folders)])):
        paths = text_files.split_files(folder, settings.unit)
        source, used = text_files.read(paths, settings.encoding), [*paths.values()]
    elif any(path.name == "data_batch_1" for path in others):
        raise InputError(
            f"{root} holds the pickled version of CIFAR, and nasflow never unpickles your files; "
            "use the binary version, or data.source: cifar10"
        )
    elif len(images) <= MAX_STRAY_IMAGES and (shards := [path for path in others if path.suffix.lower() == ".parquet"]):
        return _read_parquet(root, shards, settings, scratch)
    elif images:
        index = layouts.read_folder(root, images, others, settings)
        return Photos(root, replace(index, left_out=index.left_out | skipped), settings)
    elif len(files) == 1 and files[0].suffix.lower() in ("", ".txt", ".npz", *photo_table.SUFFIXES):
        return _read_file(files[0], settings)
    else:
        raise unread_format(others) or InputError(
            f"found no data in {root}: expected folders of images, CIFAR binary files (data_batch_1.bin or train.bin), "
            "IDX files (train-images-idx3-ubyte) or text (train.txt); for an archive or another file, give its own path"
        )
    other_data = f"the data is {some([shown(path, root) for path in used], 3)}"
    reasons = {
        path: other_data if is_image(path) or split_in(path.name) else UNRELATED for path in files if path not in used
    }
    return replace(source, left_out={shown(path, root): reason for path, reason in (reasons | skipped).items()})


def _shallowest(root: Path, folders: list[Path]) -> Path | None:
    """Return the least deeply nested of the folders, or None if there are none. A tie is an error."""
    depth = min((len(folder.parts) for folder in folders), default=0)
    nearest = [folder for folder in folders if len(folder.parts) == depth]
    if len(nearest) > 1:
        places = some([*map(str, nearest)])
        raise InputError(f"{root} holds several data sets ({places}); set data.source to a folder with only one")
    return nearest[0] if nearest else None
