"""What a score means: which way is better, and how it is shown."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import log2
from typing import Literal

MetricName = Literal["accuracy", "balanced_accuracy", "macro_f1", "perplexity"]


@dataclass(frozen=True)
class Metric:
    """The measure that trials are scored by, with the rules for comparing and showing scores."""

    name: MetricName = "accuracy"
    worst: float = 0.0  # A diverged training counts as this score in a mean.
    reward_scale: float = 1.0  # For perplexity, the fitness is reward_scale / perplexity**2.
    by_character: bool = False  # If this is set, a perplexity is shown as bits per character.

    @property
    def title(self) -> str:
        return "bits per character" if self.by_character else self.name.replace("_", " ").replace("f1", "F1")

    def fitness(self, score: float) -> float:
        """Convert a score to the fitness that a strategy is told. A higher fitness is always better."""
        return self.reward_scale / score**2 if self.name == "perplexity" else score

    def beats(self, score: float, other: float | None) -> bool:
        return other is None or self.fitness(score) > self.fitness(other)

    def best(self, scores: Iterable[float | None]) -> float | None:
        return max((score for score in scores if score is not None), key=self.fitness, default=None)

    def show(self, score: float | None) -> str:
        if score is None:
            return "-"
        if self.name != "perplexity":
            return f"{score:.2%}"
        return f"{log2(score):.3f} bpc" if self.by_character else f"{score:.1f} ppl"

    def show_spread(self, spread: float | None) -> str:
        """Format a spread of scores, such as a standard deviation."""
        return f"{spread:.3g} ppl" if spread is not None and self.name == "perplexity" else self.show(spread)
