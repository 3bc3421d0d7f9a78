"""Creating a search in the store, or taking up the one that is there."""

from typing import Any

from nasflow.data.prepared import make_splits, write_split
from nasflow.data.sources import read_source
from nasflow.errors import InputError
from nasflow.search.journal import Journal
from nasflow.search.ledger import Owner
from nasflow.search.records import FORMAT, MANIFEST, Manifest, find_manifest, write_record
from nasflow.spec import Spec
from nasflow.specfile import validate_spec
from nasflow.store import open_store
from nasflow.store.base import Store

# The data itself is compared by its fingerprint, so it may move.
FREE_TO_CHANGE = {"data.source", "budget.parallel", "budget.children"}


def search_store(location: str, name: str) -> Store:
    if not location.strip():
        raise InputError("the store is empty text; give a folder or an s3://bucket/prefix address")
    return open_store(f"{location.rstrip('/')}/{name}")


def start_search(store: Store, spec: Spec, genotype: str | None, owner: Owner) -> tuple[Manifest, Journal]:
    """Nothing is written until the spec, the genotype and the data have all been found good."""
    if genotype is not None:
        spec.space.canonical(genotype)
        genotype = "".join(genotype.split())
    stored = find_manifest(store)
    if stored is None:
        return _create(store, spec, genotype), Journal.claim(store, owner)
    _refuse_changes(store, stored, spec, genotype)
    journal = Journal(store)
    finished = journal.ledger.ending and journal.ledger.ending.final is not None
    if finished and spec.budget.children == stored.spec.budget.children:
        return stored, journal
    journal = Journal.claim(store, owner)
    manifest = stored.model_copy(update={"spec": stored.spec.model_copy(update={"budget": spec.budget})})
    if manifest != stored:
        write_record(store, MANIFEST, manifest)
    return manifest, journal


def _create(store: Store, spec: Spec, genotype: str | None) -> Manifest:
    info, splits = make_splits(read_source(spec.data.source), spec.data.validation, spec.data.limit)
    if genotype is not None:
        spec.space.blueprint(genotype, info.shape, len(info.classes))
    for split, images in splits.items():
        write_split(store, split, images)
    given = spec.model_dump(mode="json", exclude_unset=True)
    manifest = Manifest(format=FORMAT, spec=spec, given=given, genotype=genotype, data=info)
    write_record(store, MANIFEST, manifest)
    return manifest


def _refuse_changes(store: Store, stored: Manifest, spec: Spec, genotype: str | None) -> None:
    before = _flattened(validate_spec(stored.given).model_dump()) | {"--genotype": stored.genotype}
    after = _flattened(spec.model_dump()) | {"--genotype": genotype}
    changes = [
        f"{key} was {_shown(before.get(key))} and is now {_shown(after.get(key))}"
        for key in before | after
        if before.get(key) != after.get(key) and key not in FREE_TO_CHANGE
    ]
    if spec.budget.children < stored.spec.budget.children:
        changes.append(f"budget.children was {stored.spec.budget.children} and may only grow")
    if not changes and read_source(spec.data.source).fingerprint() != stored.data.fingerprint:
        changes.append(f"{spec.data.source} is not the data that it was started on")
    if changes:
        raise InputError(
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
