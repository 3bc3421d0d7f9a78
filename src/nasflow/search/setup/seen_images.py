"""Keeping the images that an earlier model or a teacher was trained on out of a new search's held-out splits."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from nasflow.data.compressed import pixel_digest
from nasflow.data.decoding import decode
from nasflow.data.images import TEST_SHARE, Dataset, Images, default_validation_count
from nasflow.data.photos import Photos
from nasflow.data.settings import Data
from nasflow.data.sources.detect import Source
from nasflow.data.spooling import for_each
from nasflow.errors import InputError
from nasflow.search.trained.split_digests import SplitDigests


def kept_apart(source: Source, settings: Data, models: Sequence[SplitDigests]) -> Source:
    """Return the source, made so that it holds out none of the images that these models were trained on."""
    if isinstance(source, Photos):
        source.inherited = {digest for model in models for digest in model.trained_files or _seen_files(source, model)}
    return _arrays_apart(source, settings, models) if models and isinstance(source, Dataset) else source


def _seen_files(source: Photos, model: SplitDigests) -> list[str]:
    """Find a model's training photos by their pixels, since it knows no files."""
    seen, photos = {*model.pixels["train"]}, source.index.photos
    found = for_each(
        photos, lambda path: pixel_digest(decode(path, model.shape, source.settings.intensity)), "comparing"
    )
    return [file for file, pixels in zip(source.digests, found, strict=True) if pixels in seen]


def _arrays_apart(data: Dataset, settings: Data, models: Sequence[SplitDigests]) -> Dataset:
    """Drop seen images from the source's own held-out splits, and cut any other split from the unseen images."""

    def is_seen(images: Images) -> NDArray[np.bool_]:
        found = np.zeros(len(images), bool)
        for model in models:
            sized = images if images.shape == model.shape else images.resized(model.shape[1:], model.shape[0])
            found |= np.isin([*map(pixel_digest, chain.from_iterable(sized.chunks()))], model.pixels["train"])
        return found

    count = settings.validation or default_validation_count(len(data.train))
    if not any(is_seen(each).any() for each in (data.test, data.validation or data.train.split(count)[1])):
        return data
    pool = (data.unsplit or data.train).shuffled()
    fresh, cut = (
        np.flatnonzero(~is_seen(pool)),
        [int(len(pool) * TEST_SHARE) * data.test_held_out, count * (not data.validation)],
    )
    ends = np.cumsum(np.array(cut) * min(1, len(fresh) / max(1, sum(cut)))).astype(int)
    test = pool[fresh[: ends[0]]] if data.test_held_out else data.test[~is_seen(data.test)]
    validation = data.validation[~is_seen(data.validation)] if data.validation else pool[fresh[ends[0] : ends[1]]]
    if not (len(test) and len(validation)):
        raise InputError(
            f"the earlier model or the teacher was trained on nearly all of {settings.source}, which leaves too few "
            "images for validation and test; add new images, or the ones that its own search held out"
        )
    train = pool[np.setdiff1d(np.arange(len(pool)), fresh[: ends[1]])]
    return replace(data, train=train, validation=validation, test=test, origin=data.fingerprint(), is_split_anew=True)
