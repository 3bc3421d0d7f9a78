"""Setting searches side by side."""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from nasflow.records.curve import Curve
from nasflow.records.outputs import Status
from nasflow.records.searches import Comparison
from nasflow.search.manifest import Manifest
from nasflow.searches.comparison import compare
from nasflow.views.html.figures import CHILDREN, curve_figures, score_axis, top_so_far
from nasflow.views.html.plots import Figure, Series
from nasflow.views.server.watching import Watched


class Side(NamedTuple):
    """What a comparison shows of one search."""

    name: str
    colour: str
    manifest: Manifest
    status: Status
    best_so_far: Series
    final_curve: Curve
    identity: tuple[str, int]  # This is the search's location and its manifest's checksum.


def side_of(name: str, colour: str, search: Watched) -> Side:
    ledger = search.journal.ledger
    best = top_so_far(ledger, search.manifest.metric, [trial for trial in ledger.trials if trial.is_child], 1)
    curve = ledger.results[winner.id].curve if (winner := ledger.standing_winner) else Curve()
    identity = search.journal.store.location, search.checksum
    return Side(name, colour, search.manifest, search.status, Series(name, *best, colour, "steps"), curve, identity)


def compared_figures(sides: list[Side]) -> list[Figure]:
    """Return the plots of the searches' progress and winners. Only scores of one metric and kind share a plot."""
    by_metric: dict[tuple[str, str | None, bool], list[Side]] = defaultdict(list)
    for side in sides:
        metric = side.manifest.metric
        by_metric[metric.title, metric.goal, bool(side.manifest.spec.space.shortlisted)].append(side)
    figures = []
    for own in by_metric.values():
        metric = own[0].manifest.metric
        whose = f" of {' and '.join(side.name for side in own)}" if len(by_metric) > 1 else ""
        kind = ", by their probes" * bool(own[0].manifest.spec.space.shortlisted)
        best, caption = [side.best_so_far for side in own], f"Over the children of all of a search's strategies{kind}."
        figures.append(Figure(f"Best so far{whose}", caption, best, CHILDREN, score_axis(metric)))
        figures += curve_figures(f"The winner{whose}", [(s.name, s.final_curve, s.colour) for s in own], metric)
    return [*filter(None, figures)]


def compared_specs(sides: list[Side]) -> Comparison:
    """Return how the specs differ and whether the scores are comparable, as `nasflow compare` says."""
    return _compared(*(side.identity for side in sides))


@lru_cache(maxsize=8)  # `compare` reads each journal again, but the parts that are shown change only with a manifest.
def _compared(*identities: tuple[str, int]) -> Comparison:
    return compare(*(location for location, _ in identities))
