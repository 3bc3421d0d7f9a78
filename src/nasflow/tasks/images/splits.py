"""Splitting labelled images into training, validation and test sets."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import get_args

import numpy as np

from nasflow.common.labels import some
from nasflow.data.images import Dataset, Images, Split, default_validation_count
from nasflow.data.index import left_out_warnings
from nasflow.data.prepared.split_files import test_split_at
from nasflow.errors import InputError, printable
from nasflow.targets import TARGETS
from nasflow.targets.confusion import numbered_groups
from nasflow.tasks.images.task import ImageTask

NEARLY_BLACK = 32  # a warning is given if all but a few stuck pixels are below this value


def image_splits(dataset: Dataset, validation: int | None, limit: int | None) -> tuple[ImageTask, dict[Split, Images]]:
    """Return the data set's task and its splits, holding out validation images if the source has none.

    The splits include the test images at each further size.
    """
    if dataset.validation:
        train, held_out = (
            dataset.train.shuffled(),
            dataset.validation.shuffled()[: None if dataset.has_copies_checked else validation],
        )
    else:
        available = len(dataset.train)
        if validation is None:
            validation = default_validation_count(available)
        if validation > available - 2:
            raise InputError(f"data.validation is {validation:,} but there are {available:,} training images; lower it")
        train, held_out = dataset.train.split(validation)
    splits: dict[Split, Images] = {"train": train[:limit], "validation": held_out, "test": dataset.test}
    splits |= {test_split_at(each.shape[1:]): each for each in dataset.test_copies}
    warnings = [*dataset.warnings, *left_out_warnings(dataset.left_out)]
    _refuse_blank(splits["train"], dataset.classes)
    if not dataset.has_copies_checked:
        warnings += _drop_held_out_copies(splits)
    mean, std = _channel_statistics(splits["train"])
    target = TARGETS[dataset.target].of(dataset.classes, splits["train"].labels)
    warnings += [
        *target.warnings({split: splits[split].labels for split in get_args(Split)}),
        *_dark_warnings(splits["train"]),
    ]
    task = ImageTask(
        shape=train.shape,
        target=target,
        counts={split: len(splits[split]) for split in get_args(Split)},
        mean=mean,
        std=std,
        flip=dataset.flip,
        test_held_out=dataset.test_held_out,
        fingerprint=dataset.fingerprint(),
        warnings=[*map(printable, warnings)],
        intensity=dataset.intensity,
        test_groups=numbered_groups(dataset.test_groups),
        has_stable_splits=not dataset.is_split_anew,
    )
    return task, splits


def _channel_statistics(images: Images) -> tuple[list[float], list[float]]:
    sample = next(images.chunks())  # the images are in a stratified order, so the first chunk is a fair sample
    channels = [sample[..., channel] for channel in range(sample.shape[3])]
    return [float(each.mean()) for each in channels], [max(float(each.std()), 1.0) for each in channels]


def _refuse_blank(images: Images, classes: list[str]) -> None:
    """Refuse data in which several classes are mostly the same flat colour. One blank class may well mean "empty"."""
    sample = next(images.chunks())
    if images.labels.ndim > 1:
        if (sample == sample[0, 0, 0]).all():
            raise InputError("the images are blank once decoded; check the files, and any data.intensity")
        return
    labels = images.labels[: len(sample)].tolist()
    blanks = Counter(
        (label, pixels[0, 0].tobytes())
        for label, pixels in zip(labels, sample, strict=True)
        if (pixels == pixels[0, 0]).all()
    )
    sizes, by_colour = Counter(labels), defaultdict[bytes, list[str]](list)
    for (label, colour), count in sorted(blanks.items()):
        if count > sizes[label] / 2:
            by_colour[colour].append(classes[label])
    if len(names := max(by_colour.values(), key=len, default=[])) > 1:
        raise InputError(
            f"most images of the classes {some(names)} are blank once decoded, so nothing can tell them apart; "
            "check that the files show something, and that any data.intensity covers their values"
        )


def _dark_warnings(images: Images) -> Iterator[str]:
    if (brightest := int(np.quantile(next(images.chunks())[:1000], 0.995, method="nearest"))) < NEARLY_BLACK:
        yield f"the images use only {brightest + 1} of 256 levels, so they are nearly black"


def _drop_held_out_copies(splits: dict[Split, Images]) -> Iterator[str]:
    """Drop the copies of earlier splits' images from the held-out splits, and yield warnings of copies."""
    earlier: set[int] = set()
    labels: dict[int, set[str]] = defaultdict(set)
    for split in get_args(Split):
        images = splits[split]
        digests = [hash(each.tobytes()) for chunk in images.chunks() for each in chunk]
        is_copy = np.array([digest in earlier for digest in digests])
        if count := is_copy.sum():
            if count == len(images):
                raise InputError(f"every {split} image is a copy of an image in another split, so none can be scored")
            splits |= {name: own[np.flatnonzero(~is_copy)] for name, own in splits.items() if name.startswith(split)}
            yield f"left out {count:,} of the {split} images, which are copies of images in another split"
        earlier.update(digests)
        for digest, label in zip(digests, images.labels.tolist(), strict=True):
            labels[digest].add(str(label))
    if count := sum(len(own) > 1 for own in labels.values()):
        yield f"{count:,} images have a copy under another label"
