"""Delaying SIGTERM until a checkpoint has been saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Terminated(KeyboardInterrupt):
    """The interruption that SIGTERM causes. It unwinds the stack as Ctrl-C does."""


@contextmanager
def sigterm_held(interrupt: bool) -> Iterator[threading.Event]:
    """Delay the usual effect of SIGTERM until the block ends.

    The signal sets the yielded event and, with `interrupt`, raises Terminated in the block. Outside the main thread the
    signal is not delayed.
    """
    received = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield received
        return

    def receive(*_: object) -> None:
        if not received.is_set():
            received.set()
            if interrupt:
                raise Terminated

    previous_handler = signal.signal(signal.SIGTERM, receive)
    try:
        yield received
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
        if received.is_set():
            signal.raise_signal(signal.SIGTERM)
