"""This process's peak memory."""

import re
import resource
from pathlib import Path


def peak_resident_bytes() -> int:
    """Return the peak resident size. On Linux getrusage would include the parent's peak, which survives an exec."""
    if (status := Path("/proc/self/status")).exists():
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
