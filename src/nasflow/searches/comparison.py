"""Comparing searches: their results, their specs, and whether their scores measure the same thing."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from nasflow.common.settings import flattened
from nasflow.data.settings import NO_DATA
from nasflow.errors import InputError
from nasflow.records.searches import Comparison
from nasflow.search.manifest import Manifest, read_manifest
from nasflow.searches.catalogue import search_row
from nasflow.store import open_store

# These keys say where things are kept, or are written by nasflow itself.
IGNORED_KEYS: dict[str, Any] = {"name": True, "tracking": True, "space": {"pinned", "folder"}}
WEIGHT_KEYS = {"class_weights", "confusion_costs"}


def compare(*searches: str | os.PathLike[str]) -> Comparison:
    """Return what `nasflow compare --json` prints for two or more searches."""
    if len(searches) < 2:
        raise InputError("give two or more searches to compare, such as runs/a runs/b")
    stores = [open_store(os.fspath(search)) for search in searches]
    manifests = [read_manifest(store) for store in stores]
    reasons = list(_why_incomparable(manifests))
    notes = []
    if not reasons and manifests[0].spec.data.source == NO_DATA:
        notes.append("the commands read their own data, so nasflow cannot tell whether they were scored alike")
    if any(each.code != manifests[0].code for each in manifests):
        notes.append("the searches stored different code")
    return Comparison(
        searches=list(map(search_row, stores, manifests)),
        differences=_differences(manifests),
        comparable=not reasons,
        reasons=reasons,
        notes=notes,
    )


def _why_incomparable(manifests: list[Manifest]) -> Iterator[str]:
    def differ(value: Callable[[Manifest], object]) -> bool:
        return any(value(each) != value(manifests[0]) for each in manifests)

    if differ(lambda each: each.task.fingerprint):
        yield "the searches ran on different data"
    elif differ(lambda each: each.task.labels):
        yield "the searches read their data with different classes or vocabularies"
    elif differ(_held_out):
        yield "the searches split their data differently, so they were scored on different examples"
    if differ(lambda each: (each.metric.name, each.metric.goal)):
        yield f"the searches use different metrics ({', '.join(each.metric.title for each in manifests)})"
    elif differ(lambda each: each.metric.name == "weighted_accuracy" and each.spec.model_dump(include=WEIGHT_KEYS)):
        yield "the searches weigh their mistakes differently"


def _held_out(manifest: Manifest) -> object:
    """Return what decides which examples of a source are held out. The seed of a search does not."""
    task, data = manifest.task, manifest.spec.data
    return (
        task.counts["validation"],
        task.counts["test"],
        data.group_column or data.groups,
        getattr(task, "has_stable_splits", None),
    )


def _differences(manifests: list[Manifest]) -> dict[str, list[Any]]:
    specs = [
        flattened(each.spec.model_dump(mode="json", exclude=IGNORED_KEYS) | {"genotype": each.genotype})
        for each in manifests
    ]
    values = {key: [spec.get(key) for spec in specs] for key in sorted(set().union(*specs))}
    return {key: row for key, row in values.items() if any(value != row[0] for value in row)}
