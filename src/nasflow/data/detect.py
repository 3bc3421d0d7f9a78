"""Detecting the format of a local file or folder, and reading it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from nasflow.data import archives, cifar, idx, npz, photo_folders, photo_table, text_files
from nasflow.data.files import split_in
from nasflow.data.images import Dataset
from nasflow.data.photos import Photos
from nasflow.data.text import Corpus, Unit
from nasflow.errors import InputError

# Data files other than images are looked for this many folders deep, which is enough for torchvision's MNIST/raw.
SEARCH_DEPTH = 2
# In a folder with more images than this, train.txt is assumed to list the images rather than to be a text corpus.
MAX_IMAGES_IN_TEXT_DATA = 5

Source = Dataset | Corpus | Photos


def read_path(path: Path, unit: Unit, scratch: ExitStack) -> Source:
    """Read the data in a file, a folder or an archive.

    Photos are decoded later, so an archive's unpacked files are kept until `scratch` is closed.
    """
    if path.is_dir():
        return _read_folder(path, unit)
    if not archives.NAME.fullmatch(path.name):
        return _read_file(path, unit)
    folder = Path(scratch.enter_context(TemporaryDirectory()))
    scratch.enter_context(shown_as(folder, str(path)))
    archives.unpack(path, folder)
    return _read_folder(folder, unit)


@contextmanager
def shown_as(path: Path, name: str) -> Iterator[None]:
    """Replace `path` with `name` in input errors, so that they name the location that the user gave."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace(str(path), name)) from error


def _read_file(path: Path, unit: Unit) -> Source:
    if path.suffix.lower() == ".npz":
        return npz.read(path)
    if path.suffix.lower() in photo_table.SUFFIXES:
        return photo_table.read([path])
    if photo_folders.is_image(path.name):
        raise InputError(f"{path} is a single image; give a folder with a folder of images for each class")
    return Corpus(text_files.read_lines(path))


def _read_folder(root: Path, unit: Unit) -> Source:
    files = list(photo_folders.files_below(root))
    images = [parts for parts in files if photo_folders.is_image(parts[-1])]
    others = [
        root.joinpath(*parts)
        for parts in files
        if len(parts) <= SEARCH_DEPTH + 1 and not photo_folders.is_image(parts[-1])
    ]
    folders = sorted({path.parent for path in others})
    if data_folder := _shallowest(root, [folder for folder in folders if cifar.holds(folder) or idx.holds(folder)]):
        if cifar.holds(data_folder) and idx.holds(data_folder):
            raise InputError(f"{data_folder} holds several data sets, in CIFAR's format and in IDX; keep them apart")
        return cifar.read(data_folder) if cifar.holds(data_folder) else idx.read(data_folder)
    if images and (photos := _read_photos(root, images, others)):
        return photos
    texts = [folder for folder in folders if text_files.holds(folder)]
    if len(images) <= MAX_IMAGES_IN_TEXT_DATA and (data_folder := _shallowest(root, texts)):
        return text_files.read(data_folder, unit)
    if any(path.name == "data_batch_1" for path in others):
        raise InputError(
            f"{root} holds the pickled version of CIFAR, and nasflow never unpickles your files; "
            "use the binary version, or data.source: cifar10"
        )
    if images:
        raise InputError(
            f"{root} has images but no two classes; give each class a folder, or add a CSV of path and label"
        )
    if len(files) == len(others) == 1 and others[0].suffix.lower() in ("", ".txt", ".npz"):
        return _read_file(others[0], unit)
    raise InputError(
        f"found no data in {root}: expected folders of images, CIFAR binary files (data_batch_1.bin or train.bin), "
        "IDX files (train-images-idx3-ubyte) or text (train.txt); for an archive or another file, give its own path"
    )


def _shallowest(root: Path, folders: list[Path]) -> Path | None:
    """Return the least deeply nested of the folders, or None if there are none. A tie is an error."""
    depth = min((len(folder.parts) for folder in folders), default=0)
    nearest = [folder for folder in folders if len(folder.parts) == depth]
    if len(nearest) > 1:
        places = ", ".join(map(str, nearest[:5]))
        raise InputError(f"{root} holds several data sets ({places}); set data.source to a folder with only one")
    return nearest[0] if nearest else None


def _read_photos(root: Path, images: list[photo_folders.Parts], others: list[Path]) -> Photos | None:
    if not (by_folder := photo_folders.read(root, images)):
        return _read_tables(root, others)
    # If there are no split folders, the folders may be arbitrary groups of files rather than classes, so a table of
    # labels takes precedence.
    # A table that cannot be read is assumed to be unrelated.
    if all(photo.split == "train" for photo in by_folder.files):
        with suppress(InputError):
            if by_table := _read_tables(root, others):
                by_table.warnings.append("the labels are from the table, not from the folders' names")
                return by_table
    return by_folder


def _read_tables(root: Path, others: list[Path]) -> Photos | None:
    tables = [path for path in others if path.suffix.lower() in photo_table.SUFFIXES]
    named = [table for table in tables if split_in(table.stem)]
    if "train" in (split_in(table.stem) for table in named):
        return photo_table.read(named)
    if len(tables) > 1:
        raise InputError(f"{root} has several tables ({', '.join(path.name for path in tables[:5])}); give one's path")
    return photo_table.read(tables) if tables else None
