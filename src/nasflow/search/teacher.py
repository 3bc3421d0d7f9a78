"""Reading the teacher that `final.teacher` names, as an ONNX file to be stored with the search."""

import os
from pathlib import Path

from nasflow.errors import InputError
from nasflow.records.trial import Teacher
from nasflow.search.manifest import MANIFEST, Manifest, read_manifest
from nasflow.search.read_card import FullCard, is_export, read_card
from nasflow.spec.model import FRONT
from nasflow.store import open_store
from nasflow.tasks.base import Task

KEY = "teacher/model.onnx"


def with_teacher(manifest: Manifest) -> tuple[Manifest, bytes | None]:
    """Return the manifest with a record of its teacher, and the teacher's ONNX file, if the spec names a path."""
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
    ] * (data != (task.fingerprint, task.counts["validation"], task.counts["test"]))
    teacher = Teacher(name=name, key=KEY, outputs=[classes.index(each) for each in task.labels])
    task = task.model_copy(update={"warnings": list(dict.fromkeys([*task.warnings, *warnings]))})
    return manifest.model_copy(update={"teacher": teacher, "task": task}), model


def _from_export(folder: Path) -> tuple[bytes, list[str], tuple[object, ...]]:
    try:
        card, model = read_card(folder, FullCard), (folder / "model.onnx").read_bytes()
    except (OSError, InputError):
        raise InputError(f"the teacher {folder} is not a complete export; make it with `nasflow export`") from None
    data = card.provenance["data"]
    return model, card.classes, (data["fingerprint"], data["validation"], data["test"])


def _from_search(location: str) -> tuple[bytes, list[str], tuple[object, ...]]:
    from nasflow.latency.graphs import as_onnx
    from nasflow.search.trained_model import TrainedModel

    is_file = os.path.isfile(os.path.expanduser(location))  # noqa: PTH111, PTH113  # pathlib can raise
    if is_file or (store := open_store(location)).get(MANIFEST) is None:
        raise InputError(f"the teacher {location} is neither a search nor an export; give one's folder, or {FRONT}")
    if read_manifest(store).spec.space.kind == "custom":
        raise InputError(f"the teacher {location} is a custom search; export it, and give the export's folder")
    if not (trained := TrainedModel.read(store)).trial.is_final:
        raise InputError(f"the teacher {location} has no final model yet; let that search finish first")
    if not (task := trained.manifest.task).dimensions.image:
        raise InputError(f"the teacher {location} does not read images")
    served, (images,) = trained.serving
    return as_onnx(served, images), task.labels, (task.fingerprint, task.counts["validation"], task.counts["test"])


def _check_interface(model: bytes, name: str, classes: int, task: Task) -> None:
    from nasflow.latency.stopwatch import onnx_session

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
