"""How much faster than a plain loop is nasflow's recurrent layer, forward and backward? Both run the same random cells.

python -m benchmarks.cells
"""

import time
from argparse import ArgumentParser
from contextlib import nullcontext
from statistics import fmean

import torch

from benchmarks.children import random_genotype
from benchmarks.peak import peak_resident_bytes
from benchmarks.plain_cell import PlainLayer
from benchmarks.sides import in_turn, matrix_rate, own_processes
from nasflow.common.cpus import thread_count
from nasflow.data.shapes import Dimensions
from nasflow.spaces.cell.recurrent import RecurrentLayer
from nasflow.spaces.cell.space import CellSpace
from nasflow.training.allocator import reusing_memory
from nasflow.training.graph import GraphedStep
from nasflow.worker.trainer import pick_device

SIDES = ("nasflow", "baseline")
SPACE = CellSpace()
UNROLL, STREAMS = 35, 20


def measure(side: str, units: int, number: int, steps: int) -> tuple[float, int]:
    """Return the seconds per step, including warm-up and graph capture, and the peak memory."""
    torch.set_num_threads(thread_count())
    torch.manual_seed(number)
    device = pick_device(0)
    stacked = RecurrentLayer(SPACE.blueprint(random_genotype(SPACE, number), Dimensions(2)).cell, units, units).to(
        device
    )
    layer = stacked if side == "nasflow" else PlainLayer(stacked)
    inputs, from_above = torch.randn(2, UNROLL, STREAMS, units, device=device)
    inputs, state = inputs.clone().requires_grad_(), torch.randn(2, STREAMS, units, device=device)

    def step() -> None:
        torch.autograd.grad(layer(inputs, state)[0], [inputs, *layer.parameters()], from_above)

    on_gpu, started = device.type == "cuda", time.perf_counter()
    with reusing_memory() if side == "nasflow" else nullcontext():
        advance = GraphedStep(step, lambda: None, device) if on_gpu and side == "nasflow" else step
        for _ in range(steps):
            advance()
        state.sum().item()
    seconds = (time.perf_counter() - started) / steps
    return seconds, torch.cuda.max_memory_reserved() if on_gpu else peak_resident_bytes()


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, action="append")
    parser.add_argument("--cells", type=int, default=6)
    parser.add_argument("--steps", type=int, default=10, help="for each cell; a GPU will want hundreds")
    options = parser.parse_args(arguments)
    rate = matrix_rate()
    print("| units | side | ms a step | ratio | peak memory | share of the matrix rate |")
    with own_processes(SIDES) as processes:
        for units in options.units or [128, 537]:
            runs: dict[str, list[tuple[float, int]]] = {name: [] for name in SIDES}
            for number in range(options.cells):
                for name in in_turn(SIDES, number):
                    runs[name].append(processes[name].submit(measure, name, units, number, options.steps).result())
            seconds = {name: fmean(taken for taken, _ in own) for name, own in runs.items()}
            operations = 6 * UNROLL * STREAMS * 2 * SPACE.base * units**2
            for name, own in seconds.items():
                cells = [
                    f"{own * 1000:.1f}",
                    f"{seconds['baseline'] / own:.2f}x",
                    f"{runs[name][-1][1] / 2**20:.0f} MiB",
                ]
                print(f"| {units} | {name} | {' | '.join(cells)} | {operations / own / rate:.0%} |", flush=True)


if __name__ == "__main__":
    main()
