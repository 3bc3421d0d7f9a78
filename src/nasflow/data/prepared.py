"""The prepared data: each split as uint8 arrays in a safetensors object of its own."""

from typing import Literal, get_args

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from nasflow.data.images import Dataset, Images
from nasflow.errors import InputError, StoreError
from nasflow.spaces.blueprint import Shape
from nasflow.store.base import Store

Split = Literal["train", "validation", "test"]

VALIDATION_SHARE = 0.2
MAX_DEFAULT_VALIDATION = 5000


class DataInfo(BaseModel):
    shape: Shape
    classes: list[str]
    counts: dict[Split, int]
    mean: list[float]  # of each channel of the training images, on the scale of 0 to 255
    std: list[float]
    flip: bool
    test_held_out: bool = False
    fingerprint: str  # of the source, before it is split


def make_splits(dataset: Dataset, validation: int | None, limit: int | None) -> tuple[DataInfo, dict[Split, Images]]:
    available = len(dataset.train)
    if validation is None:
        validation = max(1, min(MAX_DEFAULT_VALIDATION, int(available * VALIDATION_SHARE)))
    if validation > available - 2:
        raise InputError(f"data.validation is {validation:,} but there are {available:,} training images; lower it")
    train, held_out = dataset.train.split(validation)
    splits: dict[Split, Images] = {"train": train[:limit], "validation": held_out, "test": dataset.test}
    mean, std = _channel_statistics(splits["train"])
    info = DataInfo(
        shape=train.shape,
        classes=dataset.classes,
        counts={split: len(images) for split, images in splits.items()},
        mean=mean,
        std=std,
        flip=dataset.flip,
        test_held_out=dataset.test_held_out,
        fingerprint=dataset.fingerprint(),
    )
    return info, splits


def write_split(store: Store, split: Split, images: Images) -> None:
    pixels, labels = np.ascontiguousarray(images.pixels), np.ascontiguousarray(images.labels)
    store.put(_key(split), safetensors.save({"pixels": pixels, "labels": labels}))


def read_split(store: Store, split: Split) -> Images:
    try:
        arrays = safetensors.load(store.get(_key(split)) or b"")
        return Images(arrays["pixels"], arrays["labels"])
    except (SafetensorError, KeyError) as error:
        raise StoreError(f"{store.location}/{_key(split)} is missing or damaged; delete it and run again") from error


def missing_splits(store: Store) -> list[Split]:
    present = store.keys("data")
    return [split for split in get_args(Split) if _key(split) not in present]


def _key(split: Split) -> str:
    return f"data/{split}.safetensors"


def _channel_statistics(images: Images) -> tuple[list[float], list[float]]:
    sample = images.pixels[: max(1, 2**24 // images.pixels[0].size)]  # any prefix is a stratified sample
    return sample.mean((0, 1, 2)).tolist(), np.maximum(sample.std((0, 1, 2)), 1.0).tolist()
