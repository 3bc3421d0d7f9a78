"""IDX files, the format of MNIST and its relatives."""

import struct
from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nasflow.data.images import Dataset, Images, make_dataset
from nasflow.data.sources.files import check_size, matching, read_start
from nasflow.errors import InputError

# A header is this magic number, a byte for the number of dimensions, and four bytes for each dimension's length.
UINT8_MAGIC = b"\x00\x00\x08"
MAX_HEADER_BYTES = 20  # enough for four dimensions
FILES = r"(.*[-_])?(train|t10k|test)[-_](images|labels)[-_.]idx\d[-_.]ubyte"


def holds(folder: Path) -> bool:
    """Return whether the folder holds an IDX file of training images."""
    return bool(matching(folder, _pattern("train", "images")))


def read(folder: Path) -> Dataset:
    """Read the training split from a folder of IDX files, and the test split if there is one."""
    has_test = matching(folder, _pattern("t10k|test", "images|labels"))
    test = _read_split(folder, "t10k|test") if has_test else None
    return make_dataset(_read_split(folder, "train"), test, None, flip=False)


def _pattern(split: str, content: str) -> str:
    return rf"(.*[-_])?({split})[-_]({content})[-_.]idx\d[-_.]ubyte"


def _read_split(folder: Path, split: str) -> Images:
    image_file, label_file = (_only_file(folder, split, content) for content in ("images", "labels"))
    pixels, labels = _read_array(image_file), _read_array(label_file)
    if pixels.ndim == 3:
        pixels = pixels[..., None]
    if pixels.ndim != 4 or pixels.shape[3] > 4 or not all(pixels.shape):
        raise InputError(f"{image_file} has the shape {pixels.shape}, not (images, height, width[, up to 4 channels])")
    if labels.shape != pixels.shape[:1]:
        raise InputError(f"{image_file} has {len(pixels):,} images but {label_file} has the shape {labels.shape}")
    return Images(pixels, labels.astype(np.int64))


def _only_file(folder: Path, split: str, content: str) -> Path:
    paths = matching(folder, _pattern(split, content))
    if len(paths) != 1:
        names = ", ".join(path.name for path in paths) or "none"
        example = f"{split.split('|')[0]}-{content}-idx{3 if content == 'images' else 1}-ubyte"
        raise InputError(f"{folder} needs exactly one file named like {example}, but has {names}")
    return paths[0]


def _read_array(path: Path) -> NDArray[np.uint8]:
    header = read_start(path, MAX_HEADER_BYTES)
    if len(header) < 4 or header[:3] != UINT8_MAGIC or not 1 <= header[3] <= 4 or len(header) < 4 + 4 * header[3]:
        raise InputError(f"{path} is not an IDX file of unsigned bytes; get a fresh copy of it")
    shape = struct.unpack_from(f">{header[3]}I", header, 4)
    start, size = 4 + 4 * len(shape), prod(shape)
    check_size(path, prod(length or 1 for length in shape))
    content = read_start(path, start + size + 1)
    if len(content) != start + size:
        problem = "is cut short" if len(content) < start + size else "is too long"
        raise InputError(f"{path} {problem} for the shape {shape} in its header; get a fresh copy of it")
    return np.frombuffer(content, np.uint8)[start:].reshape(shape).copy()  # torch needs a writable array
