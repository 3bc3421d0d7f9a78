"""The pool's side of one worker process: its messages, the end of its log, and why it died."""

import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Thread, Timer
from typing import Literal

from pydantic import BaseModel

from nasflow.common.devices import OPENMP_SPIN_LIMIT
from nasflow.records.curve import CurvePoint
from nasflow.records.trial import LOG_LINES, log_tail
from nasflow.search.recovery.retries import AttemptOutcome

# A trial fails after this many unexplained SIGKILLs. The limit is high because the trial may not be to blame: a kill by
# an administrator looks the same as a kill by an out-of-memory daemon.
MAX_KILLS = 20
IN_POD = "NASFLOW_IN_POD"  # the environment variable that is set inside a worker pod
SHOW_STACK = getattr(signal, "SIGUSR1", None)  # the signal that makes a worker print its stack; Windows lacks it


class Job(BaseModel):
    """A request from the pool to a worker process to evaluate one ticket."""

    ticket: str
    threads: int
    is_alone: bool = False  # whether the job must have its process to itself
    shares_device: bool = True  # If this is off, no other job runs on the device meanwhile.


class Message(BaseModel):
    """A report from a worker process to the pool. The pool's listener thread adds the kind `died`."""

    kind: Literal["ready", "computing", "waiting", "epoch", "done", "crowded", "error", "died"]
    ticket: str | None = None  # It is None while the process starts.
    point: CurvePoint | None = None
    error: str | None = None


class WorkerProcess:
    """The pool's handle on one worker process."""

    def __init__(
        self, location: str, slot: int, capacity: int, inbox: "SimpleQueue[tuple[WorkerProcess, Message]]"
    ) -> None:
        self.slot, self.capacity, self.inbox = slot, capacity, inbox
        self.is_ready = False
        self.jobs: dict[str, Job] = {}  # by ticket
        # `silence` is the hang timer: the seconds since the process last reported progress. It runs only while
        # `computing` holds a ticket, since a wait for the store or a compiler is not a hang.
        self.silence = 0.0
        self.computing: set[str | None] = set()
        self.hung_for: float | None = None  # the time limit that the process exceeded, if it was killed as hung
        self.log: deque[str] = deque(maxlen=LOG_LINES)
        self.oom_kills = oom_kills()
        # -P keeps the user's working directory off the import path. A new process session keeps Ctrl-C
        # from reaching the worker, so that the pool decides how to stop it.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "nasflow.worker.pool_process", location, str(slot), str(capacity)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
            env={**({} if "OMP_WAIT_POLICY" in os.environ else OPENMP_SPIN_LIMIT), **os.environ},
        )
        Thread(target=self._listen, daemon=True).start()

    def has_room_for(self, job: Job) -> bool:
        may_share = not any(each.is_alone for each in (job, *self.jobs.values()))
        return self.is_ready and len(self.jobs) < (self.capacity if may_share else 1)

    def begin(self, job: Job) -> None:
        """Send a job to the process."""
        if not self.jobs:
            self.oom_kills = oom_kills()
            self.log.clear()
        self.jobs[job.ticket] = job
        with suppress(OSError):  # if the process has died, the listener thread reports it
            print(job.model_dump_json(), file=self.process.stdin, flush=True)

    def end_as_hung(self, seconds: float) -> None:
        """Ask a hung process to print its stack, and kill it half a second later."""
        self.hung_for = seconds
        if SHOW_STACK:
            self.process.send_signal(SHOW_STACK)
        Timer(0.5, self.process.kill).start()

    def reap(self) -> None:
        """Kill the process and wait for it to exit."""
        assert self.process.stdin
        self.process.kill()
        with suppress(OSError):
            self.process.stdin.close()
        self.process.wait()

    def loss(self) -> AttemptOutcome:
        """Wait for the process to exit, and return why it died and how many attempts its trial gets."""
        code, log = self.process.wait(), log_tail(self.log)
        if self.hung_for:
            return AttemptOutcome(reason=f"it hung for {self.hung_for:g} s (budget.hang_seconds)", attempts=2, log=log)
        if code >= 0:
            return AttemptOutcome(reason=f"its process crashed with exit code {code}", log=log)
        if -code in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            return AttemptOutcome(reason="its process was told to stop", attempts=None)
        if -code != signal.SIGKILL:
            return AttemptOutcome(reason=f"its process crashed: {signal.strsignal(-code)}", log=log)
        if oom_kills() > self.oom_kills:
            # The trial gets a second attempt, because another process may have taken the memory.
            return AttemptOutcome(reason="it ran out of memory, and the kernel killed it", attempts=2, log=log)
        return AttemptOutcome(reason="its process was killed, perhaps for lack of memory", attempts=MAX_KILLS, log=log)

    def _listen(self) -> None:
        assert self.process.stdout and self.process.stderr
        echo = Thread(target=self._echo, args=(self.process.stderr,), daemon=True)
        echo.start()
        with self.process.stdout, self.process.stderr:
            for line in self.process.stdout:
                try:
                    message = Message.model_validate_json(line)
                except ValueError:  # the worker writes stack traces to the same pipe
                    self.log.append(line)
                    continue
                if message.point:
                    self.log.append(str(message.point))
                self.inbox.put((self, message))
            self.process.wait()
            echo.join()
        self.inbox.put((self, Message(kind="died")))

    def _echo(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.log.append(line)
            with suppress(OSError, ValueError):
                print(line, end="", file=sys.stderr, flush=True)


def oom_kills() -> int:
    """Return how many processes Linux's OOM killer has killed on this machine, in any container, or 0 if unknown."""
    with suppress(OSError, KeyError, ValueError):
        return int(dict(map(str.split, Path("/proc/vmstat").read_text().splitlines()))["oom_kill"])
    return 0
