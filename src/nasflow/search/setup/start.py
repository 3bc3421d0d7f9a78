"""Creating a search in the store, or resuming the search that is already there."""

import logging
from collections.abc import Mapping
from typing import Any

from nasflow.common.files import require_room
from nasflow.common.settings import flattened
from nasflow.data.prepared.split_files import missing_splits, write_split
from nasflow.data.settings import NO_DATA
from nasflow.errors import DamagedError, InputError
from nasflow.records.migrations import FORMAT
from nasflow.records.storage import write_record
from nasflow.runtimes.requests import has_timings
from nasflow.search.journal.heartbeat import refuse_if_held_elsewhere, sending_heartbeats
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Owner
from nasflow.search.manifest import MANIFEST, START_WEIGHTS, Manifest, find_manifest, read_manifest
from nasflow.search.recovery.damage import is_finished
from nasflow.search.setup import data_changes, extension
from nasflow.search.setup.origin.carried_keys import continued
from nasflow.search.setup.planning import Contents, given_keys, missing_contents, plan_search
from nasflow.search.setup.preparation import preparation_of
from nasflow.search.setup.resolving import resolve_spec
from nasflow.spec.loading import validate_spec
from nasflow.spec.model import Spec
from nasflow.store import open_store
from nasflow.store.base import Store
from nasflow.store.folder import FolderStore

log = logging.getLogger(__name__)

# A resumed search may change these keys. Data and code are compared by their contents, and not by their paths.
FREE_TO_CHANGE = ("data.source", "space.folder", "space.files", "space.gpus", "budget.", "baseline", "tracking.")
FREE_TO_GROW = ("grid.", "final.epochs")


def search_store(location: str, name: str) -> Store:
    """Open the store of the search called `name` under `location`."""
    return open_store(f"{open_store(location).location.rstrip('/')}/{name}")


def start_search(
    store: Store, spec: Spec, genotype: str | None, owner: Owner, on_gpu: bool | None = None
) -> tuple[Manifest, Journal]:
    """Create or resume a search, and claim it for `owner` unless it has already finished.

    Nothing is written until the spec, the genotype and the data have all passed their checks.
    """
    if not (stored := _stored_manifest(store)):
        (journal := Journal(store)).refuse_if_held_here(owner)
        contents = plan_search(spec, genotype, on_gpu)
        if isinstance(store, FolderStore):
            require_room(store.root, contents.stored_bytes, "give another --store")
        refuse_if_held_elsewhere(journal)
        if not (stored := _stored_manifest(store)):  # Another run may have begun the search meanwhile.
            _write_search(journal.claim(owner), contents)
            return contents.manifest, journal
    if stored.origin and spec.start_from:
        spec = continued(spec, genotype, stored.origin)
    # A resumed search keeps the kind of space that it started with, even if the default would now differ.
    default_space = "pretrained" if stored.spec.space.kind == "pretrained" else None
    task = stored.spec.space.task if stored.spec.space.is_command else type(stored.task)
    return _resume(store, stored, *resolve_spec(spec, genotype, task, default_space), owner, on_gpu)


def _stored_manifest(store: Store) -> Manifest | None:
    """Return the stored manifest, or None if it is missing, or is damaged and the search has taken no step yet."""
    try:
        return find_manifest(store)
    except DamagedError as error:
        if store.keys("journal"):
            raise DamagedError(f"{error}; delete it, and run the command that began the search") from error
        return None


def _write_search(journal: Journal, contents: Contents) -> None:
    """Write the data splits, any pretrained weights or user code, and the manifest.

    The claim is checked before each write, so that two runs that start together cannot mix their data.
    """
    with sending_heartbeats(journal.store, journal.head.epoch):
        shards: set[str] = set()
        for split, examples in contents.splits.items():
            journal.check_claim(journal.head.epoch)
            write_split(journal.store, split, examples, shards)
        for key, file in contents.files.items():
            journal.store.put(key, file if isinstance(file, bytes) else file.read_bytes())
        if contents.teacher and contents.manifest.teacher:
            journal.store.put(contents.manifest.teacher.key, contents.teacher)
        if contents.start:
            journal.store.put(START_WEIGHTS, contents.start)
        if contents.file_list:
            write_record(journal.store, data_changes.KEY, contents.file_list)
        journal.check_claim(journal.head.epoch)
        write_record(journal.store, MANIFEST, contents.manifest)


def resume_stored_search(store: Store, owner: Owner) -> tuple[Manifest, Journal]:
    """Resume a search as it is stored, without reading its data source. Claim it unless it has finished."""
    manifest, journal = read_manifest(store), Journal(store)
    if is_finished(manifest, journal):
        return manifest, journal
    if not owner.run:
        refuse_if_held_elsewhere(journal)
    journal.claim(owner)
    _warn_of_corrected_schedule(manifest)
    if manifest.format < FORMAT:  # An older version of nasflow must not read what this run writes.
        _write_search(journal, Contents(manifest := manifest.model_copy(update={"format": FORMAT}), {}))
    return manifest, journal


def _resume(
    store: Store, stored: Manifest, spec: Spec, genotype: str | None, owner: Owner, on_gpu: bool | None
) -> tuple[Manifest, Journal]:
    journal = Journal(store)
    spec, files, code, _ = preparation_of(spec).resumed(stored, spec, on_gpu)
    # `final` may change after a failure. Otherwise a search whose final training diverges could never finish.
    free: tuple[str, ...] = (*FREE_TO_CHANGE, *FREE_TO_GROW, *["final."] * extension.has_failed(journal.ledger))
    if not journal.ledger.trials:
        # A limit that proved impossible may change too, since no trial depends on it.
        free += ("limits.latency_ms",)
        if not has_timings(store):  # Timings that were taken with different settings cannot be compared.
            free += ("latency.",)
    least = extension.as_last_finished(stored, journal.ledger)
    if changes := _forbidden_changes(stored, spec, genotype, free) + extension.losses(least, spec, journal.ledger):
        raise _different_search(store, changes)
    if (spec.data.source == NO_DATA) != (stored.spec.data.source == NO_DATA):
        raise _different_search(store, [f"data.source was {stored.spec.data.source} and is now {spec.data.source}"])
    if spec.data.source != NO_DATA and (difference := data_changes.data_changes(store, stored, spec.data)):
        raise _different_search(store, [f"{spec.data.source} is not the data that it was started on ({difference})"])
    if changes := _code_changes(stored.code, code):
        raise _different_search(store, changes)
    taken = ["data", "budget", "grid", "final", "baseline", "limits", "latency", "tracking"]
    # The code that runs is named by the user's own spec, whatever the store says.
    taken += ["space"] * (spec.space.has_user_code or stored.spec.space.has_user_code)
    resumed = stored.spec.model_copy(update={key: getattr(spec, key) for key in taken})
    manifest = stored.model_copy(update={"format": FORMAT, "spec": resumed, "given": given_keys(spec)})
    has_splits = spec.data.source == NO_DATA or not missing_splits(store, stored.spec.space.test_sizes)
    if (
        has_splits
        and _extendable_settings(resumed) == _extendable_settings(stored.spec)
        and is_finished(stored, journal)
    ):
        return stored, journal
    manifest = manifest.model_copy(update=extension.changed_fields(stored, spec, journal.ledger))
    contents = missing_contents(store, manifest, spec)
    contents = contents._replace(files={**contents.files, **files})
    refuse_if_held_elsewhere(journal)
    journal.claim(owner)
    _warn_of_corrected_schedule(stored)
    if contents.splits or contents.files or contents.teacher or contents.start or contents.manifest != stored:
        _write_search(journal, contents)
    return contents.manifest, journal


def _warn_of_corrected_schedule(stored: Manifest) -> None:
    """Warn if the search began before format 4, when `decay_every` was ignored unless `decay_epoch` was set."""
    training = stored.spec.child_training
    if stored.format < 4 and training.decay_every and training.decay_epoch is None:
        log.warning("warning: the trials so far ignored `decay_every`, but the new ones apply it")


def _extendable_settings(spec: Spec) -> tuple[object, ...]:
    """Return the settings that, when changed, may give a finished search more to do."""
    return spec.budget.children, spec.budget.hours, spec.baseline, spec.grid, spec.final.get("epochs")


def _forbidden_changes(stored: Manifest, spec: Spec, genotype: str | None, free: tuple[str, ...]) -> list[str]:
    """Describe each difference from the stored spec, except in keys that start with a prefix in `free`."""
    # The version of nasflow that stored the search may have had a different default strategy.
    kinds = (
        {"strategies": [each.kind for each in stored.spec.strategies]} if "strategies" in spec.model_fields_set else {}
    )
    earlier = validate_spec(kinds | stored.given)
    were, are = (", ".join(strategy.label for strategy in each.strategies) for each in (earlier, spec))
    if were != are:
        return [f"strategies were [{were}] and are now [{are}]"]
    before = flattened(earlier.with_defaults().model_dump()) | {
        "--genotype": stored.genotype and earlier.space.format_genotype(stored.genotype)
    }
    after = flattened(spec.with_defaults().model_dump()) | {"--genotype": genotype}
    changes = [
        f"{key} was {_shown(before.get(key))} and is now {_shown(after.get(key))}"
        for key in before | after
        if before.get(key) != after.get(key) and not key.startswith(free)
    ]
    # A strategy's state depends on the order of the decisions, and on whether a range ends at 1 or at 1.0.
    then, now = (
        [(name, choice.model_dump_json()) for name, choice in each.space.user_decisions.items()]
        for each in (stored.spec, spec)
    )
    return changes or ["space.decisions have another order, or other types of number"] * (then != now)


def _code_changes(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """Describe each file that differs between two versions of the user's code."""
    return [
        f"{name} {'is new' if name not in before else 'is gone' if name not in after else 'has changed'}"
        for name in {**before, **after}
        if before.get(name) != after.get(name)
    ]


def _different_search(store: Store, changes: list[str]) -> InputError:
    return InputError(
        f"{store.location} holds a different search: {'; '.join(changes[:5])}. "
        "Undo the change to resume it, or start another with --set name=NEW"
    )


def _shown(value: Any) -> str:
    return "unset" if value is None else str(value)
