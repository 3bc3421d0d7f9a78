"""Reading the teacher that `final.teacher` names, as an ONNX file to be stored with the search."""

import os
from pathlib import Path
from typing import NamedTuple

from nasflow.common.files import stand_in
from nasflow.errors import InputError
from nasflow.records.cards import ONNX_FILE
from nasflow.records.trial import Teacher
from nasflow.runtimes import runtime_of
from nasflow.search.manifest import MANIFEST, Manifest, read_manifest
from nasflow.search.trained.read_card import FullCard, is_export, read_card, read_export, read_split_digests
from nasflow.search.trained.split_digests import SplitDigests, digests_of_search
from nasflow.spec.budget import Latency
from nasflow.spec.model import FRONT
from nasflow.store import open_store
from nasflow.store.base import Store
from nasflow.targets.base import Target
from nasflow.tasks.base import Task

KEY = "teacher/model.onnx"


class Taught(NamedTuple):
    """A teacher's ONNX file, its target, and what identifies the splits that it was trained on."""

    model: bytes
    target: Target
    splits: tuple[object, ...]


def with_teacher(manifest: Manifest) -> tuple[Manifest, bytes | None]:
    """Return the manifest with a record of its teacher, and the teacher's ONNX file, if the spec names a path."""
    name, task = manifest.spec.teacher, manifest.task
    if name in (None, FRONT):
        return manifest.model_copy(update={"teacher": None}), None
    assert name
    place = stand_in(name)
    model, target, splits = _from_export(Path(place).expanduser()) if is_export(place) else _from_search(name)
    if task.target and target.kind != (kind := task.target.kind):
        raise InputError(f"the teacher {name} has data.target: {target.kind}, but this data has {kind}")
    if lacking := [each for each in task.labels if each not in target.names]:
        raise InputError(f"the teacher {name} has no class {lacking[0]!r}; it needs every class of this data")
    _check_interface(model, name, len(target.names), task)
    if splits != (task.fingerprint, task.counts["validation"], task.counts["test"]) and not teachers_digests(name):
        doubt = (
            f"the teacher {name} is an earlier release's export, which does not list its images; if it was trained on "
            "this search's held-out images, the scores are too high. Export its search again to rule that out"
        )
        task = task.model_copy(update={"warnings": list(dict.fromkeys([*task.warnings, doubt]))})
    teacher = Teacher(name=name, key=KEY, outputs=[target.names.index(each) for each in task.labels])
    return manifest.model_copy(update={"teacher": teacher, "task": task}), model


def teachers_digests(name: str | None) -> SplitDigests | None:
    """Return the digests of an outside teacher's images, or None if those are not known."""
    if not name or name == FRONT:
        return None
    if is_export(place := stand_in(name)):
        return read_split_digests(folder := Path(place).expanduser(), read_card(folder, FullCard))
    return digests_of_search(store := _opened(name), read_manifest(store))


def _opened(location: str) -> Store:
    is_file = os.path.isfile(os.path.expanduser(location))  # noqa: PTH111, PTH113  # pathlib can raise
    if is_file or (store := open_store(stand_in(location))).get(MANIFEST) is None:
        raise InputError(f"the teacher {location} is neither a search nor an export; give one's folder, or {FRONT}")
    return store


def _from_export(folder: Path) -> Taught:
    card, model = read_export(folder, ONNX_FILE)
    data = card.provenance["data"]
    return Taught(model, card.restored_target(), (data["fingerprint"], data["validation"], data["test"]))


def _from_search(location: str) -> Taught:
    from nasflow.runtimes.graphs import as_onnx
    from nasflow.search.trained.model import TrainedModel

    if read_manifest(store := _opened(location)).spec.space.has_user_code:
        raise InputError(f"the teacher {location} is a custom search; export it, and give the export's folder")
    if not (trained := TrainedModel.read(store)).trial.is_final:
        raise InputError(f"the teacher {location} has no final model yet; let that search finish first")
    if not (target := (task := trained.manifest.task).target):
        raise InputError(f"the teacher {location} does not read images")
    served, inputs = trained.serving
    splits = task.fingerprint, task.counts["validation"], task.counts["test"]
    return Taught(as_onnx(task.in_units(served), inputs), target, splits)


def _check_interface(model: bytes, name: str, classes: int, task: Task) -> None:
    assert task.dimensions.image
    try:
        session = runtime_of(Latency()).open(model)
    except InputError as error:
        raise InputError(f"the teacher {name} has a damaged model.onnx; export it again") from error
    channels = task.dimensions.image.channels
    if len(session.input_shape) != 3 or session.input_shape[0] != channels:
        raise InputError(
            f"the teacher {name} must read images of {channels} channel{'s' * (channels > 1)}, as these are"
        )
    if session.output_shape != [classes]:
        raise InputError(f"the classes of the teacher {name} do not match its model.onnx; export it again")
