"""How long a run that has done its own work waits for a tracker."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

ALLOWED_SECONDS = 1.0  # A healthy tracker takes a trial in less than this. Anything more counts as lateness.


class Patience(NamedTuple):
    """The limits, in seconds, at which the wait for a tracker ends. None stands for no limit."""

    silent: float  # This limits the lateness of one exchange with the tracker.
    late: float | None = None  # This limits the lateness of all the exchanges together.
    total: float | None = None  # This limits their whole time, even if none is late.


BRIEF = Patience(silent=4, late=6, total=30)  # This is for a run that someone is waiting for.
THOROUGH = Patience(silent=15)  # This is for a run that has nothing else left to do.


class Stopwatch:
    """Times one thread's exchanges with a tracker, so that another thread can decide to give up on them."""

    def __init__(self) -> None:
        self.current: tuple[float, float] | None = None  # These are the start and the allowance of an open exchange.
        self.late = self.total = 0.0

    def reset(self) -> None:
        """Forget the exchanges that have ended. An exchange that is still open keeps its start."""
        self.late = self.total = 0.0

    @contextmanager
    def exchange(self, extra_seconds: float = 0) -> Iterator[None]:
        """Time the block. `extra_seconds` allows for an exchange that is larger than one trial."""
        self.current = time.monotonic(), ALLOWED_SECONDS + extra_seconds
        try:
            yield
        finally:
            late, total = self._open_exchange()
            self.current = None
            self.late, self.total = self.late + late, self.total + total

    def exceeds(self, patience: Patience) -> bool:
        late, total = self._open_exchange()
        spent = (late, self.late + late, self.total + total)
        return any(limit is not None and seconds > limit for seconds, limit in zip(spent, patience, strict=True))

    def _open_exchange(self) -> tuple[float, float]:
        if not (current := self.current):
            return 0, 0
        seconds = time.monotonic() - current[0]
        return max(0, seconds - current[1]), seconds
