"""Loading the trained model that `final.teacher` names from the store."""

import hashlib

import torch
from torch import Tensor

from nasflow.errors import InputError, StoreError
from nasflow.records.trial import Teacher
from nasflow.search.manifest import Manifest
from nasflow.store.base import Store
from nasflow.tasks.images.task import ImageTask
from nasflow.training.weights import read_weights
from nasflow.worker.stored_outputs import Encode, Encoder


def teacher_encoder(teacher: Teacher, manifest: Manifest, store: Store, device: torch.device) -> Encoder:
    """Return a teacher as an encoder. A winner of the same search runs on `device`, and an ONNX file on the CPU."""
    if teacher.training:
        return Encoder(teacher.key, lambda: _own_winner(teacher, manifest, store, device))
    model = store.get(teacher.key) or b""
    return Encoder(hashlib.sha256(model).hexdigest(), lambda: _onnx_file(teacher, model))


def _own_winner(
    teacher: Teacher, manifest: Manifest, store: Store, device: torch.device
) -> tuple[Encode, tuple[int, ...]]:
    task = manifest.task
    assert isinstance(task, ImageTask) and teacher.training
    training = task.training(teacher.training)
    network = manifest.spec.space.module(teacher.name, task.dimensions, training)
    network.load_state_dict(read_weights(store, teacher.key))
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    served, image = task.served(network, training, device)
    return served.eval(), tuple(image.shape[2:])


def _onnx_file(teacher: Teacher, model: bytes) -> tuple[Encode, tuple[int, ...]]:
    from nasflow.latency.stopwatch import onnx_session  # other workers never load onnxruntime

    try:
        session = onnx_session(model, torch.get_num_threads())
    except InputError as error:
        raise StoreError(f"the search's {teacher.key} is missing or damaged; delete it and run again") from error
    (source,) = session.get_inputs()

    def predict(images: Tensor) -> Tensor:
        (logits,) = session.run(None, {source.name: images.cpu().contiguous().numpy()})
        return torch.from_numpy(logits[:, teacher.outputs])

    return predict, tuple(source.shape[2:])
