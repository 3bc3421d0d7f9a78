"""Describing an architecture without training it."""

from typing import cast

from nasflow.errors import InputError
from nasflow.records.outputs import Description
from nasflow.search.selection.costs import time_here
from nasflow.search.setup.planning import plan_description
from nasflow.spec.model import Spec
from nasflow.views.terminal.drawing import architecture
from nasflow.views.terminal.status import latency


def described(spec: Spec, genotype: str | None, is_timed: bool) -> tuple[Description, str]:
    """Return an architecture's size, with its latency if that is asked for, and the same as text with a drawing."""
    if (genotype := spec.genotype if genotype is None else genotype) is None:
        raise InputError("give --genotype, since the spec names none")
    spec, spelled, dimensions = plan_description(spec, genotype)
    canonical, size = spec.space.canonical(spelled), spec.space.size(spelled, dimensions)
    description = cast(Description, {"genotype": spelled, "canonical": canonical, **size})
    lines = [architecture(spec.space.blueprint(spelled, dimensions), size, canonical)]
    if is_timed or (spec.is_timed and not spec.latency.agent):
        timing = time_here(spec, dimensions, canonical)
        description["latency_ms"], description["timed_on"] = timing.ms, timing.machine
        lines.append(f"latency: {latency(timing.ms)} on {timing.machine}")
    return description, "\n".join(lines)
