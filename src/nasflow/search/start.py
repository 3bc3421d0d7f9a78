"""Creating a search in the store, or taking up the one that is there."""

from collections.abc import Mapping
from typing import Any

from nasflow.data.images import Split
from nasflow.data.prepared import TextInfo, prepare
from nasflow.data.sources import source_fingerprint
from nasflow.data.split_files import Examples, missing_splits, write_split
from nasflow.errors import InputError
from nasflow.search.journal import Journal
from nasflow.search.ledger import Owner
from nasflow.search.records import FORMAT, MANIFEST, Manifest, find_manifest, read_manifest, write_record
from nasflow.search.settle import settled
from nasflow.spaces import blueprint_of
from nasflow.spec import Spec
from nasflow.specfile import validate_spec
from nasflow.store import open_store
from nasflow.store.base import Store

# The data itself is compared by its fingerprint, so it may move.
FREE_TO_CHANGE = ("data.source", "budget.", "baseline")


def search_store(location: str, name: str) -> Store:
    return open_store(f"{open_store(location).location.rstrip('/')}/{name}")


def start_search(store: Store, spec: Spec, genotype: str | None, owner: Owner) -> tuple[Manifest, Journal]:
    """Nothing is written until the spec, the genotype and the data have all been found good."""
    if stored := find_manifest(store):
        return _resume(store, stored, *settled(spec, genotype, isinstance(stored.data, TextInfo)), owner)
    manifest, splits = plan_search(spec, genotype)
    for split, examples in splits.items():
        write_split(store, split, examples)
    write_record(store, MANIFEST, manifest)
    return manifest, Journal.claim(store, owner)


def plan_search(spec: Spec, genotype: str | None) -> tuple[Manifest, Mapping[Split, Examples]]:
    """A new search, in memory."""
    settled(spec, genotype, None)  # a typo is reported before any download
    info, splits = prepare(spec.data)
    spec, genotype = settled(spec, genotype, isinstance(info, TextInfo))
    blueprint_of(spec.space, genotype or spec.space.decode([0] * len(spec.space.decisions(0))), info.dimensions)
    manifest = Manifest(format=FORMAT, spec=spec, given=_given(spec), genotype=genotype, data=info)
    _check_limits(manifest)
    return manifest, splits


def _check_limits(manifest: Manifest) -> None:
    if (space := manifest.limited_space) and manifest.genotype:
        space.check(manifest.genotype, "this genotype")
    elif space:
        space.check_possible()


def take_up_search(store: Store, owner: Owner) -> tuple[Manifest, Journal]:
    """As it stands in the store, with no look at its data's source."""
    manifest, journal = read_manifest(store), Journal(store)
    ending = journal.ledger.ending
    return manifest, journal if ending and not ending.error else Journal.claim(store, owner)


def _resume(store: Store, stored: Manifest, spec: Spec, genotype: str | None, owner: Owner) -> tuple[Manifest, Journal]:
    journal = Journal(store)
    ending = journal.ledger.ending
    # Otherwise a final training that diverges would strand the whole search.
    free = (*FREE_TO_CHANGE, "final.") if ending and ending.error else FREE_TO_CHANGE
    if changes := _changes(stored, spec, genotype, free):
        raise _different_search(store, changes)
    if source_fingerprint(spec.data.source, spec.data.unit) != stored.data.fingerprint:
        raise _different_search(store, [f"{spec.data.source} is not the data that it was started on"])
    resumed = stored.spec.model_copy(update={"budget": spec.budget, "final": spec.final, "baseline": spec.baseline})
    manifest = stored.model_copy(update={"format": FORMAT, "spec": resumed, "given": _given(spec)})
    if ending and not ending.error and _extent(resumed) == _extent(stored.spec):
        return stored, journal
    journal = Journal.claim(store, owner)
    if missing := missing_splits(store):
        _, splits = prepare(spec.data.model_copy(update={"validation": stored.data.counts["validation"]}))
        for split in missing:
            write_split(store, split, splits[split])
    if manifest != stored:
        write_record(store, MANIFEST, manifest)
    return manifest, journal


def _extent(spec: Spec) -> tuple[object, ...]:
    """What may give a finished search more to do."""
    return spec.budget.children, spec.budget.hours, spec.baseline


def _given(spec: Spec) -> dict[str, Any]:
    return spec.model_dump(mode="json", exclude_unset=True)


def _changes(stored: Manifest, spec: Spec, genotype: str | None, free: tuple[str, ...]) -> list[str]:
    # The default strategy of the release that stored it may not be today's.
    kinds = (
        {"strategies": [each.kind for each in stored.spec.strategies]} if "strategies" in spec.model_fields_set else {}
    )
    earlier = validate_spec(kinds | stored.given)
    were, are = (", ".join(strategy.label for strategy in each.strategies) for each in (earlier, spec))
    if were != are:
        return [f"strategies were [{were}] and are now [{are}]"]
    before = _flattened(earlier.model_dump()) | {
        "--genotype": stored.genotype and earlier.space.spelled(stored.genotype)
    }
    after = _flattened(spec.model_dump()) | {"--genotype": genotype}
    changes = [
        f"{key} was {_shown(before.get(key))} and is now {_shown(after.get(key))}"
        for key in before | after
        if before.get(key) != after.get(key) and not key.startswith(free)
    ]
    if spec.budget.children < stored.spec.budget.children:
        changes.append(f"budget.children was {stored.spec.budget.children} and may only grow")
    return changes


def _different_search(store: Store, changes: list[str]) -> InputError:
    return InputError(
        f"{store.location} holds a different search: {'; '.join(changes[:5])}. "
        "Undo the change to resume it, or start another with --set name=NEW"
    )


def _flattened(value: Any, path: str = "") -> dict[str, Any]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {path.lstrip("."): value}
    return {key: leaf for name, inner in value.items() for key, leaf in _flattened(inner, f"{path}.{name}").items()}


def _shown(value: Any) -> str:
    return "unset" if value is None else str(value)
