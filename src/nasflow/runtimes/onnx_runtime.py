"""Timing an ONNX file with ONNX Runtime. This file needs no torch, so that it can run on a small device."""

import platform
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import onnxruntime

from nasflow.errors import InputError
from nasflow.runtimes.requests import Timing

CPU = "CPUExecutionProvider"
LOG_ERRORS_ONLY = 3  # a severity level of onnxruntime
# Each model runs for TURN_SECONDS at a time, up to TURNS times. A slow model stops after MAX_SECONDS and MIN_TURNS.
TURN_SECONDS = 0.02
TURNS, MIN_TURNS = 15, 3
MAX_SECONDS = 2
# Windows counts a thread's time in steps of 16 ms, which is too coarse.
HAS_THREAD_CLOCK = platform.system() != "Windows"


def require_provider(provider: str) -> None:
    if provider not in (available := onnxruntime.get_available_providers()):
        raise InputError(f"this machine's onnxruntime has no {provider}; it has {', '.join(available)}")


def onnx_session(model: bytes, threads: int, provider: str = CPU) -> Any:
    """Open an ONNX model for inference."""
    require_provider(provider)
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = LOG_ERRORS_ONLY, threads
    try:
        session = onnxruntime.InferenceSession(model, options, providers=[provider])
    except Exception as error:  # onnxruntime's exceptions have no common base class
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"an ONNX file is damaged, or is too new for onnxruntime {onnxruntime.__version__}: {cause}"
        ) from error
    if provider not in session.get_providers():  # onnxruntime falls back to the CPU if a driver is missing
        raise InputError(f"onnxruntime cannot start {provider} on this machine; check its driver and libraries")
    return session


def time_model(model: bytes, reference: bytes | None = None, threads: int = 1, provider: str = CPU) -> Timing:
    """Time a model on one image, in turns with a reference model, so that any load slows both alike."""
    runs = [_runner(onnx_session(each, threads, provider)) for each in (model, reference) if each]
    uses_thread_clock = HAS_THREAD_CLOCK and threads == 1 and provider == CPU
    turns: list[list[float]] = []
    deadline = time.monotonic() + MAX_SECONDS
    while len(turns) < (TURNS if time.monotonic() < deadline else MIN_TURNS):
        turns.append([_turn_ms(run, uses_thread_clock) for run in runs])
    reference_ms = median(turn[-1] for turn in turns)
    ratio = median(turn[0] / turn[-1] for turn in turns)
    return Timing(ms=round(ratio * reference_ms, 4), reference_ms=reference_ms, machine=_machine(threads, provider))


def _runner(session: Any) -> Callable[[], object]:
    (image,) = session.get_inputs()
    inputs = {image.name: np.random.default_rng(0).random((1, *image.shape[1:]), np.float32)}
    return lambda: session.run(None, inputs)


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


def _machine(threads: int, provider: str) -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError):
        if name := re.search(r"^(?:model name|Model)\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            processor = name[1]
    return f"{processor}, {threads} thread{'s' * (threads > 1)}, {provider}, onnxruntime {onnxruntime.__version__}"
