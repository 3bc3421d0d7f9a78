"""Keeping one tracker up to date with a search, through the tracker's failures."""

from collections.abc import Callable
from pathlib import Path
from threading import Event

from nasflow.records.trial import Result
from nasflow.search.journal.gaps import steps_named
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import read_manifest
from nasflow.store import open_store
from nasflow.tracking.patience import Stopwatch
from nasflow.tracking.runs import SearchRun, Tracker, TrialRun, search_run, trial_run

POLL_SECONDS = 1
MAX_PAUSE_SECONDS = 60  # The pause after a failure doubles up to this.
# A healthy tracker lists its runs, and takes a model, at least this quickly.
RUNS_PER_SECOND, BYTES_PER_SECOND = 100, 10**6
FIRST_UPLOAD_SECONDS = 10  # MLflow's client and server both load more code for their first upload.


class Feed:
    """Follows a search's journal, and sends a tracker what it lacks."""

    def __init__(
        self,
        location: str,
        connect: Callable[[SearchRun], Tracker],
        export: Callable[[int], Path | None],
        stopwatch: Stopwatch,
    ) -> None:
        """`export` returns the folder of a trial's exported model, or None if the model cannot be exported."""
        self.connect, self.export, self.stopwatch = connect, export, stopwatch
        self.store = open_store(location, is_known=True)
        self.manifest, self.journal = read_manifest(self.store), Journal(self.store)
        self.tracker: Tracker | None = None
        self.sent: dict[int, Result] = {}

    def follow(self, finishing: Event, on_failure: Callable[[Exception], None]) -> None:
        """Send results as they come until `finishing` is set. Then send the rest, and raise any error in doing so."""
        pause = POLL_SECONDS
        while not finishing.is_set():
            try:
                self.catch_up()
                pause = POLL_SECONDS
            except Exception as error:
                if not finishing.is_set():
                    on_failure(error)
                # A failed request may have taken effect, so the tracker is asked afresh what it has.
                self.tracker, pause = None, min(2 * pause, MAX_PAUSE_SECONDS)
            finishing.wait(pause)
        self.catch_up()
        self._conclude()

    def catch_up(self) -> None:
        self.journal.catch_up()
        if not self.journal.head.step:  # A search takes its id from its first step.
            return
        tracker = self.tracker or self._connected()
        for id, result in self.journal.ledger.results.items():
            if self.sent.get(id) is not result:
                run = self._run(id)
                with self.stopwatch.exchange():
                    tracker.send(run)
                self.sent[id] = result

    def _conclude(self) -> None:
        """Send the outcome and the winners' models, if the search has ended."""
        if not (ending := self.journal.ledger.ending) or not (tracker := self.tracker):
            return
        winners = [self._run(id) for id in ending.winners]
        with self.stopwatch.exchange():
            tracker.set_outcome("finished" if winners else "failed", next(iter(winners), None))
        for run in winners:
            if not tracker.has_model(run) and (folder := self.export(run.id)):
                size = sum(path.lstat().st_size for path in folder.rglob("*"))
                with self.stopwatch.exchange(FIRST_UPLOAD_SECONDS + size / BYTES_PER_SECOND):
                    tracker.send_model(run, folder)

    def _connected(self) -> Tracker:
        ledger = self.journal.ledger
        first_step = next(iter(steps_named(self.store, "journal")), self.journal.head.epoch)
        search = search_run(self.manifest, self.store.location, first_step, list(ledger.results.values()))
        with self.stopwatch.exchange(len(ledger.results) / RUNS_PER_SECOND):
            tracker = self.connect(search)
            if not ledger.ending:
                tracker.set_outcome("running", None)
        self.tracker, self.sent = tracker, {}
        return tracker

    def _run(self, id: int) -> TrialRun:
        ledger = self.journal.ledger
        return trial_run(self.manifest, ledger.trials[id], ledger.results[id])
