"""Creating a search in the store, or resuming the search that is already there."""

import logging
from typing import Any

from nasflow.data.settings import Data
from nasflow.data.sources import source_fingerprint
from nasflow.data.split_files import write_split
from nasflow.errors import DamagedError, InputError
from nasflow.latency.requests import has_timings
from nasflow.records.migrations import FORMAT
from nasflow.records.storage import write_record
from nasflow.search.journal.heartbeat import refuse_if_held_elsewhere, sending_heartbeats
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Ledger, Owner
from nasflow.search.manifest import MANIFEST, Manifest, find_manifest, read_manifest
from nasflow.search.planning import Contents, given_keys, missing_contents, plan_search, with_default_budget
from nasflow.search.settle import settled
from nasflow.spec.budget import MAX_CHILDREN
from nasflow.spec.loading import validate_spec
from nasflow.spec.model import Spec
from nasflow.store import open_store
from nasflow.store.base import Store
from nasflow.tasks import prepare
from nasflow.tasks.base import Task

log = logging.getLogger(__name__)

# A resumed search may change these keys. `data.source` is free because data is compared by its fingerprint.
FREE_TO_CHANGE = ("data.source", "budget.", "baseline")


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
        refuse_if_held_elsewhere(journal)
        if not (stored := _stored_manifest(store)):  # Another run may have begun the search meanwhile.
            _write_search(journal.claim(owner), contents)
            return contents.manifest, journal
    # A resumed search keeps the kind of space that it started with, even if the default would now differ.
    default_space = "pretrained" if stored.spec.space.kind == "pretrained" else None
    if default_space and "optimiser" not in stored.given.get("training", {}) | spec.training:
        # Name the space explicitly, or a newly added `final.lr` would make `settled` switch the optimiser to SGD.
        spec = (
            spec
            if "space" in spec.model_fields_set
            else validate_spec(given_keys(spec) | {"space": {"kind": default_space}})
        )
    return _resume(store, stored, *settled(spec, genotype, type(stored.task), default_space), owner)


def _stored_manifest(store: Store) -> Manifest | None:
    """Return the stored manifest, or None if it is missing, or is damaged and the search has taken no step yet."""
    try:
        return find_manifest(store)
    except DamagedError as error:
        if store.keys("journal"):
            raise DamagedError(f"{error}; delete it, and run the command that began the search") from error
        return None


def _write_search(journal: Journal, contents: Contents) -> None:
    """Write the data splits, any pretrained weights, and the manifest.

    The claim is checked before each write, so that two runs that start together cannot mix their data.
    """
    with sending_heartbeats(journal.store, journal.head.epoch):
        for split, examples in contents.splits.items():
            journal.check_claim(journal.head.epoch)
            write_split(journal.store, split, examples)
        for key, path in contents.files.items():
            journal.store.put(key, path.read_bytes())
        if contents.teacher and contents.manifest.teacher:
            journal.store.put(contents.manifest.teacher.key, contents.teacher)
        journal.check_claim(journal.head.epoch)
        write_record(journal.store, MANIFEST, contents.manifest)


def resume_stored_search(store: Store, owner: Owner) -> tuple[Manifest, Journal]:
    """Resume a search as it is stored, without reading its data source. Claim it unless it has finished."""
    manifest, journal = read_manifest(store), Journal(store)
    ending = journal.ledger.ending
    if ending and not ending.error:
        return manifest, journal
    if not owner.run:
        refuse_if_held_elsewhere(journal)
    journal.claim(owner)
    _warn_of_corrected_schedule(manifest)
    if manifest.format < FORMAT:  # An older version of nasflow must not read what this run writes.
        _write_search(journal, Contents(manifest := manifest.model_copy(update={"format": FORMAT}), {}))
    return manifest, journal


def _resume(store: Store, stored: Manifest, spec: Spec, genotype: str | None, owner: Owner) -> tuple[Manifest, Journal]:
    spec, journal = with_default_budget(spec, stored.spec.space), Journal(store)
    ending = journal.ledger.ending
    # `final` may change after a failure. Otherwise a search whose final training diverges could never finish.
    free: tuple[str, ...] = (*FREE_TO_CHANGE, "final.") if _has_failed(journal.ledger) else FREE_TO_CHANGE
    if not journal.ledger.trials:
        # A limit that proved impossible may change too, since no trial depends on it.
        free += ("limits.latency_ms",)
        if not has_timings(store):  # Timings that were taken with different settings cannot be compared.
            free += ("latency.",)
    if changes := _forbidden_changes(stored, spec, genotype, free) + _shrunken_budget(stored, spec, journal.ledger):
        raise _different_search(store, changes)
    if source_fingerprint(spec.data.source, spec.data.unit) != stored.task.fingerprint:
        difference = _data_changes(stored.task, spec.data)
        raise _different_search(store, [f"{spec.data.source} is not the data that it was started on ({difference})"])
    resumed = stored.spec.model_copy(
        update={key: getattr(spec, key) for key in ("budget", "final", "baseline", "limits", "latency")}
    )
    manifest = stored.model_copy(update={"format": FORMAT, "spec": resumed, "given": given_keys(spec)})
    if ending and not ending.error and _extendable_settings(resumed) == _extendable_settings(stored.spec):
        return stored, journal
    contents = missing_contents(store, manifest, spec)
    refuse_if_held_elsewhere(journal)
    journal.claim(owner)
    _warn_of_corrected_schedule(stored)
    if contents.splits or contents.files or contents.teacher or contents.manifest != stored:
        _write_search(journal, contents)
    return contents.manifest, journal


def _warn_of_corrected_schedule(stored: Manifest) -> None:
    """Warn if the search began before format 4, when `decay_every` was ignored unless `decay_epoch` was set."""
    training = stored.spec.child_training
    if stored.format < 4 and training.decay_every and training.decay_epoch is None:
        log.warning("warning: the trials so far ignored `decay_every`, but the new ones apply it")


def _has_failed(ledger: Ledger) -> bool:
    final = next((trial for trial in reversed(ledger.trials) if trial.is_final and not trial.is_baseline), None)
    result = final and ledger.results.get(final.id)
    return bool((ledger.ending and ledger.ending.error) or (result and result.state == "failed"))


def _data_changes(before: Task, settings: Data) -> str:
    """Describe, for an error message, how the data differs from the data that the search started on."""
    try:
        after, _ = prepare(settings)
    except InputError as error:
        return str(error)
    changes = [
        f"the {split} split had {count:,} examples and now has {after.counts[split]:,}"
        for split, count in before.counts.items()
        if count != after.counts[split]
    ]
    were, are = (set(each.labels) for each in (before, after))
    for word, names in {"new": are - were, "gone": were - are}.items():
        changes += [f"{word}: {', '.join(map(repr, sorted(names)[:5]))}"] if names else []
    return ", ".join(changes) or "it has the same size and labels, but other contents"


def _extendable_settings(spec: Spec) -> tuple[object, ...]:
    """Return the settings that, when changed, may give a finished search more to do."""
    return spec.budget.children, spec.budget.hours, spec.baseline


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
    before = _flattened(earlier.with_defaults().model_dump()) | {
        "--genotype": stored.genotype and earlier.space.spelled(stored.genotype)
    }
    after = _flattened(spec.with_defaults().model_dump()) | {"--genotype": genotype}
    return [
        f"{key} was {_shown(before.get(key))} and is now {_shown(after.get(key))}"
        for key in before | after
        if before.get(key) != after.get(key) and not key.startswith(free)
    ]


def _shrunken_budget(stored: Manifest, spec: Spec, ledger: Ledger) -> list[str]:
    """Return a list with one message if `budget.children` was lowered too far, and otherwise an empty list."""
    before, after = stored.spec.budget.children, spec.budget.children
    if before < MAX_CHILDREN:
        return [f"budget.children was {before} and may only grow"] if after < before else []
    # Only `budget.hours` bounded the search, so `budget.children` may be any number that covers the children so far.
    most = max((trial.child + 1 for trial in ledger.trials if trial.is_child), default=0)
    return [f"a strategy has had {most} children, so budget.children cannot be {after}"] if after < most else []


def _different_search(store: Store, changes: list[str]) -> InputError:
    return InputError(
        f"{store.location} holds a different search: {'; '.join(changes[:5])}. "
        "Undo the change to resume it, or start another with --set name=NEW"
    )


def _flattened(value: Any, path: str = "") -> dict[str, Any]:
    """Flatten nested settings into a mapping from dotted keys, such as `budget.hours`, to values."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {path.lstrip("."): value}
    return {key: leaf for name, inner in value.items() for key, leaf in _flattened(inner, f"{path}.{name}").items()}


def _shown(value: Any) -> str:
    return "unset" if value is None else str(value)
