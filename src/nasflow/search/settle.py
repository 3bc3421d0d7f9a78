"""Settling what a spec leaves to its data and its genotype: the kind of space, and what a name stands for."""

import os
import re
from difflib import get_close_matches
from typing import Any

from nasflow.errors import InputError
from nasflow.search.journal import Journal
from nasflow.search.ranking import best_architecture
from nasflow.search.records import MANIFEST, read_manifest
from nasflow.spaces import CellSpace
from nasflow.spaces.named import NAMED
from nasflow.spec import Spec
from nasflow.specfile import validate_spec
from nasflow.store import open_store
from nasflow.training_spec import IMAGE_KEYS, TEXT_KEYS


def settled(spec: Spec, genotype: str | None, is_text: bool | None) -> tuple[Spec, str | None]:
    """The spec, and the genotype spelled out. `is_text` is None until the data has been read."""
    given = spec.model_dump(exclude_unset=True, exclude={"genotype"})
    genotype = spec.genotype if genotype is None else genotype
    if genotype is not None and (found := _looked_up(genotype)):
        genotype, space = found
        if "space" not in given or space["kind"] != spec.space.kind:
            given["space"] = space
    if "space" not in given and is_text is None:
        return spec, genotype
    spec = validate_spec(({"space": {"kind": "cell"}} if is_text else {}) | given)
    if is_text is not None:
        _check_fit(spec, is_text)
    return spec, None if genotype is None else spec.space.spelled(genotype)


def _looked_up(text: str) -> tuple[str, dict[str, Any]] | None:
    """The genotype and space of a name or of another search. None if the text is to be a genotype itself."""
    name = text.strip().lower()
    if named := NAMED.get(name):
        return named.genotype, {"kind": named.kind}
    # Cells and strides have slashes too.
    if os.path.isfile(f"{text}/{MANIFEST}") or ("/" in text and not re.match(r"(add|mul|max)\W|\d+x\d", name)):  # noqa: PTH113
        return _winner(text)
    if re.fullmatch(r"[a-z][\w-]{0,40}", name):
        nearest = get_close_matches(name, NAMED, n=1)
        advice = f"did you mean {nearest[0]!r}?" if nearest else f"the names are {', '.join(NAMED)}"
        raise InputError(f"there is no genotype named {text!r}; {advice}")
    return None


def _winner(location: str) -> tuple[str, dict[str, Any]]:
    store = open_store(location)
    manifest, ledger = read_manifest(store), Journal(store).ledger
    best = best_architecture(ledger, manifest.metric)
    genotype = manifest.genotype or (best.trial.genotype if best else None)
    if not genotype:
        raise InputError(f"{store.location} has no winner yet, since no child has succeeded")
    return genotype, manifest.spec.space.model_dump()


def _check_fit(spec: Spec, is_text: bool) -> None:
    holds = "text" if is_text else "images"
    if isinstance(spec.space, CellSpace) != is_text:
        kinds = "cell" if is_text else "genetic or macro"
        raise InputError(
            f"{spec.data.source} holds {holds}, which a {spec.space.kind} network cannot read; use {kinds}"
        )
    if spec.metric and (spec.metric == "perplexity") != is_text:
        raise InputError(f"bad spec: the metric {spec.metric} does not apply to {holds}; remove it")
    foreign = IMAGE_KEYS | {"size"} if is_text else TEXT_KEYS | {"unit", "vocabulary"}
    parts = {"data": spec.data.model_fields_set, "training": spec.training.model_fields_set}
    for part, keys in (parts | {"grid": set(spec.grid), "final": set(spec.final)}).items():
        if wrong := sorted(keys & foreign):
            raise InputError(f"bad spec: {part}.{wrong[0]} does not apply to {holds}; remove it")
