"""A target for a direction in degrees, where 359 is next to 0. A network predicts its cosine and its sine."""

import numpy as np

from nasflow.targets.base import Target, Verdict
from nasflow.targets.reading import Reading


def degrees(vectors):
    return np.degrees(np.arctan2(vectors[:, 1], vectors[:, 0])).astype(float) % 360


def direction_answers(outputs, target):
    return [{"degrees": each} for each in degrees(outputs).tolist()]


def errors(outputs, labels):
    return np.abs((degrees(outputs) - degrees(labels) + 180) % 360 - 180)


class Direction(Target):
    metrics, training_defaults, survives_mirroring = ["mae"], {"shift": 0}, False

    kind: str = "direction"

    @classmethod
    def read(cls, written):
        angles = {text: np.radians(float(text)) for text in written.texts}
        vectors = {text: np.float32([np.cos(angle), np.sin(angle)]) for text, angle in angles.items()}
        return Reading(["cosine", "sine"], vectors, dict.fromkeys(angles, 0))

    @classmethod
    def of(cls, names, labels):
        return cls(names=names)

    @property
    def description(self):
        return "with a direction"

    def loss(self, smoothing, device):
        return lambda outputs, labels: (outputs - labels).square().mean()

    @staticmethod
    def answerer():
        return direction_answers

    def score(self, metric, outputs, labels, weights=None):
        return float(np.average(errors(outputs, labels), weights=weights))

    def constant(self, metric, labels):
        return self.score(metric, np.ones_like(labels), labels)

    def verdicts(self, outputs, labels):
        rows = zip(degrees(labels), degrees(outputs), errors(outputs, labels), strict=True)
        return [Verdict(f"{true:.0f}°", f"{found:.0f}°", error > 20, error / 180) for true, found, error in rows]
