"""Loading the teacher of a distillation."""

from typing import Any

import torch
from torch import Tensor

from nasflow.errors import InputError, StoreError
from nasflow.records.trial import Teacher
from nasflow.runtimes import runtime_of
from nasflow.spaces.base import SearchSpace
from nasflow.spec.budget import Latency
from nasflow.store.base import Store
from nasflow.tasks.images.distillation import Distillation
from nasflow.training.weights import read_weights


def load_teacher(teacher: Teacher, space: SearchSpace, task: Any, store: Store, device: torch.device) -> Distillation:
    """Load a teacher. A winner of the same search runs on `device`, and any other runs on the CPU as an ONNX file."""
    if teacher.training:
        training = task.training(teacher.training)
        network = space.module(teacher.name, task.dimensions, training)
        network.load_state_dict(read_weights(store, teacher.key))
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        served, image = task.served(network, training, device)
        return Distillation(served.eval(), tuple(image.shape[2:]))
    try:
        session = runtime_of(Latency(threads=torch.get_num_threads())).open(store.get(teacher.key) or b"")
    except InputError as error:
        raise StoreError(f"the search's {teacher.key} is missing or damaged; delete it and run again") from error

    def predict(images: Tensor) -> Tensor:
        (outputs,) = session(images.cpu().contiguous().numpy())
        return torch.from_numpy(task.target.out_of_units(outputs[:, teacher.outputs]))

    return Distillation(predict, tuple(session.input_shape[1:]))
