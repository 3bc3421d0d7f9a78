"""Timing a model file in a runtime. This file needs no torch, so that it can run on a small device."""

import platform
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from nasflow.runtimes.base import CPU, Runtime
from nasflow.runtimes.requests import Timing

# Each model runs for TURN_SECONDS at a time, up to TURNS times. A slow model stops after MAX_SECONDS and MIN_TURNS.
TURN_SECONDS = 0.02
TURNS, MIN_TURNS = 15, 3
MAX_SECONDS = 2
MIN_SPEED_UP = 1.05  # A smaller gain is within the error of a timing.
# Windows counts a thread's time in steps of 16 ms, which is too coarse.
HAS_THREAD_CLOCK = platform.system() != "Windows"


def time_model(runtime: Runtime, model: bytes, reference: bytes | None = None) -> Timing:
    """Time an ONNX file on one image, in turns with a reference model, so that any load slows both alike."""
    sessions, rng = [runtime.open(each) for each in (model, reference) if each], np.random.default_rng(0)
    runs = [partial(each, rng.random((1, *each.input_shape), np.float32)) for each in sessions]
    uses_thread_clock = HAS_THREAD_CLOCK and (runtime.threads, runtime.provider) == (1, CPU) and runtime.runs_in_caller
    turns: list[list[float]] = []
    deadline = time.monotonic() + MAX_SECONDS
    while len(turns) < (TURNS if time.monotonic() < deadline else MIN_TURNS):
        turns.append([_turn_ms(run, uses_thread_clock) for run in runs])
    reference_ms = median(turn[-1] for turn in turns)
    ratio = median(turn[0] / turn[-1] for turn in turns)
    machine = f"{_processor()}, {runtime.threads} thread{'s' * (runtime.threads > 1)}, {sessions[0].description}"
    return Timing(ms=round(ratio * reference_ms, 4), reference_ms=reference_ms, machine=machine)


def _turn_ms(run: Callable[[], object], uses_thread_clock: bool) -> float:
    """Return the time of one call, leaving out the time for which other processes had the core.

    The thread's own clock leaves that time out. If the work runs on other threads or devices, the fastest call is used.
    """
    clock = time.thread_time if uses_thread_clock else time.perf_counter
    run()  # The other model has emptied the caches.
    seconds: list[float] = []
    while len(seconds) < 2 or sum(seconds) < TURN_SECONDS:
        started = clock()
        run()
        seconds.append(clock() - started)
    return 1000 * (median(seconds) if uses_thread_clock else min(seconds))


def _processor() -> str:
    with suppress(OSError):
        if name := re.search(r"^(?:model name|Model)\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return name[1]
    return platform.processor() or platform.machine()
