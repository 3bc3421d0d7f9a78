"""Stopping the search when a cluster problem blocks every trial.

Such a fault is not counted against any trial, so no other limit would end the retries.
"""

import time
from collections import Counter

RECENT_SECONDS = 30
MAX_WASTED_TRAININGS = 3  # per trial


class ChildrenCannotRunError(Exception):
    """The error raised when a lasting cluster problem keeps trials from running."""

    pass


class Faults:
    """Tracks cluster faults, and raises `ChildrenCannotRunError` when they last longer than `patience` seconds."""

    def __init__(self, patience: float) -> None:
        self.patience = patience
        self.first: float | None = None  # when the current series of faults began, on the monotonic clock
        self.latest = 0.0
        self.reason = ""
        self.wasted: Counter[int] = Counter()

    def clear(self) -> None:
        """End the current series of faults."""
        self.first = None

    def recent(self) -> list[str]:
        """Return the latest fault's reason in a list, or an empty list if no fault is recent."""
        is_recent = self.first is not None and time.monotonic() - self.latest < RECENT_SECONDS / 2
        return [self.reason] if is_recent else []

    def note(self, reason: str, longest_run: float) -> None:
        """Record a fault, and raise if faults have lasted longer than `patience` while no child was training.

        A passing fault, such as one bad node or a short registry outage, is waited out. `longest_run` is the number of
        seconds for which the longest-running child has run.
        """
        now = time.monotonic()
        if (
            self.first is None
            or self._has_run_long(longest_run)
            or now - self.latest > max(self.patience, RECENT_SECONDS)
        ):
            self.first = now
        self.latest, self.reason = now, reason
        if now - self.first > self.patience:
            raise ChildrenCannotRunError(reason)

    def record_wasted_training(self, reason: str, trial: int, seconds_run: float) -> None:
        """Record a fault that ended a pod, and raise if such faults have wasted too many trainings of the trial.

        This catches a fault that comes only after training, such as a result that cannot be written.
        """
        if self._has_run_long(seconds_run):
            self.wasted[trial] += 1
        if self.wasted[trial] >= MAX_WASTED_TRAININGS:
            raise ChildrenCannotRunError(reason)

    def _has_run_long(self, seconds_run: float) -> bool:
        return seconds_run > self.patience / 2
