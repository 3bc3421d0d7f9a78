"""Resolving what a spec leaves open: the kind of search space, and the genotype that a name or a path stands for."""

import os
import re
from difflib import get_close_matches
from typing import Any

from nasflow.common.files import stand_in
from nasflow.errors import InputError
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import MANIFEST, read_manifest
from nasflow.search.selection.ranking import best_architecture
from nasflow.spaces import SPACES
from nasflow.spaces.choices.text import ASSIGNMENT, SEPARATOR
from nasflow.spaces.named import NAMED
from nasflow.spec.loading import validate_spec
from nasflow.spec.model import Spec
from nasflow.store import open_store
from nasflow.tasks import TASKS
from nasflow.tasks.base import Task

# This matches a genotype of the pretrained space, which has an "@" after the backbone's name, and then a size or a ":".
PRETRAINED_FORM = re.compile(r"[^/@]+@(\s*[0-9]+\s*(;.*)?|[^/]*:[^/]*)$")


def resolve_spec(
    spec: Spec, genotype: str | None, task: type[Task] | None, default_space: str | None = None
) -> tuple[Spec, str | None]:
    """Return the spec with its search space chosen, and the genotype written out in full.

    `task` is None until the data has been read. `default_space` replaces the task's default kind of space.
    """
    given = spec.model_dump(exclude_unset=True, exclude={"genotype"})
    genotype = spec.genotype if genotype is None else genotype
    if genotype is not None and (found := _resolve_name_or_path(genotype)):
        genotype, space = found
        # Only the user's own spec may name code to run.
        if SPACES[space["kind"]].has_user_code and not spec.space.has_user_code:
            raise InputError("that search has a custom space; copy its `space` into your spec to train its winner")
        if space.get("decisions") and "space" in given and not spec.space.user_decisions:
            given["space"] |= {"decisions": space["decisions"]}  # The winner's genotype has values for them.
        if "space" not in given or space["kind"] != spec.space.kind:
            given["space"] = space
    if "space" not in given and task is None:
        return spec, genotype
    if task:
        given.setdefault("space", {"kind": default_space or task.default_space})
    spec = validate_spec(given)
    if task:
        check_spec_suits_task(spec, task)
    return spec, None if genotype is None else spec.space.format_genotype(genotype)


def names_a_search(text: str) -> bool:
    return bool(re.match(r"(s3|k8s)://", text)) or os.path.isfile(f"{stand_in(text)}/{MANIFEST}")  # noqa: PTH113


def _resolve_name_or_path(text: str) -> tuple[str, dict[str, Any]] | None:
    """Return the genotype and space of a named network or of another search's winner.

    Return None if the text should be parsed as a genotype.
    """
    if not names_a_search(text):
        network, separator, choices = text.partition(SEPARATOR)
        if ASSIGNMENT.match(text):
            return None
        if ASSIGNMENT.match(choices):
            found = _resolve_name_or_path(network)
            return found and (found[0] + separator + choices, found[1])
    name = text.strip().lower()
    if named := NAMED.get(name):
        return named.genotype, {"kind": named.kind}
    if PRETRAINED_FORM.match(text.strip()):
        return text, {"kind": "pretrained"}
    # A slash does not always mean a path: genotypes of cells and genotypes with strides contain slashes too.
    if names_a_search(text) or ("/" in text and not re.match(r"(add|mul|max)\W|\d+x\d", name)):
        return _winner(text)
    if re.fullmatch(r"[a-z][\w-]{0,40}", name):
        nearest = get_close_matches(name, NAMED, n=1)
        advice = f"did you mean {nearest[0]!r}?" if nearest else f"the names are {', '.join(NAMED)}"
        raise InputError(f"there is no genotype named {text!r}; {advice}")
    return None


def _winner(location: str) -> tuple[str, dict[str, Any]]:
    """Return the genotype and the space of the winner, or the best so far, of the search at `location`."""
    store = open_store(stand_in(location))
    manifest, ledger = read_manifest(store), Journal(store).ledger
    best = best_architecture(ledger, manifest.metric)
    trial = ledger.standing_winner or (best.trial if best else None)
    genotype = manifest.genotype or (trial.genotype if trial else None)
    if not genotype:
        raise InputError(f"{store.location} has no winner yet, since no child has succeeded")
    return genotype, manifest.spec.space.model_dump(exclude={"pinned"})


def check_spec_suits_task(spec: Spec, task: type[Task]) -> None:
    """Raise an InputError for any key that does not apply to this kind of data. A command may read any kind."""
    if spec.space.is_command:
        return
    if spec.space.task is not task:
        fitting = [kind for kind in SPACES.built_in if SPACES[kind].task is task and not SPACES[kind].has_user_code]
        kinds = "space.command" if spec.space.has_user_code else " or ".join(fitting)
        raise InputError(
            f"{spec.data.source} holds {task.name}, which a {spec.space.kind} network cannot read; use {kinds}"
        )
    if spec.is_timed and not task.reads_images:
        raise InputError(f"bad spec: latency is measured for images, not for {task.name}; use params or multiply_adds")
    if spec.weighs_mistakes and not task.reads_images:
        raise InputError(f"bad spec: class_weights and confusion_costs do not apply to {task.name}; remove them")
    if spec.teacher and not task.reads_images:
        raise InputError(f"bad spec: final.teacher does not apply to {task.name}; remove it")
    other_tasks_keys = {
        "data": spec.data.model_fields_set & {key for other in TASKS for key in other.data_keys} - task.data_keys
    }
    for part, keys in spec.training_keys.items():
        other_tasks_keys[part] = keys - task.training_class.model_fields.keys()
        if unused := keys & spec.space.unused_keys:
            cure = "remove it, or choose another space.kind"
            raise InputError(f"bad spec: {part}.{min(unused)} does not apply to the {spec.space.kind} space; {cure}")
    for part, wrong in other_tasks_keys.items():
        if wrong:
            raise InputError(f"bad spec: {part}.{min(wrong)} does not apply to {task.name}; remove it")
