"""Retrying requests during an outage of the store, while failing quickly on a wrong setting."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from nasflow.errors import InputError, NasflowError, StoreError

log = logging.getLogger(__name__)

PATIENCE_VARIABLE = "NASFLOW_S3_PATIENCE"
OUTAGE_SECONDS = 120  # By default, requests are retried for this long once the store has answered before.
FIRST_CONTACT_SECONDS = 2  # Requests are retried for only this long if the store has never answered.
MAX_PAUSE_SECONDS = 5

T = TypeVar("T")


class NoAnswerError(StoreError):
    """A request got no answer, or an answer that did not come from an S3 server."""


class Backoff:
    """Retries failed requests with growing pauses: briefly before the store's first answer, and for longer after it."""

    def __init__(self, settings: Mapping[str, str], is_known: bool) -> None:
        """Read the time limit from `settings`. `is_known` says that another process has already reached the store."""
        given = settings.get(PATIENCE_VARIABLE, "").strip() or str(OUTAGE_SECONDS)
        if not given.isdecimal():
            raise InputError(f"{PATIENCE_VARIABLE} must be a whole number of seconds, not {given[:20]!r}")
        self.seconds, self.has_answered = int(given), is_known
        self.allowed: set[str] = set()  # These actions, such as "read" or "write", have succeeded before.

    def retried(self, action: str, request: Callable[[], T]) -> T:
        """Call `request` until it succeeds or time runs out.

        An `InputError`, such as denied access or a missing bucket, is retried only if `action` has succeeded before.
        """
        started, pause, has_warned = time.monotonic(), 0.1, False
        while True:
            try:
                answer = request()
            except NasflowError as error:
                waited = time.monotonic() - started
                # A server that is starting may deny for a moment what it allowed before.
                if isinstance(error, InputError) and action not in self.allowed:
                    raise
                if not self.has_answered and waited > FIRST_CONTACT_SECONDS:
                    raise (InputError if isinstance(error, NoAnswerError) else StoreError)(str(error)) from error
                if self.has_answered and waited >= self.seconds:
                    raise StoreError(f"after {waited:.0f} s of trying, {error}. Nothing stored is lost") from error
                if waited > FIRST_CONTACT_SECONDS and not has_warned:
                    log.warning("waiting up to %s s for the store: %s", self.seconds, error)
                    has_warned = True
                time.sleep(pause)
                pause = min(2 * pause, MAX_PAUSE_SECONDS)
            else:
                self.has_answered = True
                self.allowed.add(action)
                return answer
