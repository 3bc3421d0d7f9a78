"""Telling that an image is unlike a model's training images. An export's predict.py has a copy of `Unknown`.

A few features are far larger than the rest and would decide alone, so each is first scaled down to the median's size.
The features then get length 1, and their distance is Mahalanobis's under a Gaussian with a few principal axes. A blank
or a noisy frame may have ordinary features, so the pixels' contrast, roughness and colour are checked too.
"""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

AXES = 8
KNOWN_SHARE = (
    0.97  # The threshold is the distance that this share of new images like the validation images stays below.
)
STRAY_SHARE = 0.002  # This share of the training images may be blank or noisy without making such frames known.
FLAT, ROUGH = 0.5, 1.25  # A frame is unknown at these multiples of the least contrast and of the most roughness.
TINT = 0.1  # It is also unknown if a channel's mean, from 0 to 1, is this far outside the training images' range.


class Unknown:
    """The check that model.json's `unknown` describes."""

    def __init__(self, record: Mapping[str, Any]) -> None:
        rows = np.frombuffer(b64decode(record["axes"]), "<f2").astype(np.float32).reshape(-1, record["width"])
        self.record, self.scales, self.mean, self.axes = record, rows[0], rows[1], rows[2:]

    def distances(self, features: NDArray[Any]) -> NDArray[Any]:
        offsets = unit_rows(features.reshape(len(features), -1) * self.scales) - self.mean
        return np.asarray((offsets**2).sum(1) - ((offsets @ self.axes.T) ** 2).sum(1))

    def __call__(self, images: NDArray[Any], features: NDArray[Any]) -> NDArray[np.bool_]:
        found = textures(images)
        is_odd = ((found < self.record["lowest"]) | (found > self.record["highest"])).any(1)
        return np.asarray(is_odd | ~(self.distances(features) <= self.record["threshold"]))


def unit_rows(rows: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12))


def textures(images: NDArray[Any]) -> NDArray[Any]:
    """Return each image's contrast, the mean step between neighbours as a share of that, and its channels' means."""
    sample = images[:, :, :: max(1, images.shape[2] // 32)]
    rows = sample.mean(1)
    contrast, steps = rows.std((1, 2)), np.abs(rows - np.roll(rows, 1, 2)).mean((1, 2))
    return np.column_stack([contrast, steps / (contrast + 1e-3), sample.mean((2, 3))])


def unknown_record(tensor: str, train: NDArray[Any], validation: NDArray[Any], seen: NDArray[Any]) -> dict[str, Any]:
    """Fit the check to two splits' features, which the named tensor gives, and to the `textures` of their images."""
    rows = train.reshape(len(train), -1).astype(np.float64)
    sizes = np.sqrt((rows**2).mean(0)) + 1e-12
    scales = np.minimum(1, np.median(sizes[sizes > 1e-6 * sizes.max()]) / sizes)  # Dead features do not count.
    rows = unit_rows(rows * scales)
    _, spreads, axes = np.linalg.svd(rows - rows.mean(0), full_matrices=False)
    count = min(AXES, rows.shape[1] // 2, len(rows) // 4)
    rest = (spreads[count:] ** 2).sum() / (rows.shape[1] - count)
    # Along these axes a step counts less than elsewhere, by the ratio of the variances.
    kept = axes[:count] * np.sqrt((1 - rest / (spreads[:count, None] ** 2 + 1e-30)).clip(0, 1))
    lows, highs = np.quantile(seen, [STRAY_SHARE, 1 - STRAY_SHARE], 0, method="nearest").tolist()
    record = {
        "tensor": tensor,
        "width": rows.shape[1],
        "lowest": [FLAT * lows[0], 0, *(each - TINT for each in lows[2:])],
        "highest": [1, ROUGH * highs[1], *(each + TINT for each in highs[2:])],
        "axes": b64encode(np.vstack([scales, rows.mean(0), kept]).astype("<f2").tobytes()).decode(),
    }
    distances = Unknown(record).distances(validation)
    # Among few validation images, even the farthest is nearer than that share of new ones would be.
    room = max(0, 1 - (1 - KNOWN_SHARE) * (len(distances) + 1)) * (distances.max() - np.median(distances))
    return {"threshold": float(np.quantile(distances, KNOWN_SHARE, method="weibull") + room + 1e-6)} | record
