"""Stopping the search when a cluster problem blocks every trial.

Such a fault is not counted against any trial, so no other limit would end the retries.
"""

import time
from collections import Counter

RECENT_SECONDS = 30  # Faults at most this far apart belong to one series. A fault is reported for half this long.
MAX_WASTED_TRAININGS = 3  # The search stops once faults have ended this many long-running pods of one trial.


class ChildrenCannotRunError(Exception):
    """The error raised when a lasting cluster problem keeps trials from running."""

    pass


class Faults:
    """Tracks cluster faults, and raises `ChildrenCannotRunError` when they last longer than `patience` seconds."""

    def __init__(self, patience: float) -> None:
        self.patience = patience
        # The current series of faults began at `series_start`. That and `latest_time` are on the monotonic clock.
        self.series_start: float | None = None
        self.latest_time = 0.0
        self.reason = ""
        self.wasted_by_trial: Counter[int] = Counter()

    def clear(self) -> None:
        """End the current series of faults."""
        self.series_start = None

    def recent(self) -> list[str]:
        """Return the latest fault's reason in a list, or an empty list if no fault is recent."""
        is_recent = self.series_start is not None and time.monotonic() - self.latest_time < RECENT_SECONDS / 2
        return [self.reason] if is_recent else []

    def note(self, reason: str, longest_run: float) -> None:
        """Record a fault, and raise if faults have lasted longer than `patience` while no child was training.

        A passing fault, such as one bad node or a short registry outage, is waited out. `longest_run` is the number of
        seconds for which the longest-running child has run.
        """
        now = time.monotonic()
        if (
            self.series_start is None
            or self._has_run_long(longest_run)
            or now - self.latest_time > max(self.patience, RECENT_SECONDS)
        ):
            self.series_start = now
        self.latest_time, self.reason = now, reason
        if now - self.series_start > self.patience:
            raise ChildrenCannotRunError(reason)

    def record_wasted_training(self, reason: str, trial: int, seconds_run: float) -> None:
        """Record a fault that ended a pod, and raise if such faults have wasted too many trainings of the trial.

        This catches a fault that comes only after training, such as a result that cannot be written.
        """
        if self._has_run_long(seconds_run):
            self.wasted_by_trial[trial] += 1
        if self.wasted_by_trial[trial] >= MAX_WASTED_TRAININGS:
            raise ChildrenCannotRunError(reason)

    def _has_run_long(self, seconds_run: float) -> bool:
        """Check whether a pod has run long enough to be regarded as training rather than failing at start-up."""
        return seconds_run > self.patience / 2
