"""Applying a spec's `limits` and `objectives` to its space."""

from bisect import bisect_left
from collections.abc import Sequence

from nasflow.data.shapes import Dimensions
from nasflow.errors import InputError
from nasflow.runtimes.requests import Timing
from nasflow.search.manifest import Plan
from nasflow.search.selection.timer import Timer, lightest_network
from nasflow.spaces.limited import LimitedSpace, refuse_if_over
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
    """Time a genotype on this machine, with the spec's threads and provider."""
    from nasflow.runtimes.graphs import network_onnx
    from nasflow.runtimes.onnx_runtime import time_model

    if not dimensions.image:
        raise InputError("latency is measured only for networks that read images")
    return time_model(network_onnx(spec, dimensions, genotype), None, spec.latency.threads, spec.latency.provider)


def check_latency_here(plan: Plan) -> None:
    """Raise an InputError if this machine cannot time networks, or if the latency limit is impossible on it.

    Only the network with the fewest multiply-adds is timed, so that the refusal comes at once.
    """
    spec = plan.spec
    genotype = plan.genotype or lightest_network(plan)
    costs = {"latency_ms": time_here(spec, plan.dimensions, spec.space.canonical(genotype)).ms}
    if limit := spec.limits.latency_ms:
        refuse_if_over({"latency_ms": limit}, costs, None if plan.genotype else genotype)
