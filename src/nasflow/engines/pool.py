"""A pool of warm worker processes. One that dies is replaced, and takes only its own job with it."""

import subprocess
import sys
from collections import deque
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import Literal, Self

from pydantic import BaseModel

from nasflow.errors import NasflowError
from nasflow.trial import CurvePoint

MAX_FAILED_STARTS = 10  # in a row


class Job(BaseModel):
    ticket: str
    threads: int


class Message(BaseModel):
    kind: Literal["ready", "epoch", "done", "error", "died"]
    point: CurvePoint | None = None
    error: str | None = None


class Pool:
    def __init__(self, location: str, size: int) -> None:
        self.location = location
        self.inbox: SimpleQueue[tuple[int, Message]] = SimpleQueue()
        self.processes = [self._start(slot) for slot in range(size)]
        self.idle: list[int] = []
        self.waiting: deque[Job] = deque()
        self.running: dict[int, Job] = {}
        self.failed_starts = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            process.kill()
        for process in self.processes:
            _reap(process)

    def add(self, job: Job) -> None:
        self.waiting.append(job)

    def next_message(self) -> tuple[Job, Message]:
        """Each job gives its epochs, and then `done` or `died`."""
        while True:
            while self.waiting and self.idle:
                slot = self.idle.pop()
                self.running[slot] = self.waiting.popleft()
                self._send(slot, self.running[slot])
            slot, message = self.inbox.get()
            match message.kind:
                case "error":
                    raise NasflowError(message.error)
                case "ready":
                    self.failed_starts = 0
                    self.idle.append(slot)
                case "epoch":
                    return self.running[slot], message
                case "done":
                    self.idle.append(slot)
                    return self.running.pop(slot), message
                case "died":
                    self._replace(slot, was_ready=slot in self.running or slot in self.idle)
                    if slot in self.running:
                        return self.running.pop(slot), message

    def _start(self, slot: int) -> "subprocess.Popen[str]":
        # -P keeps the user's working directory off the import path. In a session of its own, a worker
        # does not see Ctrl-C: the pool ends it.
        command = [sys.executable, "-P", "-m", "nasflow.engines.pool_process", self.location, str(slot)]
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8", start_new_session=True
        )
        Thread(target=self._listen, args=(slot, process), daemon=True).start()
        return process

    def _listen(self, slot: int, process: "subprocess.Popen[str]") -> None:
        assert process.stdout
        with process.stdout:
            for line in process.stdout:
                with suppress(ValueError):  # a line cut short by its death
                    self.inbox.put((slot, Message.model_validate_json(line)))
        code = process.wait()
        self.inbox.put((slot, Message(kind="died", error=f"signal {-code}" if code < 0 else f"exit code {code}")))

    def _send(self, slot: int, job: Job) -> None:
        with suppress(OSError):  # its listener reports the death
            print(job.model_dump_json(), file=self.processes[slot].stdin, flush=True)

    def _replace(self, slot: int, was_ready: bool) -> None:
        _reap(self.processes[slot])
        self.failed_starts += not was_ready
        if self.failed_starts >= MAX_FAILED_STARTS:
            raise NasflowError("the workers keep dying as they start; if memory is short, lower budget.parallel")
        if slot in self.idle:
            self.idle.remove(slot)
        self.processes[slot] = self._start(slot)


def _reap(process: "subprocess.Popen[str]") -> None:
    assert process.stdin
    with suppress(OSError):
        process.stdin.close()
    process.wait()
