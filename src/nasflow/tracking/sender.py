"""The main program of the sender: `python -m nasflow.tracking.sender`.

Its standard input brings an order, and later a line that tells it to finish. Its standard output takes its messages.
"""

import math
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Event, Thread

from nasflow.spec.tracking import uri_secrets, without_secrets
from nasflow.tracking.feed import Feed
from nasflow.tracking.launch import Order
from nasflow.tracking.models import Models
from nasflow.tracking.patience import Stopwatch
from nasflow.tracking.runs import SearchRun, Tracker

TITLES = {"mlflow": "MLflow", "tensorboard": "TensorBoard"}
LATER = "run the same command again to send the rest"
QUIET_SECONDS = 5  # The user is told of any longer wait.


class Sender:
    """Feeds each tracker from a thread of its own, so that a tracker that hangs does not hold up the other."""

    def __init__(self, order: Order) -> None:
        self.order, self.finishing = order, Event()
        self.output = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace")
        os.dup2(2, 1)  # MLflow prints a link for every run.
        self.warned: set[str] = set()
        self.models = Models(order.search, self._say)

    def run(self) -> None:
        """Feed the trackers until told to finish, and then for as long as the order's patience lasts."""
        watches = {name: Stopwatch() for name in TITLES if getattr(self.order, name)}
        threads = {name: Thread(target=self._feed, args=(name, watch), daemon=True) for name, watch in watches.items()}
        for thread in threads.values():
            thread.start()
        self.finishing.wait()
        for watch in watches.values():
            watch.reset()
        quiet_until = time.monotonic() + QUIET_SECONDS
        while threads and self.order.patience:
            for name, thread in list(threads.items()):
                if not thread.is_alive():
                    del threads[name]
                elif watches[name].exceeds(self.order.patience):
                    self._say(f"warning: {self._title(name)} is too slow to wait for; {LATER}")
                    del threads[name]
            if threads and time.monotonic() > quiet_until:
                self._say(f"sending the rest to {' and '.join(map(self._title, threads))}")
                quiet_until = math.inf
            time.sleep(0.02)

    def listen(self) -> None:
        """Wait for the word to finish. If the run dies, end at once, or a resumed run's sender would race this one."""
        for _ in sys.stdin:
            self.finishing.set()
        self.exit()

    def exit(self) -> None:
        """End the process without waiting for any thread."""
        self.models.discard()
        os._exit(0)

    def _feed(self, name: str, stopwatch: Stopwatch) -> None:
        def on_failure(error: Exception) -> None:
            if name not in self.warned:
                self.warned.add(name)
                self._say(f"warning: cannot send to {self._title(name)}: {self._cause(error)}; the search goes on")

        try:
            connect = partial(_tracker_class(name), getattr(self.order, name))
            Feed(self.order.search, connect, self.models.folder, stopwatch).follow(self.finishing, on_failure)
        except Exception as error:
            self._say(f"warning: cannot send to {self._title(name)}: {self._cause(error)}; {LATER}")

    def _title(self, name: str) -> str:
        return f"{TITLES[name]} at {without_secrets(getattr(self.order, name))}"

    def _cause(self, error: BaseException) -> str:
        """Describe an error in one short line that holds no password."""
        text, inner = str(error), error.__cause__ or error.__context__
        while inner and type(error).__name__ == "MlflowException":  # MLflow buries a refused connection in four layers.
            text = inner.strerror or text if isinstance(inner, OSError) else text
            inner = inner.__cause__ or inner.__context__
        for secret in uri_secrets(self.order.mlflow or ""):
            text = text.replace(secret, "***")
        return " ".join(text.split())[:300] or type(error).__name__

    def _say(self, line: str) -> None:
        with suppress(OSError):
            self.output.write(f"{line}\n")
            self.output.flush()


def _tracker_class(name: str) -> Callable[[str, SearchRun], Tracker]:
    if name == "mlflow":
        from nasflow.tracking.to_mlflow import MlflowTracker

        return MlflowTracker
    from nasflow.tracking.to_tensorboard import TensorBoardTracker

    return TensorBoardTracker


if __name__ == "__main__":
    sender = Sender(Order.model_validate_json(sys.stdin.readline()))
    Thread(target=sender.listen, daemon=True).start()
    sender.run()
    sender.exit()
