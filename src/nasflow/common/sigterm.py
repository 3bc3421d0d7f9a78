"""Putting SIGTERM off until there is a checkpoint."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Terminated(KeyboardInterrupt):
    pass


@contextmanager
def sigterm_held(interrupt: bool) -> Iterator[threading.Event]:
    """The signal sets the event, and may interrupt the block. It takes its usual effect when the block ends."""
    received = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield received
        return

    def receive(*_: object) -> None:
        if not received.is_set():
            received.set()
            if interrupt:
                raise Terminated

    usual = signal.signal(signal.SIGTERM, receive)
    try:
        yield received
    finally:
        signal.signal(signal.SIGTERM, usual)
        if received.is_set():
            signal.raise_signal(signal.SIGTERM)
