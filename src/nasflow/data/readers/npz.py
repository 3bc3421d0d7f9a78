"""NumPy's .npz files of images and labels."""

import re
import zipfile
import zlib
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasflow.common.labels import numbered_classes
from nasflow.data.decoding import Intensity, on_scale
from nasflow.data.images import Dataset, Images, Split, make_dataset
from nasflow.data.settings import Data
from nasflow.data.sources.files import check_size, split_named
from nasflow.errors import InputError
from nasflow.targets.reading import BETWEEN_COLUMNS, Written, guessed_kind, read_labels

# These are the array names that are recognised as images, labels and class names, after `_normalised_key`.
PIXELS = {"x", "image", "images", "data", "arr0"}
LABELS = {"y", "label", "labels", "target", "targets", "arr1"}
NAMES = {"classes", "classnames", "labelnames", "targetnames"}
CHANNELS = (1, 2, 3, 4)

Array = NDArray[Any]


def read(path: Path, settings: Data) -> Dataset:
    """Read a data set from an .npz file, recognising the images, labels and splits by the arrays' names."""
    dataset = _dataset(path, arrays := _load(path), settings, repairs=True)
    if dataset.warnings:  # The fingerprint ignores the repairs, so a search that was stored without them resumes.
        with suppress(InputError):
            return replace(dataset, origin=_dataset(path, arrays, settings, repairs=False).fingerprint())
    return dataset


def _dataset(path: Path, arrays: dict[str, Array], settings: Data, repairs: bool) -> Dataset:
    """Build the data set. With `repairs`, unlabelled images are left out and dim 16-bit pixels are stretched."""
    pixels, labels = (_by_split(path, arrays, words) for words in (PIXELS, LABELS))
    is_unlabelled = "test" not in labels and pixels.pop("test", None) is not None
    warnings = ["left out the test images, which have no labels"] * is_unlabelled
    if not settings.is_for_training and len(pixels) == 1 and pixels.keys() == labels.keys():
        pixels, labels = {"train": pixels.popitem()[1]}, {"train": labels.popitem()[1]}
    if "train" not in pixels or pixels.keys() != labels.keys():
        raise InputError(
            f"{path} has the arrays {', '.join(list(arrays)[:20])}; "
            "name them x and y, or x_train, y_train, x_test and y_test"
        )
    names = next(
        (list(map(str, _as_text(array).flat)) for key, array in arrays.items() if _normalised_key(key) in NAMES), None
    )
    for split, array in labels.items():
        if len(array) != len(pixels[split]) or array.ndim > 2 or not array.size or array.dtype.kind not in "iubfSU":
            raise InputError(f"{path} has {len(pixels[split]):,} images but labels of {array.dtype} {array.shape}")
    target, strata = "class", dict[Split, Array]()
    if settings.target in (None, "class") and not settings.label_separator and all(map(_are_classes, labels.values())):
        labels = {split: _classes(array) for split, array in labels.items()}
    else:
        target, names, labels, strata = _read_rows(path, labels, names, settings)
    if not strata and repairs and not settings.exact_labels and _marks_unlabelled(path, [*labels.values()], names):
        count = sum(int((array == -1).sum()) for array in labels.values())
        warnings.append(f"left out {count:,} images with the label -1, which means that they have none")
        kept = {split: array != -1 for split, array in labels.items() if split == "train" or array.max() > -1}
        pixels, labels = ({split: each[split][rows] for split, rows in kept.items()} for each in (pixels, labels))
    if not strata and (not names or any(array.dtype.kind != "i" or array.min() < 0 for array in labels.values())):
        if not settings.target:
            guessed_kind(Written([*map(str, chain(*labels.values()))], ["y"]))  # This refuses ambiguous labels.
        names, numbers = numbered_classes(map(str, chain(*labels.values())), settings.exact_labels, warnings)
        labels = {split: np.array([numbers[str(label)] for label in array]) for split, array in labels.items()}
    is_deep = all(array.dtype.kind in "iuf" and array.dtype != np.uint8 for array in pixels.values())
    intensity = settings.intensity if is_deep else None
    if repairs and not intensity and settings.is_for_training and (intensity := _partly_used_scale([*pixels.values()])):
        warnings.append(f"the pixels are stretched so that {intensity[1]:g} is white; data.intensity sets this")
    if intensity:
        pixels = {split: np.stack([on_scale(image, intensity) for image in array]) for split, array in pixels.items()}
    scale = 1 if intensity else _pixel_scale(path, list(pixels.values()))
    splits = {
        split: Images(_as_bytes(path, array, scale), labels[split], strata.get(split))
        for split, array in pixels.items()
    }
    dataset = make_dataset(
        splits["train"], splits.get("test"), names, False, splits.get("validation"), settings.is_for_training, target
    )
    return replace(dataset, warnings=tuple(warnings), intensity=intensity)


def _load(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(entry.file_size for entry in archive.infolist()))
        with np.load(path, allow_pickle=False) as arrays:
            return {key: np.atleast_1d(arrays[key]) for key in arrays}
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, MemoryError, RuntimeError) as error:
        if "pickle" in str(error):
            raise InputError(f"{path} holds Python objects, and nasflow never unpickles; save plain arrays") from None
        raise InputError(f"cannot read {path}: {str(error)[:200]}; save it again with numpy.savez") from error


def _normalised_key(key: str) -> str:
    return re.sub(r"[-_ ]", "", key.lower())


def _by_split(path: Path, arrays: dict[str, Array], words: set[str]) -> dict[Split, Array]:
    """Return the arrays named by one of `words`, by split. `x_test` is the test split, and a bare `x` is training."""
    by_split: dict[Split, Array] = {}
    for key, array in arrays.items():
        word = _normalised_key(key)
        remainders = [
            word.removeprefix(prefix) if word.startswith(prefix) else word.removesuffix(prefix) for prefix in words
        ]
        named_splits = (split_named(remainder) for remainder in remainders if remainder != word)
        split = "train" if word in words else next(filter(None, named_splits), None)
        if split in by_split:
            raise InputError(f"{path} has another array that may be the same as {key!r}; keep one")
        if split:
            by_split[split] = array
    return by_split


def _are_classes(labels: Array) -> bool:
    """Check whether the labels are a vector or a column of whole numbers or of names, or one-hot rows."""
    if labels.size > len(labels):
        return labels.dtype.kind not in "SU" and bool(np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all())
    return labels.dtype.kind != "f" or bool((labels % 1 == 0).all())


def _classes(labels: Array) -> Array:
    labels = labels.argmax(1) if labels.size > len(labels) else labels.ravel()
    return _as_text(labels) if labels.dtype.kind in "SU" else labels.astype(np.int64)


def _read_rows(
    path: Path, labels: dict[Split, Array], names: list[str] | None, settings: Data
) -> tuple[str, list[str], dict[Split, Array], dict[Split, Array]]:
    """Read labels that are not one class each. Return the kind of target, its names, its values and its strata."""
    widths = {array.size // len(array) for array in labels.values()}
    if len(widths) > 1 or (settings.target == "class" and max(widths) > 1):
        raise InputError(f"{path} has labels of {labels['train'].shape}; give one class each, or rows of one length")
    width = widths.pop()
    columns = names if names and len(names) == width else ["value"] if width == 1 else [*map(str, range(width))]
    texts = {
        split: [BETWEEN_COLUMNS.join(map(str, row)) for row in _as_text(array).reshape(-1, width)]
        for split, array in labels.items()
    }
    places = {
        text: f"{split} image {at} of {path}"
        for split, own in texts.items()
        for at, text in reversed([*enumerate(own)])
    }
    written = Written([*chain(*texts.values())], columns, settings.label_separator, settings.exact_labels)
    is_real = width == 1 and labels["train"].dtype.kind == "f"
    kind, reading = read_labels(written, settings.target or ("number" if is_real else None), places)
    values, strata = (
        {split: np.array([known[text] for text in own]) for split, own in texts.items()}
        for known in (reading.values, reading.strata)
    )
    return kind, reading.names, values, strata


def _marks_unlabelled(path: Path, labels: list[Array], names: list[str] | None) -> bool:
    """Check whether the label -1 marks unlabelled images. Raise an error if it may as well be a class."""
    used = {*chain(*(np.unique(array).tolist() for array in labels))}
    if -1 not in used or any(array.dtype.kind != "i" for array in labels) or min(used) < -1:
        return False
    if (names and len(names) != len(used) > 1) or (labels[0].min() > -1 and any(each.max() == -1 for each in labels)):
        return True
    if used == {-1, 1} and not names:
        return False
    raise InputError(
        f"in {path}, the label -1 may be a class or mark unlabelled images; number the classes from 0 and name them "
        "in an array `classes`, or set data.exact_labels if -1 is a class"
    )


def _partly_used_scale(arrays: list[Array]) -> Intensity | None:
    """Return the scale of 16-bit pixels that use only 9 to 14 of their bits, or None for any other pixels."""
    if any(array.dtype != np.uint16 or not array.size for array in arrays):
        return None
    bits = max(int(array.max()) for array in arrays).bit_length()
    return (0, 2**bits - 1) if 8 < bits <= 14 else None


def _as_text(array: Array) -> Array:
    return np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array


def _pixel_scale(path: Path, arrays: list[Array]) -> float:
    """Return the factor that brings the pixels to the range 0 to 255."""
    if any(array.dtype.kind not in "iufb" or not array.size for array in arrays):
        raise InputError(f"the images in {path} are not numbers")
    low, high = float(np.min([array.min() for array in arrays])), float(np.max([array.max() for array in arrays]))
    if not 0 <= low <= high <= (65535 if arrays[0].dtype == np.uint16 else 255):
        raise InputError(f"the pixels in {path} run from {low:g} to {high:g}; save them from 0 to 1 or from 0 to 255")
    if high > 1 and any(array.max() <= 1 for array in arrays):
        raise InputError(f"the pixels in {path} run to 1 in one split and to {high:g} in another; use one scale")
    return 255 if high <= 1 else 1 if high <= 255 else 255 / 65535


def _as_bytes(path: Path, pixels: Array, scale: float) -> NDArray[np.uint8]:
    """Return the pixels multiplied by `scale`, as uint8 of (image, height, width, channel)."""
    if pixels.ndim == 3:
        pixels = pixels[..., None]
    elif pixels.ndim != 4 or (pixels.shape[1] in CHANNELS) == (pixels.shape[3] in CHANNELS):
        raise InputError(
            f"the images in {path} have the shape {pixels.shape}; "
            "give (image, height, width), with any axis of up to 4 channels second or last"
        )
    elif pixels.shape[1] in CHANNELS:
        pixels = pixels.transpose(0, 2, 3, 1)
    if pixels.dtype == np.uint8 and scale == 1:
        return pixels
    return np.stack([np.rint(image.astype(np.float32) * scale).astype(np.uint8) for image in pixels])
