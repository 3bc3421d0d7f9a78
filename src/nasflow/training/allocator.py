"""Making glibc keep freed memory for the next training step.

By default glibc returns the memory to the system, and a step then spends a quarter of its time on page faults.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# These are the numbers of two `mallopt` parameters, from glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Make glibc keep freed memory for reuse, and release the free memory when the block ends.

    The release stops one large network from inflating the memory use of the next trial.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    try:
        yield
    finally:
        libc.malloc_trim(0)
