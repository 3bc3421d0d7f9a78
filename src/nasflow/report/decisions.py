"""The report's section on decisions: which of them mattered most, and the score against each of the user's."""

from typing import NamedTuple

from nasflow.report.importance import MIN_NETWORKS, Importance, importances
from nasflow.report.plots import COLOURS, Axis, Figure, Series
from nasflow.report.traits import traits
from nasflow.search.manifest import Manifest
from nasflow.search.ranking import Ranked
from nasflow.spaces.choices.text import value_text

MAX_CHARTS = 12
MAX_NETWORKS = 1000  # A longer search is judged by at most this many of its networks, spread evenly over the ranking.


class Mattered(NamedTuple):
    """The decisions that mattered most, with a caption that says how far to trust them."""

    rows: list[Importance]
    caption: str


def what_mattered(manifest: Manifest, ranked: list[Ranked]) -> Mattered | None:
    """Rank the decisions by how much they explain. Return None if no network has a decision that can be read."""
    sample = _sample(ranked)
    networks = [traits(manifest.spec.space, each.trial) for each in sample]
    if not any(networks):
        return None
    if len(sample) < MIN_NETWORKS:
        return Mattered(
            [], f"Too few to say: this needs {MIN_NETWORKS} scored networks, and there are only {len(sample)}."
        )
    rows = importances(networks, [manifest.metric.fitness(each.score) for each in sample])
    counted = f"{len(sample):,} of the {len(ranked):,}" if len(sample) < len(ranked) else f"the {len(ranked):,}"
    if not rows or not rows[0].is_clear:
        caption = f"No decision stands out from chance among {counted} scored networks."
        return Mattered(rows, caption if rows else f"No single decision explains the scores of {counted} networks.")
    return Mattered(
        rows,
        f"The share of the ranking of {counted} scored networks that each decision explains, after those above it. "
        "Decisions that matter only together are missed, and stopped and failed children are left out.",
    )


def decision_figures(manifest: Manifest, ranked: list[Ranked], score_axis: Axis) -> list[Figure]:
    """Return a plot for each of the user's decisions, with a dot for each network to which the decision applied."""
    figures = []
    for name, choice in list(manifest.spec.space.user_decisions.items())[:MAX_CHARTS]:
        shown = [each for each in _sample(ranked) if name in each.trial.choices]
        xs, axis = [each.trial.choices[name] for each in shown], Axis(name, log=choice.log, whole=choice.is_integer)
        if choice.values:
            labels = [*map(value_text, choice.values)]
            xs, axis = [labels.index(value_text(x)) for x in xs], Axis(name, names=labels)
        series = Series("", xs, [each.score for each in shown], COLOURS[0], "dots", [each.trial.id for each in shown])
        figures.append(Figure(f"Score by {name}", "", [series], axis, score_axis))
    return [*filter(None, figures)]


def _sample(ranked: list[Ranked]) -> list[Ranked]:
    return ranked[:: (len(ranked) - 1) // MAX_NETWORKS + 1] if ranked else []
