"""The main program of a pool's worker process: `python -m nasflow.worker.pool_process SEARCH SLOT CAPACITY`.

The process reads jobs from standard input and writes messages to standard output, as one JSON object per line.
"""

import faulthandler
import gc
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

from nasflow.common.sigterm import Terminated, sigterm_held
from nasflow.errors import NasflowError
from nasflow.records.curve import CurvePoint
from nasflow.search.journal.tickets import Ticket
from nasflow.store import open_store
from nasflow.worker.evaluator import CrowdedError
from nasflow.worker.pool import SAVING_SECONDS
from nasflow.worker.pool_member import SHOW_STACK, Job, Message
from nasflow.worker.worker import Worker

PULSE_SECONDS = 0.2  # the shortest time between two `computing` messages


class _Sender:
    """What the channel knows of the job that sends a message."""

    ticket: str | None = None
    last_pulse = 0.0


class _SenderByThread(_Sender, threading.local):
    """The sender in a process that runs each job in a thread."""


class Channel:
    """The worker's pipe for messages to the pool. It takes over the process's standard output."""

    def __init__(self, is_shared: bool) -> None:
        self.file = os.fdopen(os.dup(1), "w", encoding="utf-8")
        os.dup2(2, 1)  # redirect stdout to stderr, so that a library's prints do not mix with the messages
        self.sender, self.lock = _SenderByThread() if is_shared else _Sender(), threading.Lock()

    def send(self, message: Message) -> None:
        message.ticket = self.sender.ticket
        with self.lock, suppress(BrokenPipeError):  # the pool is gone, and _listen will end this process
            print(message.model_dump_json(), file=self.file, flush=True)

    def pulse(self, is_computing: bool) -> None:
        """Tell the pool whether the worker is computing or waiting. `computing` is rate-limited."""
        if not is_computing or time.monotonic() - self.sender.last_pulse > PULSE_SECONDS:
            self.sender.last_pulse = time.monotonic() if is_computing else 0
            self.send(Message(kind="computing" if is_computing else "waiting"))


def serve(location: str, slot: int, capacity: int) -> None:
    """Evaluate the jobs that the pool sends, up to `capacity` at a time. This function never returns."""
    channel = Channel(is_shared=capacity > 1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    faulthandler.enable(channel.file, all_threads=False)
    if SHOW_STACK:
        faulthandler.register(SHOW_STACK, channel.file, all_threads=capacity > 1)
    jobs: SimpleQueue[Job] = SimpleQueue()
    threading.Thread(target=_listen, args=(jobs,), daemon=True).start()
    with _exiting_on_error(channel, is_starting=True):
        # Pause garbage collection while torch is imported. Scanning torch's objects, which are never freed, would take
        # a fifth of the import time.
        gc.disable()
        worker = Worker(open_store(location, is_known=True), slot, channel.pulse, owns_process=True)
        gc.freeze()
        gc.enable()
    channel.send(Message(kind="ready"))

    def work(job: Job, shared_sigterm: threading.Event | None) -> None:
        def report_epoch(point: CurvePoint) -> None:
            channel.send(Message(kind="epoch", point=point))

        channel.sender.ticket = job.ticket
        with _exiting_on_error(channel):
            try:
                worker.work(Ticket.parse(job.ticket), job.threads, report_epoch, shared_sigterm, job.shares_device)
            except CrowdedError:
                channel.send(Message(kind="crowded"))
                return
        channel.send(Message(kind="done"))

    if capacity == 1:
        while True:
            work(jobs.get(), None)
    # After SIGTERM the executor waits for every thread to save its checkpoint, and then the signal ends the process.
    with sigterm_held(interrupt=False) as terminated, ThreadPoolExecutor(capacity) as threads:
        while not terminated.is_set():
            with suppress(Empty):
                threads.submit(work, jobs.get(timeout=PULSE_SECONDS), terminated)


@contextmanager
def _exiting_on_error(channel: Channel, is_starting: bool = False) -> Iterator[None]:
    """Tell the pool of an error in the block, and end the process at once."""
    try:
        yield
        return
    except Terminated:  # The thread has saved its checkpoint, and the others may still be saving theirs.
        raise
    except NasflowError as error:
        channel.send(Message(kind="error", error=str(error)))
    except BaseException as error:
        if is_starting and isinstance(error, Exception):
            channel.send(Message(kind="error", error=f"a worker cannot start: {type(error).__name__}: {error}"))
        else:  # the pool replaces this process
            with suppress(OSError):
                traceback.print_exc(file=channel.file)
                channel.file.flush()
    os._exit(1)


def _listen(jobs: SimpleQueue[Job]) -> None:
    for line in sys.stdin:
        with suppress(ValueError):  # the last line is incomplete if the pool died while writing it
            jobs.put(Job.model_validate_json(line))
    # Standard input has closed, so the pool is gone. Let the training save a checkpoint, and then exit promptly.
    for pipe in (1, 2):  # a warning written to a broken pipe would raise, and so fail the trial
        os.dup2(os.open(os.devnull, os.O_WRONLY), pipe)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(SAVING_SECONDS)
    os._exit(0)


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
