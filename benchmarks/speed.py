"""How much faster than ordinary PyTorch does nasflow train a child? Both train the same random ones, taking turns.

python -m benchmarks.speed cifar10
"""

import gc
import time
from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

import torch

from benchmarks.baseline import train_plainly
from benchmarks.children import command_line, random_genotype, train_child, trainers
from nasflow.spaces import blueprint_of
from nasflow.spec import Training
from nasflow.training.loop import mixed_precision
from nasflow.training.trainer import Trainer

Side = Callable[[Trainer, str, Training], float | None]
SIDES: dict[str, Side] = {"nasflow": lambda *child: train_child(*child).score, "baseline": train_plainly}


class Run(NamedTuple):
    seconds: float  # from building the network to its score, so with warm-up and capture
    accuracy: float
    peak: int  # bytes of GPU memory
    operations: int


def measure(side: Side, trainer: Trainer, genotype: str, settings: Training) -> Run:
    on_gpu = trainer.device.type == "cuda"
    gc.collect()
    if on_gpu:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    started = time.perf_counter()
    accuracy = side(trainer, genotype, settings)
    seconds = time.perf_counter() - started
    assert accuracy is not None
    peak = torch.cuda.max_memory_reserved() if on_gpu else 0
    return Run(seconds, accuracy, peak, operations(trainer, genotype, settings))


def operations(trainer: Trainer, genotype: str, settings: Training) -> int:
    """Two for each multiply-add, once forward and twice backward."""
    size = blueprint_of(trainer.space, genotype, trainer.info.dimensions).size()
    count = min(trainer.info.counts["train"], settings.limit or trainer.info.counts["train"])
    return 6 * size["multiply_adds"] * settings.epochs * (count - count % settings.batch_size)


def matrix_rate(device: torch.device) -> float:
    """Operations a second in a large product, in the type that nasflow trains in."""
    size = 8192 if device.type == "cuda" else 1024
    left, right = torch.randn(2, size, size, device=device, dtype=mixed_precision(device))
    times = []
    for _ in range(5):
        started = time.perf_counter()
        for _ in range(10):
            product = left @ right
        product[0, 0].item()
        times.append((time.perf_counter() - started) / 10)
    return 2 * size**3 / min(times)


def compare(kind: str, trainer: Trainer, children: int, settings: Training, rate: float) -> None:
    runs: dict[str, list[Run]] = {name: [] for name in SIDES}
    for number in range(children):
        genotype = random_genotype(trainer.space, number)
        for name in list(SIDES)[:: -1 if number % 2 else 1]:
            runs[name].append(measure(SIDES[name], trainer, genotype, settings))
        print(genotype, *(f"{name} {own[-1].seconds:.2f} s, {own[-1].accuracy:.2%};" for name, own in runs.items()))
    slowest = fmean(run.seconds for run in runs["baseline"])
    print("| space | side | seconds a child | ratio | accuracy | peak GPU memory | share of the matrix rate |")
    for name, own in runs.items():
        seconds, accuracy, _, work = map(fmean, zip(*own, strict=True))
        peak = max(run.peak for run in own)
        memory = f"{peak / 2**20:.0f} MiB" if peak else "none"
        cells = [
            f"{seconds:.2f}",
            f"{slowest / seconds:.1f}x",
            f"{accuracy:.1%}",
            memory,
            f"{work / seconds / rate:.1%}",
        ]
        print(f"| {kind} | {name} | {' | '.join(cells)} |", flush=True)


def main(arguments: list[str] | None = None) -> None:
    parser = command_line(__doc__)
    parser.add_argument("--children", type=int, default=4, help="of each space")
    parser.add_argument("--epochs", type=int, default=Training().epochs)
    parser.add_argument("--limit", type=int, help="cap the training images, as a CPU will want")
    options = parser.parse_args(arguments)
    by_space = trainers(options.source)
    rate = matrix_rate(by_space["genetic"].device)
    print(f"matrix rate: {rate / 1e12:.3g} TFLOP/s")
    for kind, trainer in by_space.items():
        compare(kind, trainer, options.children, Training(epochs=options.epochs, limit=options.limit), rate)


if __name__ == "__main__":
    main()
