import numpy as np
import pytest

from nasflow.records.trial import ClassErrors
from nasflow.tasks.images.scores import class_errors, classification_score

LABELS, PREDICTED = np.array([0, 0, 0, 0, 1, 1, 3]), np.array([0, 0, 0, 1, 1, 0, 0])


@pytest.mark.parametrize(
    ("metric", "score"),
    [("accuracy", 4 / 7), ("balanced_accuracy", (3 / 4 + 1 / 2) / 3), ("macro_f1", (6 / 9 + 2 / 4) / 3)],
)
def test_each_metric_has_its_value(metric, score):
    assert classification_score(metric, LABELS, PREDICTED) == pytest.approx(score)


def test_errors_are_counted_by_class():
    expected = [(4, 1, 1), (2, 1, 0), (0, 0, None), (1, 1, 0)]
    assert class_errors(LABELS, PREDICTED, 4) == [ClassErrors(*each) for each in expected]
