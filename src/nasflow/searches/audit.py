"""Auditing labelled photos by a linear probe, which judges each photo as if it had been fitted without it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nasflow.common.devices import thread_count
from nasflow.data.decoding import UnreadableError, decode
from nasflow.data.index import Photo, left_out_warnings, shown
from nasflow.data.photos import Photos
from nasflow.data.sources.opening import opened_source
from nasflow.data.sources.walk import JUNK, is_image
from nasflow.data.spooling import for_each
from nasflow.errors import InputError
from nasflow.model.unknown import unit_rows
from nasflow.records.outputs import Audit, Outlier, Suspect, Unlabelled
from nasflow.spaces.pretrained.embedding import Embedder
from nasflow.spec.model import Spec
from nasflow.targets import TARGETS
from nasflow.targets.base import Array, Target
from nasflow.targets.ridge import Head, Regression

MAX_PHOTOS = 50_000
MIN_PHOTOS = 10
LIKELY_DOUBT = 0.5
NEIGHBOURS = 5
OUTLYING = 3.5  # A photo is an outlier if it is this many robust standard deviations farther than a typical one.
MOST_NEXT = 200
SHOWN_SIDE = 384


@contextmanager
def audited(spec: Spec) -> Iterator[tuple[Audit, Callable[[str], Array]]]:
    """Yield the audit of a spec's photos, with a function that decodes any of them by name for showing it."""
    with opened_source(spec.data) as source:
        if not isinstance(source, Photos):
            raise InputError(f"audit reads image files, in folders or in a table, but {spec.data.source} holds none")
        left_out = source.index.left_out
        others = [Photo(path, "") for path in sorted(left_out) if left_out[path] != JUNK and is_image(path)]
        if (count := len(source.index.photos) + len(others)) > MAX_PHOTOS:
            raise InputError(f"audit takes up to {MAX_PHOTOS:,} photos, not {count:,}; give a part of them")
        torch.set_num_threads(thread_count())
        embedder = Embedder(spec.space, source.usual_shape, spec.data.size)
        (labelled, features), (unlabelled, unseen) = (
            _embedded(own, embedder, source) for own in (source.index.photos, others)
        )
        if len(labelled) < MIN_PHOTOS:
            raise InputError(f"audit needs at least {MIN_PHOTOS} labelled photos, but there are {len(labelled)}")
        labels = np.array([source.reading.values[photo.label] for photo in labelled])
        target, head = probed(TARGETS[source.target].of(source.reading.names, labels), features, labels)
        paths = {source.name(photo): photo.path for photo in (*labelled, *unlabelled)}
        names, verdicts = [*map(source.name, labelled)], target.verdicts(target.in_units(head.left_out.numpy()), labels)
        suspects = [
            Suspect(
                file=name,
                label=each.label,
                suggested=each.predicted,
                doubt=each.doubt,
                is_likely=each.doubt > LIKELY_DOUBT,
            )
            for name, each in zip(names, verdicts, strict=True)
        ]
        unreadable = {shown(path, source.root): reason for path, reason in source.unreadable.items()}
        report = Audit(
            suspects=sorted(suspects, key=lambda each: -each["doubt"]),
            outliers=[
                Outlier(file=names[row], label=verdicts[row].label, distance=far) for row, far in outliers(features)
            ],
            label_next=[
                Unlabelled(file=source.name(unlabelled[row]), suggested=guess)
                for row, guess in label_next(target, head, unseen, labels)
            ],
            page=None,
            warnings=[*source.warnings, *left_out_warnings(unreadable)],
        )
        channels, height, width = source.usual_shape
        scale = SHOWN_SIDE / max(height, width)
        shape = channels, max(1, round(height * scale)), max(1, round(width * scale))
        yield report, lambda name: decode(paths[name], shape, source.intensity)


def probed(target: Target, features: Array, labels: Array) -> tuple[Target, Head]:
    """Fit a probe to all the photos, and calibrate the target on its leave-one-out outputs."""
    head = target.fit_head(Regression(torch.from_numpy(features), most=len(labels)), torch.from_numpy(labels))
    return target.calibrated(target.in_units(head.left_out.numpy()), labels), head


def outliers(features: Array) -> list[tuple[int, float]]:
    """List the photos that are far from their nearest neighbours, each with that distance over the typical one."""
    rows, distances = torch.from_numpy(unit_rows(features)), []
    for part in rows.split(1024):
        distances.append(1 - (part @ rows.T).topk(NEIGHBOURS + 1).values[:, 1:].mean(1).numpy())
    found = np.concatenate(distances)
    typical = max(float(np.median(found)), 1e-9)
    most = typical + OUTLYING * 1.4826 * np.median(np.abs(found - typical))
    return [(row, float(found[row] / typical)) for row in np.argsort(-found).tolist() if found[row] > most]


def label_next(
    target: Target, head: Head, features: Array, labels: Array, most: int = MOST_NEXT
) -> list[tuple[int, str]]:
    """List the unlabelled photos whose labels would teach the probe the most, each with the probe's guess.

    Each next photo has the most doubt, after discounting it by its likeness to the photos before it.
    """
    if not len(features):
        return []
    outputs = target.in_units(head.outputs(torch.from_numpy(features)).numpy())
    rows, doubts = unit_rows((features - head.mean.numpy()) / head.std.numpy()), target.uncertainty(outputs)
    novelty, chosen = np.ones(len(rows)), list[int]()
    while len(chosen) < min(most, len(rows)):
        merits = (doubts + 1e-6) * novelty
        merits[chosen] = -1
        chosen.append(int(merits.argmax()))
        novelty = np.minimum(novelty, (1 - rows @ rows[chosen[-1]]).clip(0))
    guesses = target.verdicts(outputs[chosen], np.repeat(labels[:1], len(chosen), 0))  # Only the answers are read.
    return [(row, each.predicted) for row, each in zip(chosen, guesses, strict=True)]


def _embedded(photos: Sequence[Photo], embedder: Embedder, source: Photos) -> tuple[list[Photo], Array]:
    """Return the photos that can be read, and their features."""
    read, work = list[Photo](), partial(decode, shape=embedder.shape, intensity=source.intensity)

    def pixels() -> Iterator[Any]:
        for photo, each in zip(photos, for_each(photos, work, "probing") if photos else (), strict=True):
            if isinstance(each, UnreadableError):
                source.unreadable[Path(photo.path)] = str(each)
            else:
                read.append(photo)
                yield each

    return read, embedder.features(pixels())
