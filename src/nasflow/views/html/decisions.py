"""The report's section on decisions: which of them mattered most, and the score against each of the user's."""

from collections.abc import Callable
from typing import Any, NamedTuple

from nasflow.records.trial import Trial
from nasflow.search.manifest import Manifest
from nasflow.search.selection.ranking import Ranked
from nasflow.spaces.base import SearchSpace
from nasflow.spaces.choices.text import SEPARATOR, value_text
from nasflow.spaces.macro.genotype import LAYER
from nasflow.spaces.pretrained.genotype import Genotype
from nasflow.views.html.importance import MIN_NETWORKS, Importance, importances
from nasflow.views.html.plots import COLOURS, Axis, Figure, Series

MAX_CHARTS = 12
MAX_NETWORKS = 1000  # A longer search is judged by at most this many of its networks, spread evenly over the ranking.


def traits(space: SearchSpace, trial: Trial) -> dict[str, Any]:
    """Return a trial's value for each decision that applies to it. A space from outside has only the user's."""
    read = READERS.get(space.kind)
    return trial.choices | (read(trial.genotype.partition(SEPARATOR)[0]) if read else {})


def _genetic(genotype: str) -> dict[str, Any]:
    """Return each stage's number of edges, and whether it has each edge."""
    found: dict[str, Any] = {}
    for stage, text in enumerate(genotype.split("|"), 1):
        found[f"stage {stage}: edges"] = text.count("1")
        for target, bits in enumerate(text.split("-"), 2):
            found |= {f"stage {stage}: edge {source} to {target}": bit == "1" for source, bit in enumerate(bits, 1)}
    return found


def _macro(genotype: str) -> dict[str, Any]:
    """Return each layer's choices and number of inputs. `parse` checks them too, and so is several times slower."""
    body, _, rate = genotype.partition("@")
    found: dict[str, Any] = {"layers": body.count("|") + 1, "connections": body.count("(") + body.count(",")}
    for number, layer in enumerate(LAYER.finditer(body), 1):
        name, (height, width, filters) = f"layer {number}: ", map(int, layer["filter"].split("x"))
        found[name + "height"], found[name + "width"], found[name + "filters"] = height, width, filters
        found[name + "stride"], found[name + "switches"] = layer["stride"] or "1x1", layer["switches"] or "none"
        found[name + "inputs"] = layer["inputs"].count(",") + 1 if layer["inputs"] else 0
    return found | ({"learning rate": float(rate)} if rate else {})


def _cell(genotype: str) -> dict[str, Any]:
    *pairs, memory_from, inject_at = genotype.split("|")
    found = {"memory from": f"node {memory_from}", "injected at": f"node {inject_at}"}
    for name, pair in zip([*(f"node {node}" for node in range(len(pairs) - 1)), "injection"], pairs, strict=True):
        found[f"{name}: combiner"], found[f"{name}: activation"] = pair.split("/")
    return found


def _pretrained(genotype: str) -> dict[str, Any]:
    backbone, size, kept = Genotype.parse(genotype)
    blocks = {f"stage {stage}: blocks": bits.count("1") for stage, bits in enumerate(kept, 1)}
    return {"backbone": backbone, "image size": size, "stages": len(kept), **blocks}


READERS: dict[str, Callable[[str], dict[str, Any]]] = {
    "genetic": _genetic,
    "macro": _macro,
    "cell": _cell,
    "pretrained": _pretrained,
}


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
