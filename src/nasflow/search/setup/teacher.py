"""Reading the teacher that `final.teacher` names, as an ONNX file to be stored with the search."""

import os
from pathlib import Path

from nasflow.errors import InputError
from nasflow.records.cards import ONNX_FILE
from nasflow.records.storage import read_intact_record
from nasflow.records.trial import Teacher
from nasflow.search.manifest import MANIFEST, Manifest, read_manifest
from nasflow.search.setup import data_changes
from nasflow.search.trained.read_card import FullCard, is_export, read_card, read_export, read_split_digests
from nasflow.spec.model import FRONT
from nasflow.store import open_store
from nasflow.store.base import Store
from nasflow.tasks.base import Task

KEY = "teacher/model.onnx"


def with_teacher(manifest: Manifest, is_kept_apart: bool) -> tuple[Manifest, bytes | None]:
    """Return the manifest with a record of its teacher, and the teacher's ONNX file, if the spec names a path.

    `is_kept_apart` says that the held-out splits are known to have none of the teacher's training photos.
    """
    name, task = manifest.spec.teacher, manifest.task
    if name in (None, FRONT):
        return manifest.model_copy(update={"teacher": None}), None
    assert name
    model, classes, data = _from_export(Path(name).expanduser()) if is_export(name) else _from_search(name)
    if lacking := [each for each in task.labels if each not in classes]:
        raise InputError(f"the teacher {name} has no class {lacking[0]!r}; it needs every class of this data")
    _check_interface(model, name, len(classes), task)
    warnings = [
        f"the teacher {name} was trained on other data or another split; if that included this search's validation or "
        "test images, the winner's scores are too high"
    ] * (not is_kept_apart and data != (task.fingerprint, task.counts["validation"], task.counts["test"]))
    teacher = Teacher(name=name, key=KEY, outputs=[classes.index(each) for each in task.labels])
    task = task.model_copy(update={"warnings": list(dict.fromkeys([*task.warnings, *warnings]))})
    return manifest.model_copy(update={"teacher": teacher, "task": task}), model


def teachers_photos(name: str | None) -> set[str] | None:
    """Return the SHA-256 of each photo that an outside teacher was trained on, or None if those are not known."""
    if not name or name == FRONT:
        return None
    if is_export(name):
        digests = read_split_digests(folder := Path(name).expanduser(), read_card(folder, FullCard))
        return digests.trained_files if digests else None
    listed = read_intact_record(_opened(name), data_changes.KEY, data_changes.FileList)
    return listed.trained_files if listed else None


def _opened(location: str) -> Store:
    is_file = os.path.isfile(os.path.expanduser(location))  # noqa: PTH111, PTH113  # pathlib can raise
    if is_file or (store := open_store(location)).get(MANIFEST) is None:
        raise InputError(f"the teacher {location} is neither a search nor an export; give one's folder, or {FRONT}")
    return store


def _from_export(folder: Path) -> tuple[bytes, list[str], tuple[object, ...]]:
    card, model = read_export(folder, ONNX_FILE)
    data = card.provenance["data"]
    return model, card.classes, (data["fingerprint"], data["validation"], data["test"])


def _from_search(location: str) -> tuple[bytes, list[str], tuple[object, ...]]:
    from nasflow.runtimes.graphs import as_onnx
    from nasflow.search.trained.model import TrainedModel

    if read_manifest(store := _opened(location)).spec.space.has_user_code:
        raise InputError(f"the teacher {location} is a custom search; export it, and give the export's folder")
    if not (trained := TrainedModel.read(store)).trial.is_final:
        raise InputError(f"the teacher {location} has no final model yet; let that search finish first")
    if not (task := trained.manifest.task).dimensions.image:
        raise InputError(f"the teacher {location} does not read images")
    served, (images,) = trained.serving
    return as_onnx(served, images), task.labels, (task.fingerprint, task.counts["validation"], task.counts["test"])


def _check_interface(model: bytes, name: str, classes: int, task: Task) -> None:
    from nasflow.runtimes.onnx_runtime import onnx_session

    assert task.dimensions.image
    try:
        session = onnx_session(model, 1)
    except InputError as error:
        raise InputError(f"the teacher {name} has a damaged model.onnx; export it again") from error
    inputs, channels = session.get_inputs(), task.dimensions.image.channels
    if [len(each.shape) for each in inputs] != [4] or inputs[0].shape[1] != channels:
        raise InputError(
            f"the teacher {name} must read images of {channels} channel{'s' * (channels > 1)}, as these are"
        )
    if session.get_outputs()[0].shape[1:] != [classes]:
        raise InputError(f"the classes of the teacher {name} do not match its model.onnx; export it again")
