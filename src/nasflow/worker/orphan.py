"""Stopping a worker pod whose controller is gone, because ending a pipeline run leaves its Jobs running."""

import logging
import os
import signal
import time
from contextlib import suppress
from threading import Thread

from nasflow.errors import NasflowError
from nasflow.search.journal.heartbeat import read_heartbeat
from nasflow.store.base import Store

log = logging.getLogger(__name__)

CHECK_SECONDS = 60


def end_when_orphaned(store: Store, seconds: int) -> None:
    """Start a thread that sends this process SIGTERM once the search's heartbeat is older than `seconds`."""

    def watch() -> None:
        latest = time.time()
        while True:
            with suppress(NasflowError):
                if heartbeat := read_heartbeat(store):
                    latest = heartbeat.time
            if time.time() - latest > seconds:
                log.warning("the search is cancelled, or its controller has been silent for %s s", seconds)
                os.kill(os.getpid(), signal.SIGTERM)
                return
            time.sleep(min(CHECK_SECONDS, seconds / 4))

    Thread(target=watch, daemon=True).start()
