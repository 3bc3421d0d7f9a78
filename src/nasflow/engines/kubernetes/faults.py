"""When faults of the set-up are reason to stop. They are no trial's own, so nothing else ends their retries."""

import time
from collections import Counter

RECENT_SECONDS = 30
MAX_WASTED_TRAININGS = 3  # of one trial


class ChildrenCannotRunError(Exception):
    pass


class Faults:
    def __init__(self, patience: float) -> None:
        self.patience = patience
        self.first: float | None = None  # of an unbroken series, on the monotonic clock
        self.latest = 0.0
        self.reason = ""
        self.wasted: Counter[int] = Counter()

    def clear(self) -> None:
        self.first = None

    def recent(self) -> list[str]:
        is_recent = self.first is not None and time.monotonic() - self.latest < RECENT_SECONDS / 2
        return [self.reason] if is_recent else []

    def note(self, reason: str, longest_run: float) -> None:
        """One bad node or a registry's bad minute is waited out. A lasting fault with no child at work is not."""
        now = time.monotonic()
        if (
            self.first is None
            or self._is_at_work(longest_run)
            or now - self.latest > max(self.patience, RECENT_SECONDS)
        ):
            self.first = now
        self.latest, self.reason = now, reason
        if now - self.first > self.patience:
            raise ChildrenCannotRunError(reason)

    def note_ending(self, reason: str, trial: int, seconds_run: float) -> None:
        """For a fault that comes only after the work, such as a result that cannot be written."""
        self.wasted[trial] += self._is_at_work(seconds_run)
        if self.wasted[trial] >= MAX_WASTED_TRAININGS:
            raise ChildrenCannotRunError(reason)

    def _is_at_work(self, seconds_run: float) -> bool:
        return seconds_run > self.patience / 2
