"""The latencies of one search's networks, which are measured once and then kept in the store."""

import logging
import time
from functools import cache

from nasflow.common.seeding import random_stream
from nasflow.records.storage import write_record
from nasflow.runtimes.requests import REFERENCE, Timing, read_timing, request_key, timing_key, timing_name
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
        samples, space = _samples(plan), plan.spec.space
        timings = [self.timing(space.without_training(genotype)) for genotype in samples]
        self.machine = timings[0].machine
        # The lower quartile is the idle machine's speed even if other work disturbed most of the samples.
        self.reference_ms = sorted(timing.reference_ms for timing in timings)[len(timings) // 4]
        self.predicted = fit_predictor(
            lambda genotype: space.latency_terms(genotype, plan.dimensions), samples, [*map(self.measured, samples)]
        )

    def measured(self, canonical: str) -> float:
        """Return a network's latency in milliseconds, to four significant figures."""
        space = self.plan.spec.space
        if not space.can_build(canonical, self.plan.dimensions):
            return UNBUILDABLE_MS
        timing = self.timing(space.without_training(canonical))
        return float(f"{timing.ms * self.reference_ms / timing.reference_ms:.4g}")

    def _stored_or_new(self, canonical: str) -> Timing:
        name, settings = timing_name(canonical), self.plan.spec.latency
        if timing := read_timing(self.store, name):
            return timing
        with sending_heartbeats(self.store, self.journal.head.epoch):
            from nasflow.runtimes.graphs import network_onnx, reference_onnx
            from nasflow.runtimes.onnx_runtime import time_model

            if not (reference := self.store.get(REFERENCE)):
                self.store.put(REFERENCE, reference := reference_onnx())
            model = network_onnx(self.plan.spec, self.plan.dimensions, canonical)
            if settings.agent:
                return self._ask_agent(name, model)
            timing = time_model(model, reference, settings.threads, settings.provider)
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
