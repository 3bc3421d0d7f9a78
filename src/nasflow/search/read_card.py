"""Reading an export's model.json."""

import json
import os
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from nasflow.data.shapes import Shape
from nasflow.data.text import Unit
from nasflow.errors import InputError, UpgradeError
from nasflow.records.cards import EXPORT_FORMAT, Provenance
from nasflow.records.metric import MetricName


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
    if os.path.exists(folder / "nasflow-trial.json") and not os.path.exists(folder / "model.onnx"):  # noqa: PTH110
        raise InputError(f"{folder} holds the output of your command, which only your own code can load")
    if os.path.exists(folder / "search.json") and not is_export(str(folder)):  # noqa: PTH110
        raise InputError(f"{folder} is a search; give the folder that `nasflow export {folder} DIR` writes")
    try:
        content: Any = json.loads((folder / "model.json").read_bytes())
        if isinstance(content, dict) and isinstance(content.get("format"), int) and content["format"] > EXPORT_FORMAT:
            raise UpgradeError(f"{folder} was exported by a later nasflow; upgrade this one")
        return kind.model_validate(content)
    except (OSError, ValueError, RecursionError) as error:
        raise incomplete(
            folder, "model.json has a missing or wrong key" if isinstance(error, ValidationError) else error
        ) from error


def incomplete(folder: Path, reason: object) -> InputError:
    """Return the error for an export that lacks a file, or has a damaged one."""
    return InputError(
        f"{folder} is not a complete export ({' '.join(str(reason).split())[:200]}); make it with `nasflow export`"
    )
