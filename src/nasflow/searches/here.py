"""Running a search on this machine, or estimating how long that would take."""

import logging
import os
from contextlib import suppress
from functools import cache

from nasflow.common.devices import checked_device
from nasflow.engines.local import run_locally
from nasflow.errors import InputError, NasflowError
from nasflow.records.outputs import Estimate
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import CANCELLED, Owner
from nasflow.search.manifest import MANIFEST, Manifest
from nasflow.search.setup.planning import plan_search
from nasflow.search.setup.start import search_store, start_search
from nasflow.spec.model import Spec
from nasflow.store.base import Store
from nasflow.tracking.launch import require_extras
from nasflow.views.terminal.progress import progress_display

log = logging.getLogger(__name__)


def run_with_progress(
    spec: Spec, location: str, genotype: str | None, is_dedicated: bool = True
) -> tuple[Manifest, Journal]:
    """Run a search on this machine, with its progress on standard error.

    `is_dedicated` says that this process does nothing else, so that `cancel` may end it.
    """
    require_extras(spec.tracking)
    store, device = search_store(location, spec.name), None if spec.space.is_command else cache(checked_device)
    if device and store.get(MANIFEST) is None:  # A stored search may have finished, and then needs no device.
        device()
    manifest, journal = start_search(store, spec, genotype, Owner.this_process(is_dedicated))
    with progress_display(manifest, journal) as display:
        if device and not journal.ledger.ending:
            display.say(f"training on {device()}")
        run_locally(manifest, journal, display, spec.tracking)
    return manifest, journal


def for_training(spec: Spec, genotype: str | None, start_from: str | os.PathLike[str] | None) -> Spec:
    """Return the spec with `start_from` set, once it is known that something names the architecture to train."""
    if start_from is not None:
        name = os.fspath(start_from)
        spec = spec.model_copy(update={"start_from": name.rstrip("/") if "://" in name else os.path.normpath(name)})
    if genotype is None and not (spec.genotype or spec.start_from):
        raise InputError("give --genotype or --from, since the spec names neither")
    return spec


def estimate(spec: Spec, genotype: str | None) -> Estimate:
    """Time a few steps, and estimate the hours of a run. Nothing is stored."""
    if spec.space.is_command:
        raise InputError("--dry-run cannot time a command; run a few trials with --set budget.children=2")
    from nasflow.worker import estimate as estimating

    checked_device()
    contents = plan_search(spec, genotype)
    for warning in contents.manifest.task.warnings:
        log.warning("warning: %s", warning)
    return estimating.estimate(contents.manifest, contents.splits)


def run_in_caller(spec: Spec, store: str, genotype: str | None) -> str:
    """Run a search in a process that outlives it, such as a notebook's. Return the finished search's location."""
    try:
        _, journal = run_with_progress(spec, store, genotype, is_dedicated=False)
    except BaseException:
        with suppress(NasflowError):
            _give_up_claim(search_store(store, spec.name))
        raise
    if journal.ledger.ending and journal.ledger.ending.error:
        raise NasflowError(journal.ledger.ending.error)
    return journal.store.location


def _give_up_claim(store: Store) -> None:
    """Mark the search as cancelled if the journal still names this process as its owner.

    The caller's process outlives the run. It would otherwise seem to be running the search.
    """
    owner = (journal := Journal(store)).head.owner
    if owner and owner.pid == os.getpid() and journal.owner_is_alive() and not journal.ledger.ending:
        journal.claim(Owner(engine=CANCELLED, pid=owner.pid))
