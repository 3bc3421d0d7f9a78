"""The target of several labels, of which any number may hold for an image."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from nasflow.common.labels import matched_classes, numbered_classes, some
from nasflow.errors import InputError
from nasflow.records.metric import Metric
from nasflow.records.trial import Result
from nasflow.targets.base import Array, Costs, Loss, Section, Table, Target, Verdict, shown_share
from nasflow.targets.calibration import fitted_temperature, probabilities
from nasflow.targets.costs import class_number
from nasflow.targets.ranking import Ranking, mean_of_known, threshold_for_recall
from nasflow.targets.reading import BETWEEN_COLUMNS, NO, YES, LabelError, Reading, Written, bracketed, is_flags, listed

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from nasflow.targets.ridge import Head, Regression

MAX_LABELS = 2000
ROUNDING = 1e-4  # Another runtime's logit may be this much lower, and must still pass the same threshold.


def label_chances(logits: Array, temperature: float) -> Array:
    return probabilities(np.c_[np.zeros(logits.size), logits.ravel()], temperature)[:, 1].reshape(logits.shape)


def label_answers(logits: Array, target: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the probability of each label, and the labels that pass their thresholds."""
    names, chances = np.array(target["names"], object), label_chances(logits, target["temperature"])
    return [
        {"present": names[holds].tolist(), "labels": dict(zip(names, own, strict=True))}
        for holds, own in zip(logits >= target["thresholds"], chances.tolist(), strict=True)
    ]


class SeveralLabels(Target):
    """Any of the labels may hold. A label is a row of 0 and 1, and each output is the logit of one label."""

    metrics: ClassVar = ["mean_average_precision", "auc", "macro_f1"]
    has_rare_strata: ClassVar = True

    kind: str = "labels"
    sizes: list[int]  # This is the number of training images that have each label.
    images: int
    temperature: float = 1.0
    thresholds: list[float] = []  # A label holds if its logit is at least this.

    @classmethod
    def read(cls, written: Written) -> Reading:
        texts, warnings = Counter(written.texts), list[str]()
        is_flag = len(written.columns) == 1 and not written.separator and is_flags(texts)
        if len(written.columns) > 1 or is_flag:
            names, held = [*written.columns], {text: _flagged(text, written.columns) for text in texts}
        else:
            items = {text: _listed(text, written.separator) for text in texts}
            every = (item for text in written.texts for item in items[text])
            names, numbers = numbered_classes(every, written.is_exact, warnings)
            held = {text: {numbers[item] for item in own} for text, own in items.items()}
        if len(names) > MAX_LABELS:
            raise InputError(f"the data has {len(names):,} different labels, which is over the limit of {MAX_LABELS:,}")
        sizes = Counter(number for text in written.texts for number in held[text])
        # An image counts for its rarest label, which has the fewest other images to give to each split.
        strata = {text: 1 + min(sorted(own), key=sizes.__getitem__, default=-1) for text, own in held.items()}
        values = {text: np.isin(np.arange(len(names)), [*own]).astype(np.float32) for text, own in held.items()}
        return Reading(names, values, strata, warnings)

    @classmethod
    def of(cls, names: list[str], labels: Array) -> Self:
        if (labels == labels[0]).all():
            raise InputError("every training image has the same labels, so there is nothing to learn")
        return cls(
            names=names, sizes=labels.sum(0).astype(int).tolist(), images=len(labels), thresholds=[0] * len(names)
        )

    @property
    def description(self) -> str:
        return f"with any of {len(self.names):,} labels"

    @property
    def counts(self) -> list[int]:
        return self.sizes

    def warnings(self, labels: Mapping[str, Array]) -> list[str]:
        effects = {"train": "are never learned", "validation": "get a threshold of 0.5", "test": "are not scored"}
        absent = {split: [self.names[at] for at in np.flatnonzero(~own.any(0))] for split, own in labels.items()}
        return [
            f"the {split} split has no image of these labels, which therefore {effects[split]}: {some(names)}"
            for split, names in absent.items()
            if names
        ]

    def adopted(self, names: Sequence[str], labels: Array, outputs: Array) -> tuple[Self, Array, Array, list[str]]:
        """Score the model's labels. One that the data never names is taken to hold for none of its images."""
        columns = matched_classes(self.names, names)
        if names and not any(each is not None for each in columns):
            raise InputError(f"the data's labels are {some(names)}, but the model's are {some(self.names)}")
        own = np.pad(labels, ((0, 0), (0, 1)))[:, [-1 if each is None else each for each in columns]]
        lacking = [name for at, name in enumerate(names) if at not in columns]
        unnamed = [name for name, holds in zip(self.names, own.sum(0), strict=True) if not holds]
        if not own.any():
            raise InputError(f"no image has any of the model's labels ({some(self.names)}), so there is no score")
        warnings = {"the model lacks": lacking, "no image has": unnamed}
        return (
            self,
            own,
            outputs,
            [f"{why} these labels, so they are not scored: {some(each)}" for why, each in warnings.items() if each],
        )

    def loss(self, smoothing: float, device: "torch.device") -> Loss:
        import torch

        # Smoothing towards a label's own frequency keeps a rare label's probability low.
        shares = torch.tensor(self.sizes, device=device) / self.images
        return lambda logits, labels: _cross_entropy(logits, labels.lerp(shares, smoothing))

    def imitation(self, outputs: "Tensor", teachers: "Tensor") -> "Tensor":
        return _cross_entropy(outputs, teachers.sigmoid())

    def fit_head(self, regression: "Regression", labels: "Tensor") -> "Head":
        """Give each label the scale and the shift of its logit with the least leave-one-out cross-entropy."""
        import torch
        from torch.nn import functional

        from nasflow.targets.ridge import SCALES

        head = regression.fitted(labels)
        wanted = labels[: len(head.left_out)]
        wanted = wanted.lerp(torch.full_like(wanted, 0.5), 2 / (len(wanted) + 2))  # No shift may be infinite.
        scales, losses, shifts = labels.new_tensor(SCALES), [], []
        for scale in scales:
            shift = torch.zeros_like(head.bias)
            for power in range(7, -8, -1):  # This bisection finds the shift that gives the label its frequency.
                shift = shift - 2.0**power * ((scale * head.left_out + shift).sigmoid() - wanted).sum(0).sign()
            logits = scale * head.left_out + shift
            losses.append(functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none").sum(0))
            shifts.append(shift)
        best = torch.stack(losses).argmin(0)
        return head.scaled(scales[best], torch.stack(shifts).gather(0, best[None])[0])

    def calibrated(self, outputs: Array, labels: Array) -> Self:
        temperature = fitted_temperature(
            np.c_[np.zeros(outputs.size), outputs.ravel()], labels.ravel().astype(np.int64)
        )
        thresholds = [each.best_threshold() for each in _rankings(outputs, labels)]
        return self.model_copy(update={"temperature": temperature, "thresholds": thresholds})

    def operating_at(
        self, outputs: Array, labels: Array, recall: Mapping[str, float], costs: Costs
    ) -> tuple[Self, list[str]]:
        if costs:
            raise InputError("--cost needs one class for each image; for several labels, use --recall LABEL=0.95")
        thresholds, warnings = [*self.thresholds], []
        for name, wanted in recall.items():
            number = class_number("--recall", name, self.names)
            own = outputs[labels[:, number] > 0, number]
            threshold, doubts = threshold_for_recall(self.names[number], own, wanted)
            thresholds[number] = threshold - ROUNDING
            warnings += doubts
        return self.model_copy(update={"thresholds": thresholds}), warnings

    @staticmethod
    def answerer() -> Callable[[Array, Mapping[str, Any]], list[dict[str, Any]]]:
        return label_answers

    def score(self, metric: str, outputs: Array, labels: Array, weights: Array | None = None) -> float:
        if metric == "macro_f1":
            flags, weights = outputs >= self.thresholds, np.ones(len(labels)) if weights is None else weights
            hits, totals = weights @ (flags * labels), weights @ (flags + labels)
            return mean_of_known(
                [
                    2 * hit / total if holds else None
                    for hit, total, holds in zip(hits, totals, labels.sum(0), strict=True)
                ],
                0,
            )
        rankings = _rankings(outputs, labels, weights)
        if metric == "auc":
            return mean_of_known([each.auc() for each in rankings], 0.5)
        return mean_of_known([each.average_precision() for each in rankings], 0)

    def constant(self, metric: str, labels: Array) -> float:
        """Score the answer that every label holds, which has the best F1 and ranks no image above another."""
        return self.score(metric, np.full(labels.shape, np.inf), labels)

    def tolerance(self, metric: Metric, labels: Array) -> float:
        sizes = labels.sum(0)[labels.any(0)]
        return 0.02 + (float(1 / (len(sizes) * sizes.min())) if len(sizes) else 0)

    def agreement(self, outputs: Array, others: Array) -> tuple[float, float]:
        own, other = outputs >= self.thresholds, others >= self.thresholds
        first, second = own.mean(0), other.mean(0)
        return float(np.mean(own == other)), float(np.mean(first * second + (1 - first) * (1 - second)))

    def verdicts(self, outputs: Array, labels: Array) -> list[Verdict]:
        names, flags = np.array(self.names, object), outputs >= self.thresholds
        doubts = 2 * np.abs(label_chances(outputs - self.thresholds, self.temperature) - labels) - 1

        def spelled(holds: Array) -> str:
            return ", ".join(names[holds]) or "none"

        return [
            Verdict(spelled(own), spelled(flagged), bool((own != flagged).any()), float(doubt.max()), None, int(output))
            for own, flagged, doubt, output in zip(
                labels > 0, flags, doubts, np.where(doubts.max(1) > 0, doubts.argmax(1), outputs.argmax(1)), strict=True
            )
        ]

    def uncertainty(self, outputs: Array) -> Array:
        return np.asarray((1 - np.abs(2 * label_chances(outputs, self.temperature) - 1)).mean(1))

    def findings(self, outputs: Array, labels: Array, groups: Sequence[int] = ()) -> dict[str, Any]:
        flags, chances = outputs >= self.thresholds, label_chances(np.array(self.thresholds), self.temperature)
        columns = labels.sum(0), flags.sum(0), (flags * labels).sum(0), chances
        rows = [
            {
                "name": name,
                "examples": round(examples),
                "precision": hits / flagged if flagged else None,
                "recall": hits / examples if examples else None,
                "average_precision": ranking.average_precision(),
                "threshold": threshold,
            }
            for name, ranking, (examples, flagged, hits, threshold) in zip(
                self.names, _rankings(outputs, labels), np.transpose(columns).tolist(), strict=True
            )
        ]
        brier = float(np.mean((label_chances(outputs, self.temperature) - labels) ** 2))
        return {"classes": self.names, "by_class": rows, "brier": brier}

    def section(self, result: Result) -> Section:
        found = sorted((result.findings or {}).get("by_class", []), key=lambda each: each["average_precision"] or 0)
        keys = ("average_precision", "threshold", "precision", "recall")
        rows = [[each["name"], f"{each['examples']:,}", *(shown_share(each[key]) for key in keys)] for each in found]
        header = ["label", "images", *(key.replace("_", " ") for key in keys)]
        return Section(tables=[Table("classes", "Every label, the worst first", header, rows)])


def _flagged(text: str, columns: Sequence[str]) -> set[int]:
    cells = [cell.casefold() for cell in text.split(BETWEEN_COLUMNS, len(columns) - 1)]
    for name, cell in zip(columns, cells, strict=True):
        if cell not in YES | NO:
            cure = "write 0 or 1" + ", or set data.target: number" * cell.isdecimal()
            raise LabelError(text, f"{name} is {repr(cell[:40]) if cell else 'empty'}; {cure}")
    return {at for at, cell in enumerate(cells) if cell in YES}


def _listed(text: str, separator: str | None) -> list[str]:
    if not separator and bracketed(text) is None and (marks := {*text} & {*";|,"}):
        raise LabelError(text, f"{text[:60]!r} may list several labels; set data.label_separator to {min(marks)!r}")
    return listed(text, separator)


def _rankings(outputs: Array, labels: Array, weights: Array | None = None) -> list[Ranking]:
    return [Ranking.of(scores, holds, weights) for scores, holds in zip(outputs.T, labels.T, strict=True)]


def _cross_entropy(logits: "Tensor", chances: "Tensor") -> "Tensor":
    from torch.nn import functional

    return functional.binary_cross_entropy_with_logits(logits.float(), chances, reduction="sum") / len(logits)
