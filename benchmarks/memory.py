"""Does a worker's memory stay flat? One process trains many random children of both spaces, briefly.

python -m benchmarks.memory cifar10
"""

from itertools import cycle

import psutil
import torch

from benchmarks.children import command_line, random_genotype, train_child, trainers
from nasflow.tasks.images.settings import ImageTraining

ROWS = 5


def main(arguments: list[str] | None = None) -> None:
    parser = command_line(__doc__)
    parser.add_argument("--trials", type=int, default=500)
    options = parser.parse_args(arguments)
    in_turn = cycle(trainers(options.source, limit=256).values())
    print("| trials | MiB of tensors left | peak reserved by torch | in use on the GPU | resident on the host |")
    for number, trainer in zip(range(1, options.trials + 1), in_turn, strict=False):
        train_child(trainer, random_genotype(trainer.space, number), ImageTraining(epochs=1))
        if number % max(1, options.trials // ROWS) == 0:
            sizes = [*(_gpu_bytes() if trainer.device.type == "cuda" else [0] * 3), psutil.Process().memory_info().rss]
            print(f"| {number} | {' | '.join(f'{size / 2**20:.0f}' for size in sizes)} |", flush=True)


def _gpu_bytes() -> list[int]:
    peak = torch.cuda.max_memory_reserved()
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.empty_cache()  # as the next child would, so that the last child's size is not counted
    free, total = torch.cuda.mem_get_info()
    return [torch.cuda.memory_allocated(), peak, total - free]


if __name__ == "__main__":
    main()
