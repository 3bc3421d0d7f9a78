"""Keeping freed memory for the next step. glibc would return it, and a step would spend a quarter on page faults."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


@contextmanager
def reusing_memory() -> Iterator[None]:
    """At the end what is free goes back to the system, so that one large child does not weigh on the next."""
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
