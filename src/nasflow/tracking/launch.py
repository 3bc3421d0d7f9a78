"""The engines' side of tracking: checking the extras, and starting and stopping the sender."""

import logging
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from threading import Thread

from pydantic import BaseModel

from nasflow.errors import InputError, printable
from nasflow.spec.tracking import Tracking
from nasflow.store.base import Store
from nasflow.tracking.patience import BRIEF, THOROUGH, Patience

log = logging.getLogger(__name__)

EXIT_SECONDS = 0.5


class Order(BaseModel):
    """What the sender is told on its standard input, where no other process can read a password."""

    search: str
    mlflow: str | None
    tensorboard: str | None
    patience: Patience | None


def require_extras(tracking: Tracking) -> None:
    """Raise InputError if a tracker is turned on and its package is not installed."""
    if missing := [name for name in tracking.names if not _is_installed(name)]:
        keys = " and ".join(f"tracking.{name}" for name in missing)
        extras = ",".join(missing)
        raise InputError(f"an extra is missing for {keys}; in nasflow's folder, run: pip install '.[{extras}]'")


@contextmanager
def tracked(store: Store, tracking: Tracking, patience: Patience | None = BRIEF) -> Iterator[None]:
    """Send a search's trials to its trackers while the block runs.

    `patience` bounds the wait for the last of them after the block. With None, or after an exception, there is no wait.
    """
    if not tracking.names or not (sender := _started_sender()):
        yield
        return
    assert sender.stdin and sender.stdout
    relay = Thread(target=_relay, args=(sender.stdout,), daemon=True)
    relay.start()
    order = Order(search=store.location, mlflow=tracking.mlflow, tensorboard=tracking.tensorboard, patience=patience)
    try:
        _tell(sender, order.model_dump_json())
        yield
        if patience:
            _tell(sender, "finish")
            if code := sender.wait():
                log.warning("warning: tracking stopped with exit code %s; run the same command to send the rest", code)
    finally:
        with suppress(OSError, subprocess.TimeoutExpired):
            sender.stdin.close()  # The sender then deletes its temporary files and exits.
            sender.wait(EXIT_SECONDS)
        sender.kill()
        sender.wait()
        relay.join(EXIT_SECONDS)


def send_missing(store: Store, tracking: Tracking) -> None:
    """Send whatever the trackers lack of a search, for as long as they keep answering."""
    with tracked(store, tracking, THOROUGH):
        pass


def _is_installed(module: str) -> bool:
    with suppress(ImportError):
        found = find_spec(module)
        return bool(found and found.origin)  # A folder of logs with the module's name has no origin.
    return False


def _started_sender() -> "subprocess.Popen[str] | None":
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "nasflow.tracking.sender"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # The libraries' own messages may quote a password.
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        log.warning("warning: going on without tracking, whose process cannot start: %s", error.strerror)
        return None


def _tell(sender: "subprocess.Popen[str]", line: str) -> None:
    with suppress(OSError):  # If the sender has died, its exit code says so.
        print(line, file=sender.stdin, flush=True)


def _relay(lines: Iterable[str]) -> None:
    for line in lines:
        log.warning("%s", printable(line.rstrip()))
