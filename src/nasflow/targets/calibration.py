"""Calibrating a classifier's probabilities by one temperature, which divides its logits and changes no label."""

from math import exp
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasflow.targets.confusion import Labels

LOG_TEMPERATURES = (-4, 4)  # The temperature's natural logarithm is sought in this range.
HALF_TRUST = 40  # A fit on this many examples gets half of its weight, and a temperature of 1 the other half.
BINS = 10


def fitted_temperature(logits: NDArray[Any], labels: Labels) -> float:
    """Return the temperature with the least cross-entropy on held-out examples, shrunk towards 1 if they are few.

    If the examples have no mistake, their labels are smoothed as in Platt scaling, or every probability would become 1.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    doubt = (logits.argmax(1) == labels).all() / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        logs = log_softmax(logits.astype(np.float64) / exp(log_temperature), 1)
        return -float((1 - doubt) * logs[np.arange(len(labels)), labels].mean() + doubt * logs.mean())

    trust = len(labels) ** 2 / (len(labels) ** 2 + HALF_TRUST**2)
    return round(exp(trust * minimize_scalar(loss, bounds=LOG_TEMPERATURES, method="bounded").x), 4)


def probabilities(logits: NDArray[Any], temperature: float) -> NDArray[np.float64]:
    powers = np.exp((logits.astype(np.float64) - logits.max(1, keepdims=True)) / temperature)
    calibrated: NDArray[np.float64] = powers / powers.sum(1, keepdims=True)
    return calibrated


def calibration_error(confidences: NDArray[Any], is_right: NDArray[Any]) -> float:
    """Return the expected calibration error: the mean gap between confidence and accuracy, in bins of confidence."""
    bins = np.minimum(confidences * BINS, BINS - 1).astype(np.int64)
    return float(np.abs(np.bincount(bins, confidences - is_right)).sum() / len(confidences))
