"""Loading a trial's teacher from the store."""

import torch
from torch import Tensor

from nasflow.errors import InputError, StoreError
from nasflow.records.trial import Teacher
from nasflow.search.manifest import Manifest
from nasflow.store.base import Store
from nasflow.tasks.images.distillation import Distillation
from nasflow.tasks.images.task import ImageTask
from nasflow.training.weights import read_weights


def load_teacher(teacher: Teacher, manifest: Manifest, store: Store, device: torch.device) -> Distillation:
    """Load a teacher. A winner of the same search runs on `device`, and any other runs on the CPU as an ONNX file."""
    if teacher.training:
        task: ImageTask = manifest.task  # type: ignore[assignment]
        training = task.training(teacher.training)
        network = manifest.spec.space.module(teacher.name, task.dimensions, training)
        network.load_state_dict(read_weights(store, teacher.key))
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        served, image = task.served(network, training, device)
        return Distillation(served.eval(), tuple(image.shape[2:]))
    from nasflow.latency.stopwatch import onnx_session  # other workers never load onnxruntime

    model = store.get(teacher.key) or b""
    try:
        session = onnx_session(model, torch.get_num_threads())
    except InputError as error:
        raise StoreError(f"the search's {teacher.key} is missing or damaged; delete it and run again") from error
    (source,) = session.get_inputs()

    def predict(images: Tensor) -> Tensor:
        (logits,) = session.run(None, {source.name: images.cpu().contiguous().numpy()})
        return torch.from_numpy(logits[:, teacher.outputs])

    return Distillation(predict, tuple(source.shape[2:]))
