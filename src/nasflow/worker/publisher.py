"""Publishing a running attempt's curve and log to the store, where `nasflow ui` reads them."""

import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread
from typing import Self

from nasflow.errors import NasflowError
from nasflow.records.curve import Curve, CurvePoint
from nasflow.records.storage import write_record
from nasflow.search.journal.tickets import Ticket
from nasflow.search.transcripts import Transcript, log_key
from nasflow.search.weights import progress_key
from nasflow.store.base import Store

# The pause between two writes is a share of the attempt's age, so that long trainings put little load on the store.
MIN_PAUSE_SECONDS, MAX_PAUSE_SECONDS, PAUSE_SHARE = 1, 30, 0.05
CLOSING_SECONDS = 1  # The worker waits this long for the last request. The controller deletes what is left behind.
MAX_POINTS = 500

LogReader = Callable[[], str | None]


class Publisher:
    """Writes an attempt's transcript from a thread, so that a slow or broken store never delays the training.

    Leaving the `with` block deletes the transcript. An attempt that ends within the first pause writes nothing.
    """

    def __init__(self, store: Store, ticket: Ticket) -> None:
        self.store, self.ticket = store, ticket
        self.points: list[CurvePoint] = []
        self.read_log: LogReader = lambda: None
        self.ended, self.thread = Event(), Thread(target=self._publish, daemon=True)

    def __enter__(self) -> Self:
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.ended.set()
        self.thread.join(CLOSING_SECONDS)

    def add(self, point: CurvePoint) -> None:
        while self.points and self.points[-1].epoch > point.epoch:  # A command that starts again repeats its epochs.
            self.points.pop()
        self.points.append(point)

    def follow_log(self, read_log: LogReader) -> None:
        self.read_log = read_log

    def keep_log(self) -> None:
        """Store the log for good, if there is one. It stays out of the result so that the journal stays small."""
        if log := self.read_log():
            with suppress(NasflowError):
                write_record(self.store, log_key(self.ticket), Transcript(log=log, has_ended=True))

    def _publish(self) -> None:
        key, started, written, has_tried = progress_key(*self.ticket), time.monotonic(), None, False
        pause: float = MIN_PAUSE_SECONDS
        while not self.ended.wait(pause):
            points = self.points[:: -(len(self.points) // MAX_POINTS + 1)][::-1]  # Thinning keeps the latest point.
            transcript = Transcript(curve=Curve().extended(*points), log=self.read_log())
            if transcript != written and (points or transcript.log):
                has_tried = True
                with suppress(NasflowError):
                    write_record(self.store, key, transcript)
                    written = transcript
            pause = min(max(MIN_PAUSE_SECONDS, PAUSE_SHARE * (time.monotonic() - started)), MAX_PAUSE_SECONDS)
        if has_tried:
            with suppress(NasflowError):
                self.store.delete(key)
