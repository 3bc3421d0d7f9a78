"""Labelling images with an exported classifier. An export's predict.py is a copy of this code and of what it uses."""

import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nasflow.errors import InputError, printable
from nasflow.model.given_images import Decoding, given_pixels
from nasflow.model.running import open_export, run_as_script
from nasflow.records.outputs import Guess, Label
from nasflow.tasks.images.calibration import probabilities

log = logging.getLogger(__name__)
BATCH = 32  # the number of images that are labelled at a time

T = TypeVar("T")


class Classifier:
    """An exported classifier. It runs the folder's ONNX file, and never the folder's code."""

    def __init__(self, folder: Path | str) -> None:
        card, self.session = open_export(Path(folder))
        self.classes: list[str] = card["classes"]
        self.temperature, self.decoding = card.get("temperature", 1), Decoding.of(card["preprocessing"])
        if self.session.get_inputs()[0].shape[1:] != [*self.decoding.shape]:
            raise InputError(
                f"the image size in {Path(folder, 'model.json')} does not match model.onnx; export it again"
            )

    def predict(self, inputs: Iterable[Any], top: int | None = None) -> list[Label]:
        """Label each of the files, folders, PIL images and arrays. `top` adds that many of the likeliest classes."""
        rows, skipped = list[Label](), list[str]()
        for name, chances in self.classified(given_pixels(inputs, self.decoding, skipped)):
            likeliest = np.argsort(-chances, kind="stable")[: top or 1].tolist()
            guesses = [Guess(label=self.classes[number], probability=float(chances[number])) for number in likeliest]
            rows.append({"file": name, "label": guesses[0]["label"], "probability": guesses[0]["probability"]})
            if top:
                rows[-1]["top"] = guesses
        if skipped and not rows:
            raise InputError(skipped[0])
        for reason in skipped:
            log.warning("warning: %s", printable(reason))
        return rows

    def classified(self, images: Iterable[tuple[T, NDArray[np.uint8]]]) -> Iterator[tuple[T, NDArray[np.float64]]]:
        """Replace the pixels in each pair by the calibrated probabilities of the classes."""
        remaining = iter(images)
        while batch := [*islice(remaining, BATCH)]:
            pixels = np.stack([each for _, each in batch]).transpose(0, 3, 1, 2)
            (logits,) = self.session.run(None, {"image": pixels.astype(np.float32) / 255})
            yield from zip((key for key, _ in batch), probabilities(logits, self.temperature), strict=True)


def main() -> None:
    """Label images, or folders of them, with the model in this file's folder."""
    run_as_script(lambda files: Classifier(Path(__file__).parent).predict(files), main.__doc__)
