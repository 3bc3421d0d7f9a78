"""Reading an export: its model.json, and the files that match the digests there."""

import os
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from nasflow.data.shapes import Shape
from nasflow.data.text import Unit
from nasflow.errors import InputError
from nasflow.records.cards import CARD_FILE, SPLITS_FILE, Provenance
from nasflow.records.metric import MetricName
from nasflow.search.trained.export_digests import checked_card, checked_file, incomplete
from nasflow.search.trained.split_digests import SplitDigests


class CardPreprocessing(BaseModel):
    """The steps that turn an image or a text into the model's input."""

    channels: Literal[1, 2, 3, 4] = 3
    height: int = Field(1, ge=1, le=4096)
    width: int = Field(1, ge=1, le=4096)
    unit: Unit = "word"
    intensity: tuple[float, float] | None = None

    @property
    def shape(self) -> Shape:
        return Shape(self.channels, self.height, self.width)


class CardScores(BaseModel):
    """The model's scores, of which only the metric is read back."""

    metric: MetricName


class Card(BaseModel):
    """The part of model.json that is needed to run the model."""

    format: int
    task: Literal["images", "text"]
    classes: list[str]
    preprocessing: CardPreprocessing
    temperature: float = Field(1, gt=0)
    sha256: dict[str, str] | None = None


class FullCard(Card):
    """The part of model.json that is needed to score the model, or to train from it."""

    genotype: str
    scores: CardScores
    provenance: Provenance


Kind = TypeVar("Kind", bound=Card)


def is_export(location: str) -> bool:
    folder = os.path.expanduser(location)  # noqa: PTH111  # pathlib can raise an error
    return any(os.path.isfile(f"{folder}/{name}") for name in ("model.json", "nasflow-trial.json"))  # noqa: PTH113


def read_card(folder: Path, kind: type[Kind]) -> Kind:
    """Return an export's model.json, and raise InputError if it is incomplete or has changed."""
    if os.path.exists(folder / "nasflow-trial.json") and not os.path.exists(folder / "model.onnx"):  # noqa: PTH110
        raise InputError(f"{folder} holds the output of your command, which only your own code can load")
    if os.path.exists(folder / "search.json") and not is_export(str(folder)):  # noqa: PTH110
        raise InputError(f"{folder} is a search; give the folder that `nasflow export {folder} DIR` writes")
    try:
        return kind.model_validate(checked_card(folder))
    except ValidationError as error:
        raise incomplete(folder, f"{CARD_FILE} has a missing or wrong key") from error


def read_export(folder: Path, file: str) -> tuple[FullCard, bytes]:
    """Return an export's card and one of its files, and raise InputError if either is missing or has changed."""
    card = read_card(folder, FullCard)
    return card, checked_file(folder, file, card.sha256)


def read_split_digests(folder: Path, card: Card) -> SplitDigests | None:
    """Return the digests of an export's images. A language model, and an earlier release's export, have none."""
    if SPLITS_FILE not in (card.sha256 or {}):
        return None
    return SplitDigests.model_validate_json(checked_file(folder, SPLITS_FILE, card.sha256))
