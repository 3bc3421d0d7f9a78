"""The target of one class for each image.

Costs change neither the training nor the probabilities. They enter only the decision of least expected cost.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from nasflow.common.labels import matched_classes, numbered_classes, some
from nasflow.errors import InputError
from nasflow.records.metric import Interval, Metric
from nasflow.records.trial import Result
from nasflow.targets.base import Array, Costs, Loss, Section, Target, Verdict
from nasflow.targets.calibration import calibration_error, fitted_temperature, probabilities
from nasflow.targets.class_report import class_section
from nasflow.targets.confusion import Confusion
from nasflow.targets.costs import MistakeCosts, class_number
from nasflow.targets.ranking import Ranking, mean_of_known, threshold_for_recall
from nasflow.targets.reading import Reading, Written

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from nasflow.targets.ridge import Head, Regression

IMBALANCE_RATIO = 3  # Accuracy gets a warning if the largest class is at least this many times the smallest.
TEACHER_TEMPERATURE = 2.0
ROUNDING = 1e-6  # Another runtime's probability may be this much lower, and must still pass the same threshold.


def decided(chances: Array, decision: Mapping[str, Any] | None) -> Array:
    """Return each image's class: the likeliest or, under a decision rule, the one with the least expected cost."""
    if not decision:
        return np.asarray(chances.argmax(1))
    stakes = chances * decision["weights"]
    savings = stakes.copy()
    for true, predicted, cost in decision["confusions"]:
        savings[:, predicted] -= (cost - 1) * stakes[:, true]
    if floor := decision.get("recall"):
        savings[:, floor["class"]] = np.where(chances[:, floor["class"]] >= floor["threshold"], np.inf, -np.inf)
    return np.asarray(savings.argmax(1))


def class_answers(logits: Array, target: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return each image's label with its probability, and the probabilities of all the classes."""
    names, chances = target["names"], probabilities(logits, target.get("temperature", 1))
    return [
        {"label": names[label], "probability": own[label], "probabilities": dict(zip(names, own, strict=True))}
        for label, own in zip(decided(chances, target.get("decision")).tolist(), chances.tolist(), strict=True)
    ]


class OneClass(Target):
    """Exactly one of the classes holds. A label is a class's number, and the outputs are logits."""

    metrics: ClassVar = ["accuracy", "balanced_accuracy", "macro_f1", "weighted_accuracy", "auc"]

    kind: str = "class"
    sizes: list[int] = []  # This is the number of training images in each class.
    costs: MistakeCosts | None = None
    temperature: float = 1.0
    decision: dict[str, Any] | None = None  # `decided` reads this.
    is_tilted: bool = False  # Store format 4 trained the costs into the logits, so those models take the likeliest.

    @classmethod
    def read(cls, written: Written) -> Reading:
        names, numbers = numbered_classes(written.texts, written.is_exact, warnings := list[str]())
        return Reading(names, numbers, numbers, warnings)

    @classmethod
    def of(cls, names: list[str], labels: Array) -> Self:
        return cls(names=names, sizes=np.bincount(labels, minlength=len(names)).tolist())

    @property
    def description(self) -> str:
        return f"in {len(self.names):,} classes"

    @property
    def counts(self) -> list[int]:
        return self.sizes

    @property
    def positive(self) -> int | None:
        """The class whose misses and false alarms are counted: the one that must not be missed, or the rarer of two."""
        if self.decision and (floor := self.decision.get("recall")):
            return int(floor["class"])
        sizes = np.array(self.sizes or [1] * len(self.names))
        stakes = self.costs.of_misses(sizes) if self.costs else np.ones(len(sizes))
        if len(sizes) > 2 and stakes.min() == stakes.max():
            return None
        return max(range(len(sizes)), key=lambda each: (stakes[each], -sizes[each], each))

    def warnings(self, labels: Mapping[str, Array]) -> list[str]:
        absent = [repr(name) for name, count in zip(self.names, self.sizes, strict=True) if not count]
        return [
            f"no training image is of the class {', '.join(absent[:10])}{' and others' * (len(absent) > 10)}"
        ] * bool(absent)

    def imbalance_warnings(self) -> list[str]:
        ratio = max(self.sizes) / min(filter(None, self.sizes))
        cure = "consider class_weights: balanced, or metric: balanced_accuracy"
        return [f"the largest class is {ratio:.0f} times the smallest; {cure}"] * (ratio >= IMBALANCE_RATIO)

    def with_costs(self, weights: Any, costs: Costs) -> Self:
        return self.model_copy(update={"costs": MistakeCosts.named(weights, costs, self.names)})

    def adopted(self, names: Sequence[str], labels: Array, outputs: Array) -> tuple[Self, Array, Array, list[str]]:
        """Add the classes that the model lacks, as classes that it never predicts."""
        used, inverse = np.unique(labels, return_inverse=True)
        matches = dict(zip(own := [names[each] for each in used], matched_classes(own, self.names), strict=True))
        if len(lacking := [name for name, number in matches.items() if number is None]) == len(own):
            raise InputError(f"the data's classes are {some(lacking)}, but the model's are {some(self.names)}")
        classes, more = [*self.names, *lacking], len(lacking)
        labels = np.array([classes.index(name) if number is None else number for name, number in matches.items()])[
            inverse
        ]
        decision = self.decision and self.decision | {"weights": self.decision["weights"] + [1] * more}
        sizes = self.sizes and self.sizes + [max(self.sizes)] * more
        count = int((labels >= len(self.names)).sum())
        return (
            self.model_copy(update={"names": classes, "sizes": sizes, "decision": decision}),
            labels,
            np.pad(outputs, ((0, 0), (0, more)), constant_values=-np.inf),
            [f"the model lacks the classes {some(lacking)}, so their images count as wrong: {count:,}"] * bool(more),
        )

    def loss(self, smoothing: float, device: "torch.device") -> Loss:
        from torch import nn

        return nn.CrossEntropyLoss(label_smoothing=smoothing)

    def imitation(self, outputs: "Tensor", teachers: "Tensor") -> "Tensor":
        from torch.nn import functional

        own, taught = ((each / TEACHER_TEMPERATURE).log_softmax(1) for each in (outputs, teachers))
        return TEACHER_TEMPERATURE**2 * functional.kl_div(own, taught, reduction="batchmean", log_target=True)

    def fit_head(self, regression: "Regression", labels: "Tensor") -> "Head":
        """Choose the penalty and the scale of the logits with the least leave-one-out cross-entropy."""
        from torch.nn import functional

        from nasflow.targets.ridge import SCALES

        def loss(choice: tuple["Head", float]) -> float:
            head, scale = choice
            return float(functional.cross_entropy(scale * head.left_out, labels[: len(head.left_out)]))

        heads = regression.heads(functional.one_hot(labels, len(self.names)))
        head, scale = min(((head, scale) for head in heads for scale in SCALES), key=loss)
        return head.scaled(scale)

    def calibrated(self, outputs: Array, labels: Array) -> Self:
        fitted = {"temperature": fitted_temperature(outputs, labels), "decision": None}
        return self.model_copy(
            update=fitted | {"decision": self._rule()} if self.costs and not self.is_tilted else fitted
        )

    def operating_at(
        self, outputs: Array, labels: Array, recall: Mapping[str, float], costs: Costs
    ) -> tuple[Self, list[str]]:
        if costs and self.is_tilted:
            raise InputError("an earlier release trained this model's costs into it; use --recall, or train it again")
        if len(recall) > 1:
            raise InputError("give one --recall, since an image gets only one class; --cost can weigh several")
        added = MistakeCosts.named({}, costs, self.names, "--cost")
        moved = self.model_copy(update={"costs": (self.costs or MistakeCosts()).updated(added)} if costs else {})
        rule, warnings = moved._rule(), list[str]()
        for name, wanted in recall.items():
            number = class_number("--recall", name, self.names)
            own = probabilities(outputs, self.temperature)[labels == number, number]
            threshold, warnings = threshold_for_recall(self.names[number], own, wanted)
            rule["recall"] = {"class": number, "wanted": wanted, "threshold": threshold * (1 - ROUNDING)}
        return moved.model_copy(update={"decision": rule}), warnings

    @staticmethod
    def answerer() -> Callable[[Array, Mapping[str, Any]], list[dict[str, Any]]]:
        return class_answers

    def metric(self, name: str | None) -> Metric:
        if self.costs and name in (None, "weighted_accuracy"):
            return Metric("weighted_accuracy", worst=1 - self.costs.highest)
        return super().metric(name)

    def score(self, metric: str, outputs: Array, labels: Array, weights: Array | None = None) -> float:
        if metric != "auc":
            return self._confusion(outputs, labels).score(metric, self.costs)
        chances = probabilities(outputs, self.temperature)
        return mean_of_known([Ranking.of(chances[:, at], labels == at, weights).auc() for at in np.unique(labels)], 0.5)

    def validation_score(self, metric: str, outputs: Array, labels: Array) -> float:
        needs_probabilities = self.costs or metric == "auc"
        return (self.calibrated(outputs, labels) if needs_probabilities else self).score(metric, outputs, labels)

    def interval(self, metric: str, outputs: Array, labels: Array, groups: Sequence[int] = ()) -> Interval:
        if metric == "auc":
            return super().interval(metric, outputs, labels, groups)
        return self._confusion(outputs, labels, groups).interval(metric, self.costs)

    def constant(self, metric: str, labels: Array) -> float:
        def score(answer: int, counts: Array) -> float:
            always = Confusion(np.arange(len(counts)), np.full(len(counts), answer), counts, len(counts))
            return always.score(metric, self.costs)

        if metric == "auc":
            return 0.5
        trained = np.array(self.sizes)
        # A tie goes to the largest class. Rounding keeps the order of a sum from breaking it.
        answer = max(range(len(trained)), key=lambda each: (round(score(each, trained), 9), trained[each]))
        return score(answer, np.bincount(labels, minlength=len(trained)))

    def recorded_constant(self, metric: str, result: Result) -> float | None:
        """Return the recorded score. Store formats 3 and 4 recorded none, but did count the test labels."""
        cells = result.confusion or [(at, at, each.count) for at, each in enumerate(result.classes or [])]
        if result.constant is not None or not (cells and self.sizes):
            return result.constant
        labels, _, counts = np.array(cells).T
        return self.constant(metric, np.repeat(labels, counts))

    def tolerance(self, metric: Metric, labels: Array) -> float:
        """Allow 2 points and the worth of one image."""
        counts = np.unique(labels, return_counts=True)[1]
        shares = {"accuracy": len(labels), "weighted_accuracy": counts.min()}
        return float(0.02 + (1 - metric.worst) / shares.get(metric.name, len(counts) * counts.min()))

    def agreement(self, outputs: Array, others: Array) -> tuple[float, float]:
        own, other = self._classes(outputs), self._classes(others)
        first, second = (np.bincount(each, minlength=len(self.names)) / len(each) for each in (own, other))
        return float(np.mean(own == other)), float(first @ second)

    def verdicts(self, outputs: Array, labels: Array) -> list[Verdict]:
        chances, rows = probabilities(outputs, self.temperature), np.arange(len(labels))
        answers, rivals = decided(chances, self.decision), chances.copy()
        rivals[rows, labels] = 0
        columns = labels, answers, rivals.max(1) - chances[rows, labels], chances[rows, answers]
        return [
            Verdict(self.names[label], self.names[answer], label != answer, doubt, chance, answer)
            for label, answer, doubt, chance in zip(*(each.tolist() for each in columns), strict=True)
        ]

    def uncertainty(self, outputs: Array) -> Array:
        *_, second, first = np.sort(probabilities(outputs, self.temperature), 1).T
        return np.asarray(1 - (first - second))

    def findings(self, outputs: Array, labels: Array, groups: Sequence[int] = ()) -> dict[str, Any]:
        confusion = self._confusion(outputs, labels, groups)
        return self._summary(outputs, labels, confusion) | {
            "classes": self.names,
            "confusion": confusion.matrix().tolist(),
            "by_class": confusion.by_class(self.names),
        }

    def record(self, result: Result, metric: str, outputs: Array, labels: Array, groups: Sequence[int] = ()) -> None:
        confusion = self._confusion(outputs, labels, groups)
        result.test, result.constant = self.score(metric, outputs, labels), self.constant(metric, labels)
        result.test_interval, result.confusion = self.interval(metric, outputs, labels, groups), confusion.cells()
        result.findings = self._summary(outputs, labels, confusion)
        if len(self.names) == 2 and (positive := self.positive) is not None:
            margins = outputs[:, positive] - outputs[:, 1 - positive]
            result.findings["curve"] = Ranking.of(margins, labels == positive).curve()

    def section(self, result: Result) -> Section:
        return class_section(self.names, result)

    def _rule(self) -> dict[str, Any]:
        costs = self.costs if self.costs and not self.is_tilted else MistakeCosts()
        weights = costs.class_weights(np.array(self.sizes or [1] * len(self.names)))
        return {"weights": weights.tolist(), "confusions": [*map(list, costs.confusions)]}

    def _classes(self, outputs: Array) -> Array:
        return decided(probabilities(outputs, self.temperature) if self.decision else outputs, self.decision)

    def _confusion(self, outputs: Array, labels: Array, groups: Sequence[int] = ()) -> Confusion:
        return Confusion.of(labels, self._classes(outputs), len(self.names), groups)

    def _summary(self, outputs: Array, labels: Array, confusion: Confusion) -> dict[str, Any]:
        """Return the findings whose size does not grow with the number of classes."""
        chances, answers = probabilities(outputs, self.temperature), self._classes(outputs)
        squares = (chances**2).sum(1) - 2 * chances[np.arange(len(labels)), labels] + 1
        found: dict[str, Any] = {
            "accuracy": confusion.score("accuracy"),
            "interval": [*confusion.interval("accuracy")],
            "calibration_error": calibration_error(chances.max(1), chances.argmax(1) == labels),
            "brier": float(squares.mean() / 2),  # Halving gives the usual score for two classes.
        }
        if self.costs:
            found["cost"] = 1 - confusion.score("weighted_accuracy", self.costs)
        if (positive := self.positive) is not None:
            holds, is_flagged = labels == positive, answers == positive
            found["positive"], found["positives"] = self.names[positive], int(holds.sum())
            found["misses"], found["false_alarms"] = int((holds & ~is_flagged).sum()), int((is_flagged & ~holds).sum())
        return found
