"""Labelling images or scoring text with an exported model."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nasflow.errors import InputError
from nasflow.model.classifier import Classifier
from nasflow.model.language_model import LanguageModel
from nasflow.records.outputs import Label, TextScore
from nasflow.search.trained.read_card import Card, read_card


def predict(
    folder: Path, inputs: Iterable[Any], top: int | Literal["all"] | None = None
) -> list[Label] | list[TextScore]:
    """Return a label for each image, or a score for each text file, from the model exported to `folder`."""
    if top not in (None, "all") and not (isinstance(top, int | np.integer) and top >= 1):
        raise InputError(f"top must be a number from 1 up, or all, not {top!r}")
    if (card := read_card(folder, Card)).task == "images":
        return Classifier(folder).predict(inputs, len(card.classes) if top == "all" else top)
    if top:
        raise InputError(f"top applies to a classifier, but {folder} is a language model")
    return LanguageModel(folder).predict(inputs)
