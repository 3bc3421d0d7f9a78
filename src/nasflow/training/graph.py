"""Replaying a step from a CUDA graph, since launching a small network's kernels takes longer than running them."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import torch

from nasflow.training.turns import is_taking_turns

log = logging.getLogger(__name__)

# Graphs whose capture could not be ended are kept alive, because torch's pinned-memory allocator still points at them.
_abandoned: list[torch.cuda.CUDAGraph] = []


class GraphedStep:
    """A training step that is captured in a CUDA graph and replayed on each later call.

    The first call runs eagerly, so that the libraries initialise outside the capture. If the capture fails, every call
    runs eagerly.
    """

    def __init__(
        self, step: Callable[[], None], reset_after_failed_capture: Callable[[], None], device: torch.device
    ) -> None:
        self.step, self.reset_after_failed_capture = step, reset_after_failed_capture
        self.stream = _capture_stream(device, threading.get_ident())
        self.started = False

    def __call__(self) -> None:
        if self.started:
            self.step()
            return
        self.started = True
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            self.step()
        self.stream.synchronize()
        try:
            self.step = _capture_graph(self.step, self.stream).replay
        except Exception as error:
            self.reset_after_failed_capture()
            reason = f"{type(error).__name__}: {error}".splitlines()[0]
            log.warning("training without a CUDA graph, which is slower, since capture failed: %s", reason)


@cache
def _capture_stream(device: torch.device, thread: int) -> torch.cuda.Stream:
    """Return the stream on which a thread captures its graphs.

    cuBLAS keeps a workspace for every stream that it has seen. A thread's trials share a stream to save that memory,
    but graphs that run at the same time must not share a workspace.
    """
    return torch.cuda.Stream(device, priority=-1)


def _capture_graph(step: Callable[[], None], stream: torch.cuda.Stream) -> torch.cuda.CUDAGraph:
    torch.cuda.empty_cache()  # nothing else frees the memory of earlier trials' graphs
    graph, pool = torch.cuda.CUDAGraph(), torch.cuda.graph_pool_handle()
    generator = torch.cuda.default_generators[stream.device_index]
    random_state = generator.clone_state()
    with torch.cuda.stream(stream):
        try:
            # In the global mode, another thread that waits for its own stream would cancel the capture.
            graph.capture_begin(pool, "thread_local" if is_taking_turns() else "global")
            step()
            graph.capture_end()
        except BaseException:
            _abandon(graph, pool, stream.device_index)
            generator.graphsafe_set_state(random_state)
            raise
    return graph


def _abandon(graph: torch.cuda.CUDAGraph, pool: tuple[int, int], device: int) -> None:
    """End a capture that failed, so that the step can run eagerly afterwards."""
    with suppress(RuntimeError):
        graph.capture_end()
        return
    # CUDA has cancelled the capture, but torch still allocates from the graph's memory pool. Only private functions can
    # stop that.
    _abandoned.append(graph)
    with suppress(RuntimeError, AttributeError):
        torch._C._cuda_endAllocateToPool(device, pool)
        torch._C._cuda_releasePool(device, pool)
