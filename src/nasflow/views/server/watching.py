"""Keeping the searches of a store in memory, so that a refresh reads only the steps that are new."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import NamedTuple
from zlib import crc32

from markupsafe import Markup

from nasflow.errors import InputError, NasflowError, printable
from nasflow.records.metric import Metric
from nasflow.records.outputs import Status
from nasflow.records.storage import TOMBSTONE, half_deleted
from nasflow.search.journal.journal import Journal, current_epoch
from nasflow.search.journal.ledger import SUBMITTED
from nasflow.search.manifest import MANIFEST, Manifest, read_manifest
from nasflow.search.status import search_status
from nasflow.searches.catalogue import searches_in
from nasflow.searches.observe import statuses
from nasflow.store.base import Store, in_parallel
from nasflow.store.nested import store_inside
from nasflow.views.html.page import results_html

log = logging.getLogger(__name__)

MAX_FOLDER_BYTES = 255
SECONDS_PER_TRIAL = 0.0005  # A status is slow to compute for many trials, so it is kept this long for each.


class NotFoundError(InputError):
    """The store has no such search or trial."""


class Watched:
    """One search as of its latest refresh."""

    def __init__(self, store: Store, checksum: int) -> None:
        """Read the search. `checksum` is that of its manifest, and shows later whether the manifest has changed."""
        self.checksum = checksum
        self.manifest: Manifest = read_manifest(store)
        self.journal = Journal(store)
        self._update_status()
        self.rendered = "", Markup()

    @property
    def version(self) -> str:
        """A name that changes whenever the report's results do."""
        return f"{self.journal.next_attempt}-{self.checksum}-{self.status['state']}"

    def refresh(self) -> None:
        if (journal := self.journal).ledger.ending:  # A finished search changes only when a new run claims it.
            return
        step = journal.head.step
        journal.catch_up()
        if journal.head.step != step or time.monotonic() >= self.status_expires:
            self._update_status()

    def results(self, link: str) -> Markup:
        if self.rendered[0] != self.version:
            self.rendered = self.version, results_html(self.manifest, self.journal, self.status, link)
        return self.rendered[1]

    def _update_status(self) -> None:
        status, store, owner = search_status(self.manifest, self.journal), self.journal.store, self.journal.head.owner
        if status["waiting"] and owner and owner.engine == SUBMITTED and store.location.startswith("k8s://"):
            diagnosed = next(statuses(store))  # Only the cluster knows why a controller has not started.
            status |= {"state": diagnosed["state"], "waiting": diagnosed["waiting"], "error": diagnosed["error"]}
        self.status: Status = status
        self.status_expires: float = time.monotonic() + SECONDS_PER_TRIAL * len(self.journal.ledger.trials)


class Listed(NamedTuple):
    """A row of the list of searches. A search that cannot be read has only its name and an error."""

    name: str
    status: Status | None = None
    metric: Metric | None = None
    error: str | None = None


class Watcher:
    """Reads the searches of one store for the server's threads."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.searches: dict[str, Watched] = {}
        self.locks: dict[str, Lock] = {}

    @contextmanager
    def reading(self, name: str) -> Iterator[Watched]:
        """Yield a search, brought up to date. No other thread changes it until the block ends."""
        if not _is_folder_name(name) or (content := (store := store_inside(self.store, name)).get(MANIFEST)) is None:
            raise NotFoundError(f"{self.store.location} has no search named {name[:200]!r}")
        if content == TOMBSTONE:
            raise NotFoundError(half_deleted(store.location))
        with self.locks.setdefault(name, Lock()):
            # The search is out of the cache while it is read, so that an error cannot leave half a step there.
            search, checksum = self.searches.pop(name, None), crc32(content)
            if search and (search.checksum, search.journal.head.epoch) == (checksum, current_epoch(store)):
                search.refresh()
            else:
                search = Watched(store, checksum)
            self.searches[name] = search
            yield search

    def listing(self) -> list[Listed]:
        """Return a row for each search, the running ones first, and forget the searches that are gone."""
        names = searches_in(self.store)
        for name in set(self.searches) - set(names):
            self.searches.pop(name, None)
        rows = in_parallel(self._listed, names).values()
        return sorted(rows, key=lambda row: not row.status or row.status["state"] != "running")

    def _listed(self, name: str) -> Listed:
        try:
            with self.reading(name) as search:
                return Listed(name, search.status, search.manifest.metric)
        except NasflowError as error:
            is_begun = isinstance(error, NotFoundError) and store_inside(self.store, name).get(MANIFEST) is None
            return Listed(name, error="it is starting, or its start was cut short" if is_begun else str(error))
        except Exception as error:  # Whatever is wrong with one search, the others are still listed.
            log.debug("cannot read %r", name, exc_info=True)
            return Listed(name, error=printable(f"{type(error).__name__}: {error}"))


def _is_folder_name(name: str) -> bool:
    """Check that a name from a request cannot lead out of the store."""
    is_short = len(name.encode(errors="replace")) <= MAX_FOLDER_BYTES
    return is_short and name not in ("", ".", "..") and not set(name) & set("/\\\0")
