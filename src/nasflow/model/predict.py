"""Predicting for images, or scoring text, with an exported model."""

import os
from collections.abc import Iterable, Iterator
from itertools import tee
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nasflow.data.readers.photo_table import SUFFIXES, listed_images
from nasflow.errors import InputError
from nasflow.model.classifier import Classifier, report_skipped
from nasflow.model.given_images import given_pixels
from nasflow.model.language_model import LanguageModel
from nasflow.records.outputs import Label, TextScore
from nasflow.search.trained.read_card import Card, read_card


def predict(
    folder: Path,
    inputs: Iterable[Any],
    top: int | Literal["all"] | None = None,
    probabilities: bool = False,
    heatmaps: Path | None = None,
) -> list[Label] | list[TextScore]:
    """Return a row for each image, or for each text file, from the model exported to `folder`."""
    if top not in (None, "all") and not (isinstance(top, int | np.integer) and top >= 1):
        raise InputError(f"top must be a number from 1 up, or all, not {top!r}")
    if (card := read_card(folder, Card)).task != "images":
        if top or heatmaps:
            raise InputError(
                f"{'top' if top else 'heatmaps'} applies to a classifier, but {folder} is a language model"
            )
        return LanguageModel(folder).predict(inputs)
    model, count = Classifier(folder), len(card.classes) if top == "all" else top
    if not heatmaps:
        return model.predict(_without_tables(inputs), count, probabilities)
    from nasflow.model.heatmaps import Heatmaps

    drawer, rows, skipped = Heatmaps(folder, heatmaps), list[Label](), list[str]()
    images, again = tee(given_pixels(_without_tables(inputs), model.decoding, skipped))
    for (name, outputs, is_unknown), (_, pixels) in zip(model.run(images), again, strict=True):
        rows.append(row := model.row(name, outputs, is_unknown, count, probabilities))
        row["heatmap"] = drawer.write(name, pixels, row)
    report_skipped(skipped, len(rows))
    return rows


def _without_tables(inputs: Iterable[Any]) -> Iterator[Any]:
    """Replace each table among the inputs by the paths of the images that it lists."""
    for given in inputs:
        path = Path(given).expanduser() if isinstance(given, str | os.PathLike) else None
        is_table = path and path.suffix.lower() in (*SUFFIXES, ".txt") and os.path.isfile(path)  # noqa: PTH113
        yield from listed_images(path) if path and is_table else [given]
