"""Picking the test images that a classifier got most confidently wrong, for the report."""

from base64 import b64encode
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from nasflow.records.trial import Mistake
from nasflow.tasks.images.scores import Labels

MOST_MISTAKES = 24
THUMBNAIL_SIDE = 112


def worst_mistakes(probabilities: NDArray[Any], labels: Labels, pixels: Any) -> list[Mistake]:
    """Return the most confident mistakes, with thumbnails. `pixels` is the split's uint8 tensor."""
    predicted, confidences = probabilities.argmax(1), probabilities.max(1)
    (wrong,) = np.nonzero(predicted != labels)
    return [
        Mistake(
            row=row,
            label=labels[row],
            predicted=predicted[row],
            probability=confidences[row],
            thumbnail=_thumbnail(pixels[row].cpu().numpy()),
        )
        for row in wrong[np.argsort(-confidences[wrong], kind="stable")][:MOST_MISTAKES].tolist()
    ]


def _thumbnail(pixels: NDArray[np.uint8]) -> str:
    image, file = Image.fromarray(pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]), BytesIO()
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    image.save(file, "JPEG", quality=85)
    return b64encode(file.getvalue()).decode()
