"""A helper process that cleans up after a worker, however the worker ends.

It runs as a module, and is given a folder. When its standard input closes, it kills the processes that the
worker's commands left behind, and deletes the worker's scratch folder.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil

# Every process that a command starts inherits this variable, even if it leaves the command's process group as
# torchrun's workers do. Its value is the scratch folder.
MARK = "_NASFLOW_WORKER"
MAX_SWEEPS = 100  # A process may fork while it is being killed, so the search for marked processes is repeated.


def scratch_folder(owner: object) -> Path:
    """Make a folder that is deleted when `owner` is freed or this process ends, even by SIGKILL."""
    folder = tempfile.mkdtemp(prefix="nasflow-worker-")
    janitor = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    weakref.finalize(owner, janitor.communicate)
    return Path(folder)


def kill_marked(folder: Path, older: Collection[int] = ()) -> None:
    """Kill the processes that carry this folder's mark, and their process groups. `older` lists pids to pass over."""
    for _ in range(MAX_SWEEPS):
        marked = [pid for pid in psutil.pids() if pid not in older and _mark_of(pid) == str(folder)]
        if not marked:
            return
        for pid in marked:
            with suppress(OSError):
                os.killpg(os.getpgid(pid), signal.SIGKILL)


def _mark_of(pid: int) -> str | None:
    with suppress(psutil.Error, OSError):
        return psutil.Process(pid).environ().get(MARK)
    return None


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # The worker needs its folder to save a checkpoint.
    sys.stdin.read()
    kill_marked(Path(sys.argv[1]))
    shutil.rmtree(sys.argv[1], ignore_errors=True)
