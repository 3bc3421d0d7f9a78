"""Predicting for images with an exported model. An export's predict.py is a copy of this code and of what it uses."""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from nasflow.common.devices import thread_count
from nasflow.errors import InputError, MissingExtraError, printable
from nasflow.model.given_images import Decoding, given_pixels
from nasflow.model.parts import parts_of
from nasflow.model.running import run_as_script
from nasflow.model.unknown import Unknown
from nasflow.records.cards import CARD_FILE, INT8_FILE, ONNX_FILE
from nasflow.records.outputs import Label
from nasflow.search.trained.export_digests import checked_card, checked_file, incomplete

log = logging.getLogger(__name__)
BATCH = 32  # the number of images that are labelled at a time

T = TypeVar("T")


class Classifier:
    """An exported model of images. It runs the folder's model file, and never the folder's code."""

    def __init__(self, folder: Path | str) -> None:
        card = checked_card(folder := Path(folder))
        digests, names = card.get("sha256"), card.get("runtime", {}).get("files", [ONNX_FILE])
        files = [checked_file(folder, name, digests) for name in names]
        if hashlib.sha256(files[0]).hexdigest() == (digests or {}).get(INT8_FILE):  # It was renamed to model.onnx.
            card |= card.get("int8", {}).get("calibration", {})
        self.classes: list[str] = card["classes"]
        self.target = {"names": self.classes, "temperature": card.get("temperature", 1)} | card.get("target", {})
        self.decoding, (self.answers, session) = Decoding.of(card["preprocessing"]), parts_of(card)
        self.unknown = Unknown(card["unknown"]) if "unknown" in card else None
        tensor = card.get("unknown", {}).get("tensor")
        try:
            self.session = session(files, thread_count(), inner=[tensor] if tensor else [])
        except MissingExtraError:
            raise
        except InputError as error:
            raise incomplete(folder, error) from None
        if self.session.output_shape != [len(self.classes)]:
            raise InputError(f"the classes in {folder / CARD_FILE} do not match {names[0]}; export it again")
        if self.session.input_shape != [*self.decoding.shape]:
            raise InputError(f"the image size in {folder / CARD_FILE} does not match {names[0]}; export it again")

    def predict(self, inputs: Iterable[Any], top: int | None = None, probabilities: bool = False) -> list[Label]:
        """Predict for each of the files, folders, PIL images and arrays.

        For one class, `top` adds that many of the likeliest classes, and `probabilities` adds them all in order.
        """
        rows, skipped = list[Label](), list[str]()
        for name, outputs, is_unknown in self.run(given_pixels(inputs, self.decoding, skipped)):
            rows.append(self.row(name, outputs, is_unknown, top, probabilities))
        report_skipped(skipped, len(rows))
        return rows

    def row(
        self, name: str, outputs: NDArray[Any], is_unknown: bool | None, top: int | None, probabilities: bool
    ) -> Label:
        row: dict[str, Any] = {"file": name} | self.answers(outputs[None], self.target)[0]
        chances = row.get("probabilities") if probabilities else row.pop("probabilities", None)
        if top and not chances:
            raise InputError("top applies to a model that gives each image one class")
        if top and chances:
            likeliest = sorted(chances, key=lambda label: -chances[label])[:top]
            row["top"] = [{"label": label, "probability": chances[label]} for label in likeliest]
        return cast(Label, row if is_unknown is None else row | {"unknown": is_unknown})

    def run(self, images: Iterable[tuple[T, NDArray[np.uint8]]]) -> Iterator[tuple[T, NDArray[Any], bool | None]]:
        """Replace the pixels in each pair by the model's outputs, and by whether the image is unknown to it."""
        remaining = iter(images)
        while batch := [*islice(remaining, BATCH)]:
            inputs = model_input([pixels for _, pixels in batch])
            outputs, *features = self.session(inputs)
            unknown = self.unknown(inputs, (features or [outputs])[0]).tolist() if self.unknown else [None] * len(batch)
            yield from zip((key for key, _ in batch), outputs, unknown, strict=True)


def model_input(images: list[NDArray[np.uint8]]) -> NDArray[np.float32]:
    return np.ascontiguousarray(np.stack(images).transpose(0, 3, 1, 2), np.float32) / np.float32(255)


def report_skipped(reasons: list[str], read: int) -> None:
    if reasons and not read:
        raise InputError(reasons[0])
    for reason in reasons:
        log.warning("warning: %s", printable(reason))


def main() -> None:
    """Predict for images, or folders of them, with the model in this file's folder."""
    run_as_script(lambda files: Classifier(Path(__file__).parent).predict(files), main.__doc__)
