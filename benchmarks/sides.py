"""Helpers for a fair comparison of two implementations."""

import os
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing import get_context
from unittest.mock import patch

import torch

from nasflow.common.devices import OPENMP_SPIN_LIMIT, thread_count
from nasflow.training.precision import fastest_type
from nasflow.worker.trainer import pick_device
from nasflow.worker.training_evaluator import TrainingEvaluator


@contextmanager
def own_processes(names: Iterable[str]) -> Iterator[dict[str, Executor]]:
    """Start a process for each side, since nasflow tunes its allocator and peak memory is measured per process."""
    with ExitStack() as stack:
        start = partial(ProcessPoolExecutor, 1, get_context("spawn"))
        processes: dict[str, Executor] = {name: stack.enter_context(start()) for name in names}
        for name, process in processes.items():
            with patch.dict(os.environ, {} if name == "baseline" else OPENMP_SPIN_LIMIT):  # as in a worker
                process.submit(os.getpid if name in ("baseline", "unflushed") else TrainingEvaluator.prepare_process)
        yield processes


def in_turn(names: Iterable[str], turn: int) -> list[str]:
    return list(names)[:: -1 if turn % 2 else 1]


def matrix_rate() -> float:
    """Return the operations per second of a large matrix product, in the dtype that nasflow trains images in."""
    torch.set_num_threads(thread_count())
    device = pick_device(0)
    size = 8192 if device.type == "cuda" else 1024
    left, right = torch.randn(2, size, size, device=device, dtype=fastest_type(device))
    times = []
    for _ in range(5):
        started = time.perf_counter()
        for _ in range(10):
            product = left @ right
        product[0, 0].item()
        times.append((time.perf_counter() - started) / 10)
    rate: float = 2 * size**3 / min(times)
    print(f"matrix rate: {rate / 1e12:.3g} TFLOP/s", flush=True)
    return rate
