"""The binary versions of CIFAR-10 and CIFAR-100."""

from pathlib import Path

import numpy as np

from nasflow.data.images import Dataset, Images, make_dataset
from nasflow.data.sources.files import decode, matching, read_whole
from nasflow.errors import InputError

IMAGE_BYTES = 3 * 32 * 32
CIFAR10_BATCHES, CIFAR10_BATCH_BYTES = 5, 10_000 * (1 + IMAGE_BYTES)
TRAIN = r"data_batch_\d+\.bin|train\.bin"
FILES = rf"{TRAIN}|test(_batch)?\.bin|batches\.meta\.txt|fine_label_names\.txt"


def holds(folder: Path) -> bool:
    """Return whether the folder holds CIFAR training files."""
    return bool(matching(folder, TRAIN))


def read(folder: Path) -> Dataset:
    """Read CIFAR-10 or CIFAR-100 from a folder of binary files."""
    if batches := matching(folder, r"data_batch_\d+\.bin"):
        _refuse_gaps(batches)
        label_bytes, test_pattern, names_pattern = 1, r"test_batch\.bin", r"batches\.meta\.txt"
    else:  # a CIFAR-100 record starts with a coarse label and a fine label, and the fine label is used
        batches = matching(folder, TRAIN)
        label_bytes, test_pattern, names_pattern = 2, r"test\.bin", r"fine_label_names\.txt"
    test_files, name_files = matching(folder, test_pattern), matching(folder, names_pattern)
    test = _read_records(test_files, label_bytes) if test_files else None
    classes = _read_names(name_files[0]) if name_files else None
    return make_dataset(_read_records(batches, label_bytes), test, classes, flip=True)


def _refuse_gaps(batches: list[Path]) -> None:
    numbers = {int(path.name.split(".")[0].split("_")[-1]) for path in batches}
    is_cifar10 = len(read_whole(batches[0])) == CIFAR10_BATCH_BYTES  # Other data in this format may have fewer batches.
    last = max(*numbers, CIFAR10_BATCHES * is_cifar10)
    if missing := next((number for number in range(1, last + 1) if number not in numbers), None):
        raise InputError(f"{batches[0].parent} lacks data_batch_{missing}.bin; restore it")


def _read_records(paths: list[Path], label_bytes: int) -> Images:
    size = label_bytes + IMAGE_BYTES
    parts = []
    for path in paths:
        content = read_whole(path)
        if not content or len(content) % size:
            raise InputError(
                f"{path} has {len(content):,} bytes, not a whole number of CIFAR records of {size:,}; "
                "it may be cut short, so get a fresh copy of it"
            )
        parts.append(np.frombuffer(content, np.uint8).reshape(-1, size))
    records = np.concatenate(parts)
    pixels = records[:, label_bytes:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return Images(pixels, records[:, label_bytes - 1].astype(np.int64))


def _read_names(path: Path) -> list[str]:
    return [line.strip() for line in decode(read_whole(path), path).splitlines() if line.strip()]
