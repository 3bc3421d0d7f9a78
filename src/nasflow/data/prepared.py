"""The prepared data: each split as arrays in a safetensors object of its own."""

from collections.abc import Mapping
from typing import Literal, get_args

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from nasflow.data.builtin import BUILTIN, PTB_VOCABULARY
from nasflow.data.images import Dataset, Images
from nasflow.data.sources import read_source
from nasflow.data.text import Corpus, Tokens, Unit, tokenise
from nasflow.errors import InputError, StoreError
from nasflow.spaces import Dimensions
from nasflow.spaces.blueprint import Shape
from nasflow.spec import Data
from nasflow.store.base import Store

Split = Literal["train", "validation", "test"]
Examples = Images | Tokens

VALIDATION_SHARE = 0.2
MAX_DEFAULT_VALIDATION = 5000


class ImageInfo(BaseModel):
    shape: Shape
    classes: list[str]
    counts: dict[Split, int]
    mean: list[float]  # of each channel of the training images, on the scale of 0 to 255
    std: list[float]
    flip: bool
    test_held_out: bool = False
    fingerprint: str  # of the source, before it is split

    @property
    def dimensions(self) -> Dimensions:
        return Dimensions(len(self.classes), self.shape)


class TextInfo(BaseModel):
    unit: Unit
    vocabulary: list[str]
    counts: dict[Split, int]
    test_held_out: bool
    fingerprint: str

    @property
    def dimensions(self) -> Dimensions:
        return Dimensions(len(self.vocabulary))


DataInfo = ImageInfo | TextInfo


def dimensions_of(settings: Data) -> Dimensions:
    """Never downloads a built-in data set."""
    if known := BUILTIN.get(settings.source):
        return Dimensions(known.classes, known.shape)
    if settings.source == "ptb":
        return Dimensions(min(settings.vocabulary, PTB_VOCABULARY[settings.unit]))
    return make_splits(read_source(settings.source, settings.unit), settings)[0].dimensions


def make_splits(source: Dataset | Corpus, settings: Data) -> tuple[DataInfo, Mapping[Split, Examples]]:
    if isinstance(source, Corpus):
        return text_splits(source, settings)
    return image_splits(source, settings.validation, settings.limit)


def image_splits(dataset: Dataset, validation: int | None, limit: int | None) -> tuple[ImageInfo, dict[Split, Images]]:
    available = len(dataset.train)
    if validation is None:
        validation = max(1, min(MAX_DEFAULT_VALIDATION, int(available * VALIDATION_SHARE)))
    if validation > available - 2:
        raise InputError(f"data.validation is {validation:,} but there are {available:,} training images; lower it")
    train, held_out = dataset.train.split(validation)
    splits: dict[Split, Images] = {"train": train[:limit], "validation": held_out, "test": dataset.test}
    mean, std = _channel_statistics(splits["train"])
    info = ImageInfo(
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


def text_splits(corpus: Corpus, settings: Data) -> tuple[TextInfo, dict[Split, Tokens]]:
    text = tokenise(corpus, settings.unit, settings.vocabulary, settings.validation)
    splits: dict[Split, Tokens] = {
        "train": text.train[: settings.limit],
        "validation": text.validation,
        "test": text.test,
    }
    info = TextInfo(
        unit=settings.unit,
        vocabulary=text.vocabulary,
        counts={split: len(tokens) for split, tokens in splits.items()},
        test_held_out=corpus.test is None,
        fingerprint=corpus.fingerprint(),
    )
    return info, splits


def write_split(store: Store, split: Split, examples: Examples) -> None:
    arrays = vars(examples) if isinstance(examples, Images) else {"tokens": examples}
    store.put(_key(split), safetensors.save({name: np.ascontiguousarray(array) for name, array in arrays.items()}))


def read_split(store: Store, split: Split) -> Examples:
    try:
        arrays = safetensors.load(store.get(_key(split)) or b"")
        return arrays["tokens"] if "tokens" in arrays else Images(arrays["pixels"], arrays["labels"])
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
