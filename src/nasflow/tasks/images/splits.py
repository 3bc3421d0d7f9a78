"""Splitting labelled images into training, validation and test sets."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from nasflow.data.images import Dataset, Images, Split
from nasflow.errors import InputError
from nasflow.tasks.images.task import ImageTask

VALIDATION_SHARE = 0.2
MAX_DEFAULT_VALIDATION = 5000
IMBALANCE_RATIO = 3  # a warning is given if the largest class is at least this many times the smallest
NEARLY_BLACK = 32  # a warning is given if the brightest pixel is below this value


def image_splits(dataset: Dataset, validation: int | None, limit: int | None) -> tuple[ImageTask, dict[Split, Images]]:
    """Return the data set's task and its three splits, holding out validation images if the source has none."""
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
    task = ImageTask(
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
    return task, splits


def _channel_statistics(images: Images) -> tuple[list[float], list[float]]:
    sample = next(images.chunks())  # the images are in a stratified order, so the first chunk is a fair sample
    channels = [sample[..., channel] for channel in range(sample.shape[3])]
    return [float(each.mean()) for each in channels], [max(float(each.std()), 1.0) for each in channels]


def _warnings(splits: dict[Split, Images], classes: list[str]) -> Iterator[str]:
    counts = np.bincount(splits["train"].labels, minlength=len(classes))
    if absent := [repr(name) for name, count in zip(classes, counts, strict=True) if not count]:
        yield f"no training image is of the class {', '.join(absent[:10])}{' and others' * (len(absent) > 10)}"
    if (ratio := counts.max() / counts[counts > 0].min()) >= IMBALANCE_RATIO:
        yield f"the largest class is {ratio:.0f} times the smallest; consider metric: balanced_accuracy"
    if (brightest := next(splits["train"].chunks()).max()) < NEARLY_BLACK:
        yield f"the images use only {brightest + 1} of 256 levels, as 12 bits in a 16-bit file do; rescale them"
    digests = {
        split: {hash(each.tobytes()) for chunk in images.chunks() for each in chunk} for split, images in splits.items()
    }
    for first, second in combinations(digests, 2):
        if shared := len(digests[first] & digests[second]):
            yield f"{shared:,} images are in both the {first} and the {second} split, which inflates the scores"
