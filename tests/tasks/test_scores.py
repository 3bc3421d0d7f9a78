import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from nasflow.errors import InputError
from nasflow.records.metric import wilson_interval
from nasflow.targets.calibration import calibration_error, fitted_temperature, probabilities
from nasflow.targets.confusion import Confusion
from nasflow.targets.costs import MistakeCosts
from nasflow.targets.one_class import OneClass
from nasflow.tasks.text.stream_loss import perplexity_interval

LABELS, PREDICTED = np.array([0, 0, 0, 0, 1, 1, 3]), np.array([0, 0, 0, 1, 1, 0, 0])
NAMES = ["glass", "plastic", "paper", "07"]


@pytest.mark.parametrize(
    ("metric", "score"),
    [("accuracy", 4 / 7), ("balanced_accuracy", (3 / 4 + 1 / 2) / 3), ("macro_f1", (6 / 9 + 2 / 4) / 3)],
)
def test_each_metric_has_its_value(metric, score):
    assert Confusion.of(LABELS, PREDICTED, 4).score(metric) == pytest.approx(score)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(20))
def test_scores_agree_with_scikit_learn_when_classes_are_missing(seed):
    labels, predicted = np.random.default_rng(seed).integers(0, 9, (2, 12))
    confusion, weights = Confusion.of(labels, predicted, 9), np.arange(1.0, 10)
    assert confusion.score("balanced_accuracy") == pytest.approx(metrics.balanced_accuracy_score(labels, predicted))
    assert confusion.score("macro_f1") == pytest.approx(metrics.f1_score(labels, predicted, average="macro"))
    assert confusion.score("weighted_accuracy", MistakeCosts(weights=dict(enumerate(weights)))) == pytest.approx(
        metrics.accuracy_score(labels, predicted, sample_weight=weights[labels])
    )
    assert confusion.score("weighted_accuracy", MistakeCosts(is_balanced=True)) == pytest.approx(
        confusion.score("balanced_accuracy")
    )


def test_a_costly_confusion_counts_in_its_own_direction_only():
    costs = MistakeCosts.named({"7": 2}, {"Glass": {"plastic": 3}}, NAMES)
    # The mistakes cost 3 + 1 + 2, and the images weigh 4 + 2 + 2.
    assert Confusion.of(LABELS, PREDICTED, 4).score("weighted_accuracy", costs) == pytest.approx(1 - 6 / 8)


@pytest.mark.parametrize(
    ("weights", "costs", "message"),
    [
        ({"glas": 2}, {}, "class_weights: unknown class 'glas'; did you mean 'glass'"),
        ({"glass": 2, "GLASS": 3}, {}, "lists the class 'glass' twice"),
        ({}, {"glass": {"metal": 2}}, "confusion_costs.glass: unknown class 'metal'"),
        ({}, {"glass": {"glass": 2}}, "glass taken for glass is no mistake"),
    ],
)
def test_a_wrong_class_name_is_named(weights, costs, message):
    with pytest.raises(InputError, match=message):
        MistakeCosts.named(weights, costs, NAMES)


@pytest.mark.parametrize("costs", [MistakeCosts(weights={0: 4}), MistakeCosts(confusions=[(0, 1, 4)])])
def test_the_decision_turns_at_the_odds_that_the_costs_call_for(costs):
    target = OneClass(names=["a", "b"], sizes=[5, 5], costs=costs).calibrated(np.eye(2), np.arange(2))
    logits = target.temperature * np.log([[1, 3.9], [1, 4.1]])
    assert [each.predicted for each in target.verdicts(logits, np.arange(2))] == ["a", "b"]


@pytest.mark.parametrize(("right", "count"), [(0, 5), (7, 10), (50, 50), (466, 698)])
def test_an_accuracy_has_wilsons_interval(right, count):
    expected = binomtest(right, count).proportion_ci(method="wilson")
    assert wilson_interval(right / count, count) == pytest.approx(tuple(expected), abs=1e-6)


@pytest.mark.parametrize("metric", ["balanced_accuracy", "macro_f1", "weighted_accuracy"])
def test_the_intervals_of_the_other_metrics_cover_the_true_score(metric, monkeypatch):
    monkeypatch.setattr("nasflow.targets.confusion.DRAWS", 100)
    cells, costs = np.array([[60, 3, 2], [4, 20, 1], [2, 2, 6]]).flatten(), MistakeCosts(confusions=[(1, 0, 5)])
    truth, rng = Confusion(np.arange(9) // 3, np.arange(9) % 3, cells, 3).score(metric, costs), np.random.default_rng(0)
    samples = (rng.choice(9, 150, p=cells / 100) for _ in range(100))
    intervals = [Confusion.of(each // 3, each % 3, 3).interval(metric, costs) for each in samples]
    assert 88 <= sum(low <= truth <= high for low, high in intervals) <= 99
    assert Confusion.of(LABELS, LABELS, 4).interval(metric, costs)[0] < 0.8  # Seven right answers prove little.


def test_a_costly_mistake_that_was_not_seen_is_not_taken_as_impossible():
    labels, costs = np.arange(100) % 4, MistakeCosts(confusions=[(0, 1, 50)])
    assert Confusion.of(labels, labels, 4).interval("weighted_accuracy", costs)[0] < 1 - 50 * 0.01


def test_a_perplexitys_interval_covers_the_true_one_although_neighbours_are_alike():
    rng = np.random.default_rng(0)
    intervals = [perplexity_interval(np.repeat(rng.normal(4, 1, 200), 10)) for _ in range(300)]
    assert 0.92 <= np.mean([low <= np.exp(4) <= high for low, high in intervals]) <= 0.98


def test_the_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 5))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    temperature = fitted_temperature(3 * logits, labels)
    assert temperature == pytest.approx(3, rel=0.06)
    is_right = logits.argmax(1) == labels
    before, after = (calibration_error(probabilities(3 * logits, each).max(1), is_right) for each in (1, temperature))
    assert after < 0.03 < 0.15 < before


def test_a_split_without_a_mistake_does_not_give_certainty():
    logits = np.eye(2)[[0, 1] * 500]
    assert probabilities(logits, fitted_temperature(logits, logits.argmax(1))).max() == pytest.approx(
        1 - 1 / 2004, abs=2e-5
    )


@pytest.mark.parametrize("wrong", [0, 4, 8])
def test_a_few_lucky_or_unlucky_examples_leave_the_temperature_near_1(wrong):
    labels = np.arange(8) % 4
    assert fitted_temperature(4 * np.eye(4)[(labels + (np.arange(8) < wrong)) % 4], labels) == pytest.approx(
        1, abs=0.17
    )
