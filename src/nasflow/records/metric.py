"""What a score means: which way is better, how it is shown, and how sure it is."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import hypot, log2, sqrt
from typing import Literal

Interval = tuple[float, float]

Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations of its mean.
MetricName = Literal[
    "accuracy",
    "balanced_accuracy",
    "macro_f1",
    "weighted_accuracy",
    "auc",
    "mean_average_precision",
    "mae",
    "perplexity",
]
TITLES = {
    "macro_f1": "macro F1",
    "auc": "AUC",
    "mae": "mean absolute error",
    "weighted_accuracy": "cost for each image",
}
Goal = Literal["minimize", "maximize"]


def wilson_interval(share: float, count: int) -> Interval:
    """Return Wilson's interval for a share of `count` examples, which holds near 0 and 1 too."""
    pull = Z**2 / count
    centre, reach = share + pull / 2, sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max(0.0, min(share, (centre - reach) / (1 + pull))), min(1.0, max(share, (centre + reach) / (1 + pull)))


def noise_between(first: Interval, second: Interval) -> float:
    """Return the difference that two scores with these intervals must exceed to be told apart."""
    return hypot(first[1] - first[0], second[1] - second[0]) / 2


@dataclass(frozen=True)
class Metric:
    """The measure that trials are scored by, with the rules for comparing and showing scores."""

    name: str = "accuracy"
    worst: float = 0.0  # A diverged training counts as this score in a mean.
    reward_scale: float = 1.0  # For perplexity, the fitness is reward_scale / perplexity**2.
    by_character: bool = False  # If this is set, a perplexity is shown as bits per character.
    goal: Goal | None = None  # This is set only for a metric that a command reports, which may have any name and scale.

    @property
    def is_perplexity(self) -> bool:
        return self.name == "perplexity" and not self.goal

    @property
    def is_error(self) -> bool:
        """Whether the score is an error in the labels' own units, of which less is better."""
        return self.name == "mae" and not self.goal

    @property
    def is_cost(self) -> bool:
        """Whether the score is 1 less the cost for each image. It may be negative, so that cost is what is shown."""
        return self.name == "weighted_accuracy" and not self.goal

    @property
    def title(self) -> str:
        if self.goal:
            return self.name
        return "bits per character" if self.by_character else TITLES.get(self.name, self.name.replace("_", " "))

    def fitness(self, score: float) -> float:
        """Convert a score to the fitness that a strategy is told. A higher fitness is always better."""
        if self.goal == "minimize" or self.is_error:
            return -score
        return self.reward_scale / score**2 if self.is_perplexity else score

    def beats(self, score: float, other: float | None) -> bool:
        return other is None or self.fitness(score) > self.fitness(other)

    def best(self, scores: Iterable[float | None]) -> float | None:
        return max((score for score in scores if score is not None), key=self.fitness, default=None)

    def show(self, score: float | None) -> str:
        if score is None:
            return "-"
        if self.goal:
            return f"{score:.5g}"
        if self.is_error or self.is_cost:
            return f"{score:.4g}" if self.is_error else f"{1 - score:.3f}"
        if not self.is_perplexity:
            return f"{score:.2%}"
        return f"{log2(score):.3f} bpc" if self.by_character else f"{score:.1f} ppl"

    def show_interval(self, interval: Sequence[float] | None) -> str:
        return " to ".join(map(self.show, sorted(interval, reverse=self.is_cost))) if interval else "-"

    def show_gap(self, gap: float) -> str:
        """Format a difference between two scores."""
        if self.is_perplexity or self.is_error or self.is_cost:
            return f"{abs(gap):.3g} in {'perplexity' if self.is_perplexity else self.title}"
        return f"{100 * abs(gap):.1f} points"

    def standard_error(self, score: float, count: int) -> float:
        """Estimate the standard error of a score on `count` images."""
        if self.is_error:  # Absolute errors vary about as much as their mean.
            return score / sqrt(count)
        return sqrt(max(0, (score - self.worst) * (1 - score)) / count)

    def show_tested(self, score: float | None, interval: Sequence[float] | None) -> str:
        """Format a test score with the metric's name and its interval, if it has one."""
        if score is None:
            return "-"
        shown = self.show(score) if self.by_character else f"{self.show(score).removesuffix(' ppl')} {self.title}"
        return f"{shown} (95% interval {self.show_interval(interval)})" if interval else shown

    def show_spread(self, spread: float | None) -> str:
        """Format a spread of scores, such as a standard deviation."""
        if spread is not None and (self.is_perplexity or self.is_cost):
            return f"{spread:.3g}{' ppl' * self.is_perplexity}"
        return self.show(spread)
