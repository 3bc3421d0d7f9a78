"""Labelling images or scoring text with an exported model."""

import logging
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nasflow.data.text_files import read_lines
from nasflow.errors import InputError, printable
from nasflow.export.given_images import given_pixels
from nasflow.export.opened import OpenedExport
from nasflow.records.outputs import Guess, Label, TextScore
from nasflow.search.read_card import Card, read_card
from nasflow.tasks.text.stream_loss import perplexity

log = logging.getLogger(__name__)


def predict(
    folder: Path, inputs: Iterable[Any], top: int | Literal["all"] | None = None
) -> list[Label] | list[TextScore]:
    """Return a label for each image, or a score for each text file, from the model exported to `folder`."""
    if top not in (None, "all") and not (isinstance(top, int | np.integer) and top >= 1):
        raise InputError(f"top must be a number from 1 up, or all, not {top!r}")
    model = OpenedExport(folder, card := read_card(folder, Card))
    if card.task == "text":
        if top:
            raise InputError(f"top applies to a classifier, but {folder} is a language model")
        return [_score_text(model, file) for file in inputs]
    rows, skipped = list[Label](), list[str]()
    for name, chances in model.classified(given_pixels(inputs, card.preprocessing, skipped)):
        likeliest = np.argsort(-chances, kind="stable")[: None if top == "all" else top or 1].tolist()
        guesses = [Guess(label=card.classes[number], probability=float(chances[number])) for number in likeliest]
        rows.append({"file": name, "label": guesses[0]["label"], "probability": guesses[0]["probability"]})
        if top:
            rows[-1]["top"] = guesses
    if skipped and not rows:
        raise InputError(skipped[0])
    for reason in skipped:
        log.warning("warning: %s", printable(reason))
    return rows


def _score_text(model: OpenedExport, file: Any) -> TextScore:
    if not isinstance(file, str | os.PathLike):
        raise InputError(f"a language model scores text files, not a {type(file).__name__}")
    try:
        losses, unknown = model.text_losses(read_lines(Path(file)))
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from error
    score = TextScore(file=os.fspath(file), perplexity=perplexity(losses.mean()), tokens=len(losses), unknown=unknown)
    if model.card.preprocessing.unit == "character":
        score["bits_per_character"] = float(losses.mean()) / math.log(2)
    return score
