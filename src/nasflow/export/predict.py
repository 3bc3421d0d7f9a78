"""Labelling images or scoring text with an exported model. Only the ONNX file is run, never the folder's code."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError
from scipy.special import log_softmax

from nasflow.common.cpus import thread_count
from nasflow.data.decoding import UnreadableError, decode
from nasflow.data.photo_folders import files_below, is_image
from nasflow.data.shapes import Shape
from nasflow.data.text import END, SCORED_STREAMS, UNKNOWN, Unit, tokens_of
from nasflow.data.text_files import read_lines
from nasflow.errors import InputError, UpgradeError
from nasflow.export.card import EXPORT_FORMAT
from nasflow.latency.stopwatch import onnx_session
from nasflow.records.outputs import Label, TextScore

BATCH = 32  # the number of images that are labelled at a time
MAX_LOSS = 700  # math.exp overflows a little above this
# A text is cut into SCORED_STREAMS parts, or streams, which are scored as one batch. If the parts would have fewer
# tokens than this, the text is scored in one piece instead, so that no context is lost.
SHORTEST_STREAM = 200


class CardPreprocessing(BaseModel):
    """The preprocessing settings in model.json that prediction needs."""

    channels: Literal[1, 2, 3, 4] = 3
    height: int = 1
    width: int = 1
    unit: Unit = "word"


class Card(BaseModel):
    """The part of model.json that prediction needs."""

    format: int
    task: Literal["images", "text"]
    classes: list[str]
    preprocessing: CardPreprocessing


def predict(folder: Path, files: Sequence[str]) -> list[Label] | list[TextScore]:
    """Return a label for each image, or a score for each text file, from the model exported to `folder`."""
    card, session = _open(folder)
    if card.task == "text":
        return [_score_text(card, session, file) for file in files]
    size = card.preprocessing
    shape = Shape(size.channels, size.height, size.width)
    rows: list[Label] = []
    files = [image for file in files for image in _images_of(file)]
    for start in range(0, len(files), BATCH):
        batch = files[start : start + BATCH]
        pixels = np.stack([_pixels(file, shape) for file in batch]).transpose(0, 3, 1, 2)
        (logits,) = session.run(None, {"image": pixels.astype(np.float32) / 255})
        for file, log_probabilities in zip(batch, log_softmax(logits, 1), strict=True):
            label, probability = card.classes[log_probabilities.argmax()], math.exp(log_probabilities.max())
            rows.append({"file": file, "label": label, "probability": probability})
    return rows


def _open(folder: Path) -> tuple[Card, Any]:
    try:
        content = json.loads((folder / "model.json").read_bytes())
        if isinstance(content, dict) and isinstance(content.get("format"), int) and content["format"] > EXPORT_FORMAT:
            raise UpgradeError(f"{folder} was exported by a later nasflow; upgrade this one")
        card, session = Card.model_validate(content), onnx_session((folder / "model.onnx").read_bytes(), thread_count())
    except UpgradeError:
        raise
    except Exception as error:  # Either file may be missing, unreadable or invalid.
        reason = (
            "model.json has a missing or wrong key"
            if isinstance(error, ValidationError)
            else " ".join(str(error).split())[:200]
        )
        raise InputError(f"{folder} is not a complete export ({reason}); make it with `nasflow export`") from error
    if session.get_outputs()[0].shape[1:] != [len(card.classes)]:
        raise InputError(f"the classes in {folder / 'model.json'} do not match model.onnx; export it again")
    return card, session


def _images_of(file: str) -> list[str]:
    """Return the images below the path if it is a folder, or else the path itself."""
    if not Path(file).is_dir():
        return [file]
    if images := [str(Path(file, *parts)) for parts in files_below(Path(file)) if is_image(parts[-1])]:
        return images
    raise InputError(f"there are no images in {file}")


def _pixels(file: str, shape: Shape) -> NDArray[np.uint8]:
    try:
        return decode(Path(file), shape)
    except UnreadableError as error:
        raise InputError(f"cannot read the image {file}: {error}") from error


def _score_text(card: Card, session: Any, file: str) -> TextScore:
    numbers = {token: number for number, token in enumerate(card.classes)}
    try:
        words = list(tokens_of(read_lines(Path(file)), card.preprocessing.unit))
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from error
    # If the vocabulary has no unknown token, words outside the vocabulary are skipped.
    tokens = np.array(
        [numbers.get(word, numbers.get(UNKNOWN)) for word in words if word in numbers or UNKNOWN in numbers]
    )
    streams = SCORED_STREAMS if len(tokens) >= SCORED_STREAMS * SHORTEST_STREAM else 1
    padding = -len(tokens) % streams
    inputs = np.pad(tokens[:-1], (1, padding), constant_values=numbers[END]).reshape(streams, -1).T
    targets = np.pad(tokens, (0, padding), constant_values=-1).reshape(streams, -1).T
    state, total = np.zeros((streams, *session.get_inputs()[1].shape[1:]), np.float32), 0.0
    for token, target in zip(inputs, targets, strict=True):
        logits, state = session.run(None, {"token": token.astype(np.int64), "state": state})
        total -= float(log_softmax(logits, 1)[np.arange(streams), target][target >= 0].sum())
    loss, unknown = total / len(tokens), sum(word not in numbers for word in words)
    score = TextScore(file=file, perplexity=math.exp(min(loss, MAX_LOSS)), tokens=len(tokens), unknown=unknown)
    if card.preprocessing.unit == "character":
        score["bits_per_character"] = loss / math.log(2)
    return score
