"""Data sets known by name. All but `digits` are downloaded once by torchvision."""

import os
import sys
from contextlib import redirect_stdout
from http.client import HTTPException
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nasflow.data.images import Dataset, Images, make_dataset
from nasflow.errors import InputError
from nasflow.spaces.blueprint import Shape


class Builtin(NamedTuple):
    shape: Shape
    classes: int
    flip: bool = False
    torchvision_class: str = ""


BUILTIN = {
    "digits": Builtin(Shape(1, 8, 8), 10),
    "cifar10": Builtin(Shape(3, 32, 32), 10, True, "CIFAR10"),
    "cifar100": Builtin(Shape(3, 32, 32), 100, True, "CIFAR100"),
    "mnist": Builtin(Shape(1, 28, 28), 10, False, "MNIST"),
    "fashion-mnist": Builtin(Shape(1, 28, 28), 10, True, "FashionMNIST"),
    "svhn": Builtin(Shape(3, 32, 32), 10, False, "SVHN"),
}


def read_builtin(name: str) -> Dataset:
    if name == "digits":
        return _read_digits()
    root = Path(os.environ.get("NASFLOW_CACHE") or "~/.cache/nasflow").expanduser()
    try:
        with redirect_stdout(sys.stderr):
            (train, names), (test, _) = (_read_torchvision(name, root, is_train) for is_train in (True, False))
    except (OSError, RuntimeError, HTTPException) as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError(
            f"cannot download {name} into {root} ({reason}); with no network, set data.source to a folder of its files"
        ) from error
    return make_dataset(train, test, names, BUILTIN[name].flip)


def _read_digits() -> Dataset:
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = np.rint(digits.images * 255 / 16).astype(np.uint8)
    return make_dataset(Images(pixels[..., None], digits.target.astype(np.int64)), None, None, flip=False)


def _read_torchvision(name: str, root: Path, train: bool) -> tuple[Images, list[str] | None]:
    from torchvision import datasets

    reader: Any = getattr(datasets, BUILTIN[name].torchvision_class)
    if name == "svhn":
        found = reader(root, split="train" if train else "test", download=True)
        return Images(found.data.transpose(0, 2, 3, 1), found.labels), None
    found = reader(root, train=train, download=True)
    pixels = np.asarray(found.data)
    images = Images(pixels.reshape(*pixels.shape[:3], -1), np.asarray(found.targets, dtype=np.int64))
    return images, None if name == "mnist" else found.classes
