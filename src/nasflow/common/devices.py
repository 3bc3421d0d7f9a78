"""The cores, threads and GPUs that this process may use."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from nasflow.errors import NasflowError

# Torch's OpenMP threads wait for each other by spinning. With the default of 300,000 spins, training is 25 times slower
# when another process occupies one core. The variable must be set before torch is imported.
OPENMP_SPIN_LIMIT = {"GOMP_SPINCOUNT": "3000"}


def visible_gpus() -> list[str]:
    """Return the GPUs as CUDA_VISIBLE_DEVICES names them."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in map(str.strip, listed.split(",")) if name not in ("", "-1")]
    return [*map(str, range(_installed_count()))]


def checked_device() -> str:
    """Name the devices that workers will train on, or raise an error if torch cannot use a visible GPU.

    The check has a process of its own, so that this one holds none of a GPU's memory.
    """
    if not visible_gpus():
        return "the CPU"
    check = subprocess.run([sys.executable, "-P", "-m", "nasflow.training.gpu"], capture_output=True, text=True)
    if check.returncode:
        raise NasflowError(check.stdout.strip() or f"the check of the GPU crashed: {check.stderr.strip()[-300:]}")
    return check.stdout.strip()


@cache
def _installed_count() -> int:
    try:
        listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return 0
    return sum(line.startswith("GPU ") for line in listing.splitlines())


def usable_cores() -> int:
    """Return the number of cores that this process's CPU affinity and cgroup quotas allow."""
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min([affinity, *cgroup_quotas()])))


def thread_count(workers: int = 1) -> int:
    """Return the number of threads for each of `workers` processes.

    Torch's default is the node's core count, which gets a pod with a CPU limit throttled.
    """
    share = max(1, usable_cores() // workers)
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(share, int(asked)) if asked.isdecimal() and int(asked) > 0 else share


def cgroup_quotas(root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> list[float]:
    """Return the CPU limits, in cores, of this process's cgroup and its ancestors, for cgroup version 1 or 2."""
    quotas = []
    for line in _read_or_empty(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        folder = Path(group.lstrip("/"))
        for level in (folder, *folder.parents):
            if controllers:
                words = [
                    _read_or_empty(root / "cpu" / level / name) for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")
                ]
            else:
                words = _read_or_empty(root / level / "cpu.max").split()
            if len(words) == 2 and all(word.isdecimal() for word in words):  # "max" or -1 means no limit.
                quotas.append(int(words[0]) / int(words[1]))
    return quotas


def _read_or_empty(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
