"""A classifier's score and mistakes, from its predictions."""

import warnings
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from nasflow.records.metric import MetricName
from nasflow.records.trial import ClassErrors

Labels = NDArray[np.int64]


def classification_score(metric: MetricName, labels: Labels, predicted: Labels) -> float:
    if metric == "accuracy":
        return int((labels == predicted).sum()) / len(labels)
    from sklearn.metrics import balanced_accuracy_score, f1_score

    with warnings.catch_warnings(action="ignore"):  # scikit-learn warns about classes that the split lacks
        if metric == "balanced_accuracy":
            return float(balanced_accuracy_score(labels, predicted))
        return float(f1_score(labels, predicted, average="macro"))


def class_errors(labels: Labels, predicted: Labels, classes: int) -> list[ClassErrors]:
    """Return, for each class, its number of examples, its number of errors and its commonest wrong prediction."""
    mistakes: list[Counter[int]] = [Counter() for _ in range(classes)]
    for label, guess in zip(labels[labels != predicted].tolist(), predicted[labels != predicted].tolist(), strict=True):
        mistakes[label][guess] += 1
    return [
        ClassErrors(count, guesses.total(), guesses.most_common(1)[0][0] if guesses else None)
        for count, guesses in zip(np.bincount(labels, minlength=classes).tolist(), mistakes, strict=True)
    ]
