"""From a data set to its three splits, and what a search records of them."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np
from pydantic import BaseModel

from nasflow.data.builtin import BUILTIN, PTB_VOCABULARY
from nasflow.data.images import Dataset, Images, Split
from nasflow.data.sources import read_source
from nasflow.data.split_files import Examples
from nasflow.data.text import Corpus, Tokens, Unit, tokenise
from nasflow.errors import InputError
from nasflow.spaces import Dimensions
from nasflow.spaces.blueprint import Shape
from nasflow.spec import Data

VALIDATION_SHARE = 0.2
MAX_DEFAULT_VALIDATION = 5000
IMBALANCE = 3
NEARLY_BLACK = 32


class ImageInfo(BaseModel):
    shape: Shape
    classes: list[str]
    counts: dict[Split, int]
    mean: list[float]  # of each channel of the training images, on the scale of 0 to 255
    std: list[float]
    flip: bool
    test_held_out: bool = False
    fingerprint: str  # of the source, before it is split
    class_counts: list[int] = []  # in the training split
    warnings: list[str] = []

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
        return Dimensions(known.classes, Shape(known.shape.channels, *(settings.size or known.shape[1:])))
    if settings.source == "ptb":
        return Dimensions(min(settings.vocabulary, PTB_VOCABULARY[settings.unit]))
    return prepare(settings)[0].dimensions


def prepare(settings: Data) -> tuple[DataInfo, Mapping[Split, Examples]]:
    source = read_source(settings.source, settings.unit, settings.size)
    if isinstance(source, Corpus):
        return text_splits(source, settings)
    return image_splits(source, settings.validation, settings.limit)


def image_splits(dataset: Dataset, validation: int | None, limit: int | None) -> tuple[ImageInfo, dict[Split, Images]]:
    if dataset.validation:
        train, held_out = dataset.train.shuffled(), dataset.validation.shuffled()[:validation]
    else:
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
        class_counts=np.bincount(splits["train"].labels, minlength=len(dataset.classes)).tolist(),
        warnings=[*dataset.warnings, *_warnings(splits, dataset.classes)],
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


def _channel_statistics(images: Images) -> tuple[list[float], list[float]]:
    sample = next(images.chunks())  # any prefix is a stratified sample
    channels = [sample[..., channel] for channel in range(sample.shape[3])]
    return [float(each.mean()) for each in channels], [max(float(each.std()), 1.0) for each in channels]


def _warnings(splits: dict[Split, Images], classes: list[str]) -> Iterator[str]:
    counts = np.bincount(splits["train"].labels, minlength=len(classes))
    if absent := [repr(name) for name, count in zip(classes, counts, strict=True) if not count]:
        yield f"no training image is of the class {', '.join(absent[:10])}{' and others' * (len(absent) > 10)}"
    if (ratio := counts.max() / counts[counts > 0].min()) >= IMBALANCE:
        yield f"the largest class is {ratio:.0f} times the smallest; consider metric: balanced_accuracy"
    if (brightest := next(splits["train"].chunks()).max()) < NEARLY_BLACK:
        yield f"the images use only {brightest + 1} of 256 levels, as 12 bits in a 16-bit file do; rescale them"
    digests = {
        split: {hash(each.tobytes()) for chunk in own.chunks() for each in chunk} for split, own in splits.items()
    }
    for first, second in combinations(digests, 2):
        if shared := len(digests[first] & digests[second]):
            yield f"{shared:,} images are in both the {first} and the {second} split, which flatters the scores"
