"""Running an exported model. Only the ONNX file is run, never the folder's code."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nasflow.common.cpus import thread_count
from nasflow.data.text import END, SCORED_STREAMS, UNKNOWN, tokens_of
from nasflow.errors import InputError
from nasflow.latency.stopwatch import onnx_session
from nasflow.search.read_card import Card, incomplete
from nasflow.tasks.images.calibration import probabilities
from nasflow.tasks.text.stream_loss import token_losses

BATCH = 32  # the number of images that are labelled at a time
# A text is cut into SCORED_STREAMS parts, or streams, which are scored as one batch. If the parts would have fewer
# tokens than this, the text is scored in one piece instead, so that no context is lost.
SHORTEST_STREAM = 200

T = TypeVar("T")


class OpenedExport:
    """An export's ONNX file, ready to run."""

    def __init__(self, folder: Path, card: Card) -> None:
        self.card = card
        try:
            self.session = onnx_session((folder / "model.onnx").read_bytes(), thread_count())
        except (OSError, InputError) as error:
            raise incomplete(folder, error) from error
        if self.session.get_outputs()[0].shape[1:] != [len(card.classes)]:
            raise InputError(f"the classes in {folder / 'model.json'} do not match model.onnx; export it again")
        if card.task == "images" and self.session.get_inputs()[0].shape[1:] != [*card.preprocessing.shape]:
            raise InputError(f"the image size in {folder / 'model.json'} does not match model.onnx; export it again")

    def classified(self, images: Iterable[tuple[T, NDArray[np.uint8]]]) -> Iterator[tuple[T, NDArray[np.float64]]]:
        """Replace the pixels in each pair by the calibrated probabilities of the classes."""
        remaining = iter(images)
        while batch := [*islice(remaining, BATCH)]:
            pixels = np.stack([each for _, each in batch]).transpose(0, 3, 1, 2)
            (logits,) = self.session.run(None, {"image": pixels.astype(np.float32) / 255})
            yield from zip((key for key, _ in batch), probabilities(logits, self.card.temperature), strict=True)

    def text_losses(self, lines: list[str]) -> tuple[NDArray[Any], int]:
        """Return the loss of each token of a text, and the number of tokens that are not in the vocabulary."""
        numbers = {token: number for number, token in enumerate(self.card.classes)}
        words = list(tokens_of(lines, self.card.preprocessing.unit))
        # If the vocabulary has no unknown token, words outside the vocabulary are skipped.
        known = [numbers.get(word, numbers.get(UNKNOWN)) for word in words if word in numbers or UNKNOWN in numbers]
        streams = SCORED_STREAMS if len(known) >= SCORED_STREAMS * SHORTEST_STREAM else 1
        run, state = partial(self.session.run, None), self.session.get_inputs()[1].shape[1:]
        losses = token_losses(run, np.array(known), streams, state, numbers[END])
        return losses, sum(word not in numbers for word in words)
