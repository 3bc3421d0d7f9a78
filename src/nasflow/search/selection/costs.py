"""Applying a spec's `limits` and `objectives` to its space."""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from functools import cache

from nasflow.data.shapes import Dimensions
from nasflow.errors import InputError
from nasflow.runtimes import runtime_of
from nasflow.runtimes import timing as stopwatch
from nasflow.runtimes.requests import Timing
from nasflow.search.manifest import Plan
from nasflow.search.selection.timer import Timer
from nasflow.spaces.limited import LimitedSpace
from nasflow.spec.budget import Latency
from nasflow.spec.model import Spec

# A strategy that knows nothing of costs is told a reward. The costliest networks lose this fraction of their fitness.
COST_WEIGHT = 0.1


def limited_space(plan: Plan, timer: Timer | None = None) -> LimitedSpace:
    """Return the space with the spec's limits and objective. Without a timer, it leaves latency out."""
    spec = plan.spec
    if spec.space.is_command:  # A command's costs are known only when it has run.
        return LimitedSpace(spec.space, plan.size, {}, costs_are_reported=bool(spec.objective))
    limits = spec.limits.model_dump(exclude_none=True, exclude=None if timer else {"latency_ms"})
    if not timer:
        return LimitedSpace(spec.space, plan.size, limits, spec.objective)
    return LimitedSpace(
        spec.space,
        lambda genotype: {**plan.size(genotype), "latency_ms": timer.predicted(genotype)},
        limits,
        spec.objective,
        measured=lambda genotype: {**plan.size(genotype), "latency_ms": timer.measured(spec.space.canonical(genotype))},
    )


def reward(fitness: float, cost: float, typical_costs: Sequence[float]) -> float:
    """Lower a fitness in proportion to the share of the sorted `typical_costs` that are below `cost`."""
    share = bisect_left(typical_costs, cost) / len(typical_costs)
    return fitness - COST_WEIGHT * share * abs(fitness)


def time_here(spec: Spec, dimensions: Dimensions, genotype: str) -> Timing:
    """Time a genotype on this machine in the spec's runtime, in the fastest precision that the spec allows."""
    from nasflow.runtimes.graphs import network_onnx

    if not dimensions.image:
        raise InputError("latency is measured only for networks that read images")
    (runtime := runtime_of(spec.latency)).require(spec.latency.precision != "float")
    models = (network_onnx(spec, dimensions, spec.space.canonical(genotype), each) for each in spec.latency.precisions)
    return min((stopwatch.time_model(runtime, model) for model in models), key=lambda timing: timing.ms)


def check_latency_here(plan: Plan) -> None:
    """Raise an InputError if the latency limit is impossible on this machine. Only a few light networks are timed."""
    if limit := plan.spec.limits.latency_ms:
        measured = cache(lambda genotype: {"latency_ms": time_here(plan.spec, plan.dimensions, genotype).ms})
        space = LimitedSpace(
            plan.spec.space,
            lambda genotype: {"latency_ms": plan.size(genotype)["multiply_adds"]},  # This only orders the candidates.
            {"latency_ms": limit},
            measured=measured,
        )
        space.check(plan.genotype)


def roughly_limited_space(plan: Plan, samples: Sequence[str]) -> LimitedSpace:
    """Return the space within all the limits, with latencies that follow from timing these few networks here."""
    from nasflow.runtimes.predictor import fit_predictor

    def terms(genotype: str) -> dict[Hashable, float]:
        return {"call": 1, "multiply_adds": plan.size(genotype)["multiply_adds"]}

    spec = plan.spec.model_copy(update={"latency": Latency()}) if plan.spec.latency.agent else plan.spec
    predicted = fit_predictor(terms, samples, [time_here(spec, plan.dimensions, each).ms for each in samples])
    limits = spec.limits.model_dump(exclude_none=True)
    return LimitedSpace(spec.space, lambda genotype: {**plan.size(genotype), "latency_ms": predicted(genotype)}, limits)
