"""How much faster than ordinary PyTorch does nasflow train a child? Both train the same random children in turn.

python -m benchmarks.speed cifar10
"""

import gc
import time
from collections.abc import Callable
from functools import cache
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

import torch

from benchmarks.baseline import train_plainly
from benchmarks.children import SPACES, command_line, random_genotype, train_child, trainers
from benchmarks.gpu_check.verdicts import lead
from benchmarks.peak import peak_resident_bytes
from benchmarks.sides import in_turn, matrix_rate, own_processes
from nasflow.tasks.images.settings import ImageTraining
from nasflow.worker.trainer import Trainer

Side = Callable[[Trainer, str, ImageTraining, int], float | None]
SIDES: dict[str, Side] = {
    "nasflow": lambda *child: train_child(*child).score,
    "float32": lambda *child: train_child(*child).score,  # nasflow with `mixed_precision: false`
    "baseline": train_plainly,
}


class Run(NamedTuple):
    seconds: float  # from building the network to its score, including warm-up and graph capture
    accuracy: float
    peak: int  # bytes of the GPU's memory, or else of the whole process
    operations: int


@cache
def _trainers(source: str, limit: int | None, validation: int | None) -> dict[str, Trainer]:
    return trainers(source, limit, validation)


def measure(
    side: str,
    source: str,
    kind: str,
    number: int,
    settings: ImageTraining,
    validation: int | None = None,
    genotype: str | None = None,
) -> Run:
    trainer = _trainers(source, settings.limit, validation)[kind]
    genotype, on_gpu = genotype or random_genotype(trainer.space, number), trainer.device.type == "cuda"
    gc.collect()
    if on_gpu:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    started = time.perf_counter()
    # Each child has its own seed. With one seed, a lucky order of the images would favour one side for every child.
    accuracy = SIDES[side](trainer, genotype, settings.changed({"mixed_precision": side != "float32"}), number)
    seconds = time.perf_counter() - started
    assert accuracy is not None
    peak = torch.cuda.max_memory_reserved() if on_gpu else peak_resident_bytes()
    return Run(seconds, accuracy, peak, operations(trainer, genotype, settings))


def operations(trainer: Trainer, genotype: str, settings: ImageTraining) -> int:
    """Count a training's operations: two per multiply-add, done once forward and twice backward."""
    size = trainer.space.size(genotype, trainer.task.dimensions)
    count = min(trainer.task.counts["train"], settings.limit or trainer.task.counts["train"])
    return 6 * size["multiply_adds"] * settings.epochs * (count - count % settings.batch_size)


def compare(kind: str, runs: dict[str, list[Run]], rate: float) -> None:
    slowest = fmean(run.seconds for run in runs["baseline"])
    print("| space | side | seconds a child | ratio | accuracy | peak memory | share of the matrix rate |")
    for name, own in runs.items():
        seconds, accuracy, _, work = map(fmean, zip(*own, strict=True))
        memory = f"{max(run.peak for run in own) / 2**20:.0f} MiB"
        cells = [
            f"{seconds:.2f}",
            f"{slowest / seconds:.2f}x",
            f"{accuracy:.1%}",
            memory,
            f"{work / seconds / rate:.1%}",
        ]
        print(f"| {kind} | {name} | {' | '.join(cells)} |", flush=True)
    for ours, theirs in combinations(runs, 2):
        print(f"{ours} against {theirs}:", lead(*([run.accuracy for run in runs[name]] for name in (ours, theirs))))


def main(arguments: list[str] | None = None) -> None:
    parser = command_line(__doc__)
    parser.add_argument("--children", type=int, default=4, help="of each space")
    parser.add_argument("--epochs", type=int, default=ImageTraining().epochs)
    parser.add_argument("--limit", type=int, help="cap the training images, and score on an eighth as many")
    parser.add_argument("--validation", type=int, help="score on this many images instead")
    parser.add_argument("--genotype", help="train this network with each seed, in place of random ones")
    parser.add_argument("--first-seed", type=int, default=0, help="the seed of the first child")
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=[*SIDES], help="with the baseline among them")
    parser.add_argument("--space", choices=SPACES, action="append")
    options = parser.parse_args(arguments)
    settings, rate = ImageTraining(epochs=options.epochs, limit=options.limit), matrix_rate()
    for kind in options.space or SPACES:
        runs: dict[str, list[Run]] = {name: [] for name in options.sides}
        with own_processes(options.sides) as processes:
            for number in range(options.first_seed, options.first_seed + options.children):
                for name in in_turn(options.sides, number):
                    child = (options.source, kind, number, settings, options.validation, options.genotype)
                    runs[name].append(processes[name].submit(measure, name, *child).result())
                print(*(f"{name} {own[-1].seconds:.2f} s, {own[-1].accuracy:.2%};" for name, own in runs.items()))
        compare(kind, runs, rate)


if __name__ == "__main__":
    main()
