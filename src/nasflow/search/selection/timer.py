"""The latencies of one search's networks, which are measured once and then kept in the store."""

import logging
import time
from functools import cache
from math import inf

from nasflow.common.seeding import random_stream
from nasflow.records.storage import write_record
from nasflow.records.trial import Precision
from nasflow.runtimes import runtime_of
from nasflow.runtimes import timing as stopwatch
from nasflow.runtimes.requests import REFERENCE, Timing, read_timing, request_key, timing_key, timing_name
from nasflow.runtimes.timing import MIN_SPEED_UP
from nasflow.search.journal.heartbeat import sending_heartbeats
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import Plan
from nasflow.spaces.decisions import draw
from nasflow.spaces.limited import LimitedSpace
from nasflow.spec.budget import MAX_CHILDREN

log = logging.getLogger(__name__)
RANDOM_SAMPLES = 8  # This many random networks are timed at first, if the space does not list its own samples.
UNBUILDABLE_MS = 1e9  # Choices for which the user's function fails count as this slow.
POLL_SECONDS = 0.2
PATIENCE_SECONDS = 5  # After waiting this long for an agent, the controller says what it is waiting for.


class Timer:
    """Times a search's networks, on this machine or through an agent, and predicts the latencies of the others.

    A few sample networks are timed before any child trains. They fit the predictor, and they show how fast the
    reference network is on the idle machine. Each latency is scaled to that speed of the reference.
    """

    def __init__(self, plan: Plan, journal: Journal) -> None:
        from nasflow.runtimes.predictor import fit_predictor

        self.plan, self.journal, self.store = plan, journal, journal.store
        self.timing = cache(self._stored_or_new)
        samples, space, self.settings = _samples(plan), plan.spec.space, plan.spec.latency
        self.runtime = runtime_of(self.settings)
        precisions = self.settings.precisions
        timings = [self.timing(space.without_training(genotype), each) for genotype in samples for each in precisions]
        self.machine = timings[0].machine
        # The lower quartile is the idle machine's speed even if other work disturbed most of the samples.
        self.reference_ms = sorted(timing.reference_ms for timing in timings)[len(timings) // 4]
        fastest = [min(self._latency(genotype, each) for each in precisions) for genotype in samples]
        self.predicted = fit_predictor(
            lambda genotype: space.latency_terms(genotype, plan.dimensions), samples, fastest
        )

    def measured(self, canonical: str) -> float:
        """Return a network's latency in milliseconds, in the precision that it would ship in."""
        return self._latency(canonical, self.precision(canonical))

    def precision(self, canonical: str) -> Precision:
        """Choose a network's precision. With `auto` it keeps floats, which lose nothing, unless it needs speed."""
        if self.settings.precision != "auto":
            return self.settings.precision
        spec, in_floats = self.plan.spec, self._latency(canonical, "float")
        is_over = in_floats > (spec.limits.latency_ms or inf)
        if not is_over and spec.objective != "latency_ms":
            return "float"
        return "int8" if self._latency(canonical, "int8") * (1 if is_over else MIN_SPEED_UP) < in_floats else "float"

    def _latency(self, canonical: str, precision: Precision) -> float:
        space = self.plan.spec.space
        if not space.can_build(canonical, self.plan.dimensions):
            return UNBUILDABLE_MS
        timing = self.timing(space.without_training(canonical), precision)
        return float(f"{timing.ms * self.reference_ms / timing.reference_ms:.4g}")

    def _stored_or_new(self, canonical: str, precision: Precision) -> Timing:
        name = timing_name(canonical, precision)
        if timing := read_timing(self.store, name):
            if self.settings.agent:  # A controller that was killed while it waited has left its request behind.
                self.store.delete(request_key(name))
            return timing
        with sending_heartbeats(self.store, self.journal.head.epoch):
            from nasflow.runtimes.graphs import network_onnx, reference_onnx

            if not (reference := self.store.get(REFERENCE)):
                self.store.put(REFERENCE, reference := reference_onnx())
            model = network_onnx(self.plan.spec, self.plan.dimensions, canonical, precision)
            if self.settings.agent:
                return self._ask_agent(name, model)
            timing = stopwatch.time_model(self.runtime, model, reference)
        self.journal.check_claim(self.journal.head.epoch)
        write_record(self.store, timing_key(name), timing)
        return timing

    def _ask_agent(self, name: str, model: bytes) -> Timing:
        self.store.put(request_key(name), model)
        polls = 0
        while not (timing := read_timing(self.store, name)):
            self.journal.check_claim(self.journal.head.epoch)
            if (polls := polls + 1) == round(PATIENCE_SECONDS / POLL_SECONDS):
                log.warning("waiting: %s", waiting_for_agent(self.store.location))
            time.sleep(POLL_SECONDS)
        self.store.delete(request_key(name))
        return timing


def waiting_for_agent(location: str) -> str:
    return f"the timing agent has not answered yet; if none is running, start `nasflow agent {location}` on the device"


def _samples(plan: Plan) -> list[str]:
    """Return the canonical genotypes that are timed first. They must not change when a search's budget is raised."""
    space, rng = plan.spec.space, random_stream("latency samples")
    if plan.genotype:
        return [space.canonical(plan.genotype)]
    children = [0] * (RANDOM_SAMPLES - 2) + [MAX_CHILDREN] * 2  # Two samples show the space when it has fully grown.
    drawn = (space.decode(draw(space.decisions(child), rng)) for child in children)
    # Random networks are all of middling size, so the lightest one is needed to tell a call's cost from a layer's.
    samples = map(space.canonical, space.latency_samples() or [lightest_network(plan), *drawn])
    return [each for each in dict.fromkeys(samples) if space.can_build(each, plan.dimensions)]


def lightest_network(plan: Plan) -> str:
    """Return the genotype that has the fewest multiply-adds."""
    return LimitedSpace(plan.spec.space, plan.size, {"multiply_adds": 1}).smallest_network()
