"""Estimating how long a search would take on this machine, by timing a few steps of a few of its networks."""

import time
from collections.abc import Mapping
from math import ceil
from statistics import fmean
from typing import NamedTuple

import torch

from nasflow.common.devices import thread_count
from nasflow.common.seeding import random_stream
from nasflow.data.images import Split
from nasflow.data.prepared.split_files import Examples
from nasflow.errors import NasflowError
from nasflow.records.outputs import Estimate
from nasflow.records.trial import StageName
from nasflow.search.manifest import Manifest
from nasflow.search.selection.costs import limited_space, roughly_limited_space
from nasflow.search.stages.grid import grid_points
from nasflow.search.stages.sequence import planned_by_stage
from nasflow.spaces.decisions import draw
from nasflow.spaces.limited import LimitedSpace
from nasflow.spec.budget import MAX_CHILDREN
from nasflow.store.memory import MemoryStore
from nasflow.training.allocator import reusing_memory
from nasflow.training.loop import stepper
from nasflow.training.settings import Training
from nasflow.worker.evaluator import EVALUATORS
from nasflow.worker.pool import pool_size
from nasflow.worker.trainer import Trainer, pick_device
from nasflow.worker.training_evaluator import TrainingEvaluator

# Multiply-adds are counted for this many networks, drawn from across the search because a space may grow.
SIZED = 24
TIMED_NETWORKS = 3  # how many of the drawn networks are also timed
SECONDS_EACH = 0.7  # the least time for which each network is timed
# On a CPU, the batch is made smaller if a timed step would take more multiply-adds than this.
MAX_MULTIPLY_ADDS_ON_CPU = 2e10
SCORING_COST = 1 / 3  # the cost of scoring an example, relative to training on it


class Sample(NamedTuple):
    """A network drawn from the search space, with its cost in multiply-adds."""

    multiply_adds: int
    genotype: str


def estimate(manifest: Manifest, splits: Mapping[Split, Examples]) -> Estimate:
    """Estimate the hours that each stage, and the whole search, would take on this machine's device."""
    spec, planned, device = manifest.spec, planned_by_stage(manifest), pick_device(0)
    training = spec.child_training
    torch.set_num_threads(thread_count(pool_size(manifest)))
    workers = min(pool_size(manifest), torch.cuda.device_count() if device.type == "cuda" else spec.budget.parallel)
    trainer, samples = _trainer(manifest, splits, device), _samples(manifest, limited_space(manifest))
    if spec.limits.latency_ms and not manifest.genotype:
        spread = [samples[at].genotype for at in (0, len(samples) // 4, len(samples) // 2)]
        samples = _samples(manifest, roughly_limited_space(manifest, spread))
    # Time a small, a medium and a large network, and scale their mean time to the mean cost of all the samples.
    timed = samples[len(samples) // (2 * TIMED_NETWORKS) :: ceil(len(samples) / TIMED_NETWORKS)]
    paces = [_seconds_per_example(trainer, sample, training) for sample in timed]
    scale = fmean(each.multiply_adds for each in samples) / fmean(each.multiply_adds for each in timed)
    example_seconds = scale * fmean(paces)

    def hours(settings: Training, scorings: int) -> float:
        """Return the hours of one training that is scored on the validation split `scorings` times."""
        counts = manifest.task.counts
        trained = settings.epochs * min(counts["train"], settings.limit or counts["train"])
        scored = SCORING_COST * min(scorings, settings.epochs) * counts["validation"]
        return example_seconds * (trained + scored) / 3600

    grid = [training.changed(point) for point in grid_points(spec.grid) if spec.grid]
    child_hours = hours(training, training.best_of_last)
    if spec.space.shortlisted:
        probed = spec.space.probed_images(manifest.task.counts, manifest.task.dimensions, training.limit)
        child_hours = example_seconds * SCORING_COST * sum(probed) / 3600
    if seconds := manifest.children_seconds:
        planned["search"] = min(planned["search"], ceil(seconds / 3600 / child_hours))
    # Compute may decide the later trainings' epochs, so they are counted for one timed network at its own pace.
    middle = timed[len(timed) // 2].genotype
    tuned = manifest.training_of(middle, manifest.recipes[0])
    if tuned.epochs != training.epochs or tuned.limit != training.limit:
        example_seconds, grid = paces[len(timed) // 2], [tuned] * len(grid)
    final = manifest.lengthened(middle, tuned)
    stages: dict[StageName, float] = {
        "search": planned["search"] * child_hours,
        **({"shortlist": planned["shortlist"] * (child_hours + hours(tuned, 1))} if planned["shortlist"] else {}),
        "grid": sum(hours(settings, settings.best_of_last) for settings in grid),
        "final": (manifest.most_winners + spec.baseline) * hours(final, min(final.epochs, trainer.max_validations)),
    }

    def elapsed(at_once: int) -> float:
        """Return the search's wall-clock hours if `at_once` trials run at the same time."""
        return sum(total * ceil(planned[stage] / at_once) / max(1, planned[stage]) for stage, total in stages.items())

    return {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU",
        "workers": workers,
        "hours": elapsed(workers),
        "parallel": spec.budget.parallel,
        "hours_at_parallel": elapsed(spec.budget.parallel),
        "stages": [
            {"stage": stage, "trials": planned[stage], "worker_hours": total} for stage, total in stages.items()
        ],
    }


def _trainer(manifest: Manifest, splits: Mapping[Split, Examples], device: torch.device) -> Trainer:
    evaluator = EVALUATORS[manifest.spec.space.evaluator("final")]
    make = evaluator.make_trainer if issubclass(evaluator, TrainingEvaluator) else TrainingEvaluator.make_trainer
    return make(manifest, splits.__getitem__, MemoryStore(), device)


def _samples(manifest: Manifest, space: LimitedSpace) -> list[Sample]:
    """Return networks drawn from across the search, or only the given genotype, smallest first."""
    children = manifest.spec.budget.children
    # MAX_CHILDREN means that only time limits the search. It may end before its space grows, so assume no growth.
    children = 1 if children == MAX_CHILDREN else children
    rng = random_stream("estimate")
    drawn = (space.decode(draw(space.decisions(children * (2 * at + 1) // (2 * SIZED)), rng)) for at in range(SIZED))
    return sorted(
        Sample(manifest.spec.space.size(genotype, manifest.task.dimensions)["multiply_adds"], genotype)
        for genotype in ([manifest.genotype] if manifest.genotype else drawn)
    )


def _seconds_per_example(trainer: Trainer, sample: Sample, settings: Training) -> float:
    on_gpu = trainer.device.type == "cuda"
    rows = (
        settings.batch_size if on_gpu else MAX_MULTIPLY_ADDS_ON_CPU / (sample.multiply_adds * settings.examples_per_row)
    )
    try:
        with reusing_memory():
            timed = settings.changed({"batch_size": max(2, min(settings.batch_size, int(rows)))})
            trainer.task.before_training(trainer.on_device("train"))
            trainable = trainer.trainable(sample.genotype, timed, has_start=True)  # The weights change no timing.
            step, advance = stepper(trainable)
            step.begin_epoch([0.0] * trainable.per_epoch)  # a learning rate of 0, so that no network diverges
            times: list[float] = []
            while len(times) < 2 or sum(times[1:]) < SECONDS_EACH:  # the first timing is a warm-up
                started = time.perf_counter()
                for _ in range(20 if on_gpu else 1):
                    step.position.zero_()
                    trainable.feed(0)
                    advance()
                step.total_loss.item()
                times.append((time.perf_counter() - started) / (20 if on_gpu else 1))
    except (RuntimeError, MemoryError) as error:
        reason = " ".join(str(error).split())[:300]
        raise NasflowError(f"{sample.genotype} cannot be trained here: {reason}") from error
    return fmean(times[1:]) / trainable.per_step
