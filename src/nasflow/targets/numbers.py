"""The target of one or several numbers for each image."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from nasflow.common.labels import matched_classes, some
from nasflow.errors import InputError
from nasflow.records.metric import Metric
from nasflow.records.trial import Result
from nasflow.targets.base import Array, Chart, Loss, Section, Table, Target, Verdict
from nasflow.targets.reading import BETWEEN_COLUMNS, DECIMAL_COMMA, NUMBER, LabelError, Reading, Written

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from nasflow.targets.ridge import Head, Regression

STRATA, MIN_STRATUM = 10, 20  # The splits are stratified by up to this many ranges of the first number.
MAX_VALUE = 1e15
BOUND_SHARE = 0.05  # The lowest or the highest value is a bound if this share of the training images has just that.
SQUARED_BELOW = 0.1  # The loss is squared for errors below this many standard deviations, and absolute above.
FAR_OFF = 2  # An answer counts as wrong if its error is over this many times the mean error.
MAX_DOTS, MAX_CHARTS = 600, 6


def number_answers(outputs: Array, target: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return each image's numbers, by name."""
    return [
        {"values": dict(zip(target["names"], row, strict=True))} for row in bounded(outputs, target["bounds"]).tolist()
    ]


def bounded(outputs: Array, bounds: Sequence[Sequence[float | None]]) -> Array:
    lows, highs = np.array(bounds, np.float64).T  # None becomes NaN, which fmax and fmin pass over.
    return np.asarray(np.fmin(np.fmax(outputs, lows), highs))


class Numbers(Target):
    """Each image has the same quantities. A network learns them standardised, and its export gives their own units."""

    metrics: ClassVar = ["mae"]
    # A crop or a shift changes an area, a count or a position. A smaller training image changes every length.
    training_defaults: ClassVar = {"crop": 1.0, "shift": 0, "resolution": 1.0}
    survives_mirroring: ClassVar = False

    kind: str = "number"
    means: list[float]
    scales: list[float]
    medians: list[float]
    bounds: list[tuple[float | None, float | None]]  # No answer goes past these, such as a count of 0.

    @classmethod
    def read(cls, written: Written) -> Reading:
        names = [*written.columns] or ["value"]
        values = {text: _parsed(text, names) for text in dict.fromkeys(written.texts)}
        firsts = [values[text][0] for text in written.texts]
        ranges = max(1, min(STRATA, len(firsts) // MIN_STRATUM))
        edges = np.unique(np.quantile(firsts, np.arange(1, ranges) / ranges, method="lower"))
        return Reading(names, values, {text: int(np.searchsorted(edges, row[0])) for text, row in values.items()})

    @classmethod
    def of(cls, names: list[str], labels: Array) -> Self:
        values = labels.astype(np.float64)
        if constant := [name for name, column in zip(names, values.T, strict=True) if column.min() == column.max()]:
            raise InputError(f"{some(constant)} is the same for every training image, so there is nothing to learn")

        def bound(column: Array, end: float) -> float | None:
            return float(end) if (column == end).sum() >= max(3, BOUND_SHARE * len(column)) else None

        return cls(
            names=names,
            means=values.mean(0).tolist(),
            scales=values.std(0).tolist(),
            medians=np.median(values, 0).tolist(),
            bounds=[(bound(column, column.min()), bound(column, column.max())) for column in values.T],
        )

    @property
    def description(self) -> str:
        return f"with the number{'s' * (len(self.names) > 1)} {some(self.names)}"

    def after(self, earlier: Self) -> Self:
        """Keep the earlier units, in which the weights give their outputs."""
        means, scales = [*self.means], [*self.scales]
        for at, before in enumerate(matched_classes(self.names, earlier.names)):
            if before is not None:
                means[at], scales[at] = earlier.means[before], earlier.scales[before]
        return self.model_copy(update={"means": means, "scales": scales})

    @property
    def units(self) -> tuple[list[float], list[float]]:
        return self.scales, self.means

    def loss(self, smoothing: float, device: "torch.device") -> Loss:
        import torch
        from torch.nn import functional

        scales, means = torch.tensor(self.units, device=device)
        return lambda outputs, labels: functional.smooth_l1_loss(
            outputs.float(), (labels - means) / scales, beta=SQUARED_BELOW
        )

    def fit_head(self, regression: "Regression", labels: "Tensor") -> "Head":
        scales, means = labels.new_tensor(self.units)
        return regression.fitted((labels - means) / scales)

    @staticmethod
    def answerer() -> Callable[[Array, Mapping[str, Any]], list[dict[str, Any]]]:
        return number_answers

    def metric(self, name: str | None) -> Metric:
        return Metric("mae", worst=float(np.mean(self.scales)))

    def score(self, metric: str, outputs: Array, labels: Array, weights: Array | None = None) -> float:
        return float(np.average(np.abs(bounded(outputs, self.bounds) - labels).mean(1), weights=weights))

    def constant(self, metric: str, labels: Array) -> float:
        return self.score(metric, np.tile(self.medians, (len(labels), 1)), labels)

    def tolerance(self, metric: Metric, labels: Array) -> float:
        return 0.02 * metric.worst

    def verdicts(self, outputs: Array, labels: Array) -> list[Verdict]:
        values = bounded(outputs, self.bounds)
        errors = np.abs(values - labels) / self.scales
        usual = FAR_OFF * errors.max(1).mean() + 1e-12

        def spelled(row: Array) -> str:
            return ", ".join(f"{name} {value:.4g}" for name, value in zip(self.names, row, strict=True))

        return [
            Verdict(
                spelled(label),
                spelled(value),
                bool(own.max() > usual),
                float(own.max() / usual - 1),
                None,
                int(own.argmax()),
            )
            for label, value, own in zip(labels, values, errors, strict=True)
        ]

    def findings(self, outputs: Array, labels: Array, groups: Sequence[int] = ()) -> dict[str, Any]:
        errors = bounded(outputs, self.bounds) - labels
        rows = [
            {
                "name": name,
                "mae": float(np.abs(own).mean()),
                "rmse": float(np.sqrt(np.mean(own**2))),
                "bias": float(own.mean()),
            }
            for name, own in zip(self.names, errors.T, strict=True)
        ]
        return {"by_value": rows}

    def record(self, result: Result, metric: str, outputs: Array, labels: Array, groups: Sequence[int] = ()) -> None:
        super().record(result, metric, outputs, labels, groups)
        pairs = np.stack([labels, bounded(outputs, self.bounds)], 2)[:MAX_DOTS, :MAX_CHARTS].transpose(1, 0, 2)
        dots = [[[float(f"{value:.5g}") for value in pair] for pair in own] for own in pairs]
        result.findings = {**(result.findings or {}), "dots": dots}

    def section(self, result: Result) -> Section:
        found, charts = result.findings or {}, []
        for name, dots in zip(self.names, found.get("dots", []), strict=False):
            ends = min(true for true, _ in dots), max(true for true, _ in dots)
            caption = f"Each dot is one of {len(dots):,} test images. The line is where a perfect answer lies."
            axes = f"true {name}", f"predicted {name}"
            charts.append(Chart(f"Predicted against true {name}", caption, axes, [(end, end) for end in ends], dots))
        rows = [
            [each["name"], *(f"{each[key]:.4g}" for key in ("mae", "rmse", "bias"))]
            for each in found.get("by_value", [])
        ]
        header = ["number", "mean absolute error", "root mean square", "mean error"]
        return Section(tables=[Table("numbers", "Each number's errors", header, rows)], charts=charts)


def _parsed(text: str, names: Sequence[str]) -> Array:
    cells = text.split(BETWEEN_COLUMNS, len(names) - 1)
    for name, cell in zip(names, cells, strict=True):
        if not (NUMBER.fullmatch(cell) or DECIMAL_COMMA.fullmatch(cell)):
            raise LabelError(
                text, f"{name} is {repr(cell[:40]) if cell else 'empty'}; write a plain number, such as 1234.5"
            )
        if abs(float(cell.replace(",", "."))) > MAX_VALUE:
            raise LabelError(
                text, f"{name} is {cell[:40]}, which is over the limit of {MAX_VALUE:g}; use a larger unit"
            )
    return np.array([float(cell.replace(",", ".")) for cell in cells], np.float32)
