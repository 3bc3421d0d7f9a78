"""One run of the user's command: its process, its log, and ending everything that it started."""

import os
import re
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from threading import Event, Thread
from typing import Self, cast

import psutil

from nasflow.records.trial import log_tail
from nasflow.spaces.custom.command.masking import masked_stream
from nasflow.spaces.custom.janitor import MARK, kill_marked

CHUNK_BYTES = 8192
KEPT_BYTES = 2**16  # This much of the end of the command's output is kept for its log.
GRACE_SECONDS = 2  # The processes that outlive the command get this long to end.
BUSY_SHARE = 0.1  # A process that uses more of a core than this is at work.
PYTHON_SCRIPT = re.compile(r"[\w.-]+\.py\b")  # A line for `sh -c` may name a script that is not listed as code.
TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x0c\x0e-\x1f\x7f-\x9f]")


class CommandProcess:
    """A running command. Leaving the `with` block kills every process that the command started."""

    def __init__(
        self, arguments: Sequence[str], folder: Path | None, variables: Mapping[str, str], scratch: Path, echo: bool
    ) -> None:
        """Start the command in `folder`. With `echo`, its output is also copied to standard error."""
        self.arguments, self.scratch, self.older = [*arguments], scratch, set(psutil.pids())
        self.output: deque[int] = deque(maxlen=KEPT_BYTES)
        self.written = 0  # This counts the chunks of output, as a sign of life.
        self.ended = Event()
        self.process = subprocess.Popen(
            arguments,
            cwd=folder,
            env={**variables, MARK: str(scratch)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self.reader = Thread(target=self._read, args=(variables, echo), daemon=True)
        self.reader.start()
        Thread(target=self._wait, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._signal(signal.SIGKILL)
        kill_marked(self.scratch, self.older)
        self.ended.wait()
        self.reader.join(1)

    def terminate(self, seconds: float) -> None:
        """Send SIGTERM, and give the command this long to save its work and exit."""
        self._signal(signal.SIGTERM)
        self.ended.wait(seconds)

    def working_leftovers(self, scripts: Collection[str]) -> list[str]:
        """Give the processes that outlive the command a moment to end, and name those that are still at work.

        A process is at work if it keeps a core busy, or runs the command itself or one of the user's `scripts`.
        Any other is a helper, such as a log viewer.
        """
        before = {each: seconds for each, (_, seconds) in self._leftovers().items()}
        deadline = time.monotonic() + GRACE_SECONDS
        while (left := self._leftovers()) and time.monotonic() < deadline:
            time.sleep(GRACE_SECONDS / 40)
        names = {Path(script).name for script in [*scripts, *PYTHON_SCRIPT.findall(" ".join(self.arguments))]}
        return [
            " ".join(arguments)
            for each, (arguments, seconds) in left.items()
            if seconds - before.get(each, 0) > BUSY_SHARE * GRACE_SECONDS
            or arguments[1:] == self.arguments[1:] != []
            or names & {Path(argument).name for argument in arguments}
        ]

    def has_leftovers(self) -> bool:
        return bool(self._leftovers())

    def log(self) -> str | None:
        text = bytes(self.output.copy()).decode(errors="replace")
        return log_tail(TERMINAL_CODES.sub("", text).splitlines())

    def _leftovers(self) -> dict[int, tuple[list[str], float]]:
        """Return the arguments and the processor time of each live process that the command started, by its id."""
        found = {}
        for pid in set(psutil.pids()) - self.older:
            with suppress(psutil.Error, OSError):
                each = psutil.Process(pid)
                is_own = os.getsid(pid) == self.process.pid or each.environ().get(MARK) == str(self.scratch)
                if is_own and each.status() != psutil.STATUS_ZOMBIE:
                    found[pid] = each.cmdline(), sum(each.cpu_times()[:4])
        return found

    def _signal(self, number: int) -> None:
        with suppress(OSError):
            os.killpg(self.process.pid, number)

    def _wait(self) -> None:
        self.process.wait()
        self.ended.set()

    def _read(self, variables: Mapping[str, str], echo: bool) -> None:
        with cast(BufferedReader, self.process.stdout) as pipe:
            for chunk in masked_stream(iter(lambda: pipe.read1(CHUNK_BYTES), b""), variables):
                self.output.extend(chunk)
                self.written += 1
                if echo:
                    with suppress(OSError, ValueError):
                        print(chunk.decode(errors="replace"), end="", file=sys.stderr, flush=True)
