"""Training several children in one process, each in a thread with its own CUDA stream and random numbers.

Torch's random generators belong to the whole process, so the threads take turns to use torch, and each turn starts with
the generators as that thread left them. A GPU runs the work that one thread has queued while the others take their
turns. In a thread that trains alone, `pass_turn` and `out_of_turn` do nothing.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch

LONG_WAIT_SECONDS = 0.5


class _Thread(threading.local):
    device: torch.device | None = None  # This is set while the thread is inside `taking_turns`.
    on_long_wait: Callable[[], None]


_thread = _Thread()
_changed = threading.Condition()
_queue: deque[int] = deque()  # These threads want a turn, and the first has it. A plain lock would starve some.


@contextmanager
def taking_turns(device: torch.device, on_long_wait: Callable[[], None]) -> Iterator[None]:
    """Run the block in turns with the process's other threads, and on a GPU in this thread's own stream.

    `on_long_wait` is called when another thread keeps its turn for long, as it does while it compiles or exports.
    """
    _thread.on_long_wait = on_long_wait
    _take()
    _thread.device = device
    try:
        if device.type != "cuda":
            yield
            return
        torch.cuda.set_device(device)
        # Each child needs a seed and an offset of its own, which its graph goes on using after the capture.
        generator = torch.cuda.default_generators[device.index]
        generator.graphsafe_set_state(generator.clone_state())
        with torch.cuda.stream(_own_stream(device, threading.get_ident())):
            yield
    finally:
        _thread.device = None
        _give_up()


def is_taking_turns() -> bool:
    return _thread.device is not None


def pass_turn(until_device_is_done: bool) -> None:
    """Let each waiting thread take a turn. `until_device_is_done` also waits for this thread's queued work."""
    with out_of_turn():
        if until_device_is_done and _thread.device and _thread.device.type == "cuda":
            torch.cuda.current_stream().synchronize()


@contextmanager
def out_of_turn() -> Iterator[None]:
    """Let the other threads take their turns during the block, which must not compute with torch."""
    if (device := _thread.device) is None:
        yield
        return
    generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else None
    on_cpu, on_gpu = torch.get_rng_state(), generator and generator.graphsafe_get_state()
    _give_up()
    try:
        yield
    finally:
        _take()
        torch.set_rng_state(on_cpu)
        if generator and on_gpu:
            generator.graphsafe_set_state(on_gpu)


@cache
def _own_stream(device: torch.device, thread: int) -> torch.cuda.Stream:
    stream = torch.cuda.Stream(device)
    stream.wait_stream(torch.cuda.default_stream(device))  # The data was copied to the device in that stream.
    return stream


def _take() -> None:
    with _changed:
        _queue.append(own := threading.get_ident())
        if not _changed.wait_for(lambda: _queue[0] == own, LONG_WAIT_SECONDS):
            _thread.on_long_wait()
            _changed.wait_for(lambda: _queue[0] == own)


def _give_up() -> None:
    with _changed:
        _queue.popleft()
        _changed.notify_all()
