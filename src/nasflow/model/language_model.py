"""Scoring text with an exported language model. An export's predict.py is a copy of this code and of what it uses."""

import math
import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasflow.common.devices import thread_count
from nasflow.data.readers.text_files import read_lines
from nasflow.data.text import END, SCORED_STREAMS, UNKNOWN, tokens_of
from nasflow.errors import InputError
from nasflow.model.running import run_as_script
from nasflow.records.cards import CARD_FILE, ONNX_FILE
from nasflow.records.outputs import TextScore
from nasflow.runtimes.onnx_runtime import onnx_session
from nasflow.search.trained.export_digests import checked_card, checked_file, incomplete
from nasflow.tasks.text.stream_loss import perplexity, token_losses

# A text is cut into SCORED_STREAMS parts, or streams, which are scored as one batch. If the parts would have fewer
# tokens than this, the text is scored in one piece instead, so that no context is lost.
SHORTEST_STREAM = 200


class LanguageModel:
    """An exported language model. It runs the folder's ONNX file, and never the folder's code."""

    def __init__(self, folder: Path | str) -> None:
        card, self.session = open_export(Path(folder))
        self.numbers = {token: number for number, token in enumerate(card["classes"])}
        self.unit = card["preprocessing"].get("unit", "word")

    def predict(self, files: Iterable[Any]) -> list[TextScore]:
        """Score each text file."""
        return [*map(self._score, files)]

    def losses(self, lines: list[str]) -> tuple[NDArray[Any], int]:
        """Return the loss of each token of a text, and the number of tokens that are not in the vocabulary."""
        numbers, words = self.numbers, list(tokens_of(lines, self.unit))
        # If the vocabulary has no unknown token, words outside the vocabulary are skipped.
        known = [numbers.get(word, numbers.get(UNKNOWN)) for word in words if word in numbers or UNKNOWN in numbers]
        streams = SCORED_STREAMS if len(known) >= SCORED_STREAMS * SHORTEST_STREAM else 1
        return self.token_losses(np.array(known), streams), sum(word not in numbers for word in words)

    def token_losses(self, tokens: NDArray[Any], streams: int = SCORED_STREAMS) -> NDArray[Any]:
        run, state = partial(self.session.run, None), self.session.get_inputs()[1].shape[1:]
        return token_losses(run, tokens, streams, state, self.numbers[END])

    def _score(self, file: Any) -> TextScore:
        if not isinstance(file, str | os.PathLike):
            raise InputError(f"a language model scores text files, not a {type(file).__name__}")
        try:
            losses, unknown = self.losses(read_lines(Path(file)))
        except OSError as error:
            raise InputError(f"cannot read {file}: {error.strerror}") from error
        loss = float(losses.mean())
        score = TextScore(file=os.fspath(file), perplexity=perplexity(loss), tokens=len(losses), unknown=unknown)
        if self.unit == "character":
            score["bits_per_character"] = loss / math.log(2)
        return score


def open_export(folder: Path) -> tuple[dict[str, Any], Any]:
    """Return the contents of an export's model.json, and a session of its ONNX file."""
    card = checked_card(folder)
    model = checked_file(folder, ONNX_FILE, card.get("sha256"))
    try:
        session = onnx_session(model, thread_count())
    except InputError as error:
        raise incomplete(folder, error) from error
    if session.get_outputs()[0].shape[1:] != [len(card["classes"])]:
        raise InputError(f"the classes in {folder / CARD_FILE} do not match {ONNX_FILE}; export it again")
    return card, session


def main() -> None:
    """Score text files with the model in this file's folder."""
    run_as_script(lambda files: LanguageModel(Path(__file__).parent).predict(files), main.__doc__)
