"""Reading an export: its model.json, and the files that match the digests there."""

import os
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from nasflow.data.shapes import Shape
from nasflow.data.text import Unit
from nasflow.errors import InputError
from nasflow.records.cards import CARD_FILE, SPLITS_FILE, Provenance
from nasflow.search.trained.export_digests import checked_card, checked_file, incomplete
from nasflow.search.trained.split_digests import SplitDigests
from nasflow.targets import TARGETS
from nasflow.targets.base import Target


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

    metric: str


class Card(BaseModel):
    """The part of model.json that is needed to run the model."""

    format: int
    task: Literal["images", "text"]
    classes: list[str]
    preprocessing: CardPreprocessing
    temperature: float = Field(1, gt=0)
    target: dict[str, Any] = {}
    sha256: dict[str, str] | None = None


class FullCard(Card):
    """The part of model.json that is needed to score the model, or to train from it."""

    genotype: str
    scores: CardScores
    provenance: Provenance

    def restored_target(self) -> Target:
        """Return a model of images' target. An earlier release recorded none, and trained any costs into the logits."""
        fields = {"kind": "class", "names": self.classes, "temperature": self.temperature} | self.target
        try:
            target: Target = TARGETS[str(fields["kind"])].model_validate(fields)
        except ValueError as error:
            raise InputError(f"the export's target cannot be read: {' '.join(str(error).split())[:200]}") from error
        weights, costs = self.provenance.get("class_weights", {}), self.provenance.get("confusion_costs", {})
        return target.with_costs(weights, costs) if (weights or costs) and not self.target else target


def target_keys(target: Target) -> dict[str, Any]:
    """Return the keys of model.json that `restored_target` reads, apart from `classes`."""
    fields = target.model_dump(mode="json", exclude={"names"})
    return {key: fields.pop(key) for key in {"temperature"} & fields.keys()} | {"target": fields}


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
