"""Saving a training between two steps, so that it goes on elsewhere exactly as it would have here."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors import torch as safetensors
from torch import Tensor

from nasflow.curve import CurveField
from nasflow.seeding import derive_seed
from nasflow.training.step import Step
from nasflow.trial import Result, Trial

PROGRESS = "progress.json"
CUDA_RANDOM = "random/cuda"


class Keeper:
    """Whoever keeps a training's checkpoints and watches that it is alive. This one does neither."""

    def earlier(self) -> Iterable[bytes]:
        """The latest first. Any of them may be damaged."""
        return []

    def pulse(self) -> None:
        pass

    def is_due(self) -> bool:
        return False

    def keep(self, checkpoint: bytes) -> None:
        pass


class Place(NamedTuple):
    epoch: int = 0  # from 0
    steps: int = 0  # done in that epoch
    seconds: float = 0.0  # that they took


class Progress(BaseModel):
    identity: int  # a run that was superseded may have issued another trial under this one's id
    place: Place
    curve: CurveField
    train_seconds: float
    scaler: dict[str, Any]


class Checkpoints:
    def __init__(self, keeper: Keeper, trial: Trial, result: Result) -> None:
        self.keeper, self.result = keeper, result
        self.identity = derive_seed(trial.seed, trial.stage, trial.training.model_dump_json())

    def restore(self, step: Step) -> Place:
        return next(filter(None, (self._restored(step, each) for each in self.keeper.earlier())), Place())

    def save(self, step: Step, place: Place) -> None:
        progress = Progress(
            identity=self.identity,
            place=place,
            curve=self.result.curve,
            train_seconds=self.result.train_seconds,
            scaler=step.scaler.state_dict(),
        )
        tensors = _live_tensors(step)
        tensors[PROGRESS] = torch.frombuffer(bytearray(progress.model_dump_json().encode()), dtype=torch.uint8)
        if step.device.type == "cuda":
            tensors[CUDA_RANDOM] = torch.cuda.get_rng_state(step.device)
        self.keeper.keep(safetensors.save({name: each.cpu().contiguous() for name, each in tensors.items()}))

    def _restored(self, step: Step, content: bytes) -> Place | None:
        """None, with nothing changed, unless the checkpoint is whole and this training's."""
        live = _live_tensors(step)
        try:
            saved = safetensors.load(content)
            progress = Progress.model_validate_json(saved[PROGRESS].numpy().tobytes())
            if progress.identity != self.identity or any(saved[name].shape != live[name].shape for name in live):
                return None
        except (SafetensorError, KeyError, ValidationError):
            return None
        for name, tensor in live.items():
            tensor.copy_(saved[name])
        torch.set_rng_state(live["random"])
        if step.device.type == "cuda" and CUDA_RANDOM in saved:
            torch.cuda.set_rng_state(saved[CUDA_RANDOM], step.device)
        if progress.scaler:
            step.scaler.load_state_dict(progress.scaler)
        self.result.curve, self.result.train_seconds = progress.curve, progress.train_seconds
        return progress.place


def _live_tensors(step: Step) -> dict[str, Tensor]:
    model = {f"model/{name}": tensor for name, tensor in step.task.model.state_dict().items()}
    optimiser = {f"{name}/{at}": each for name, own in step.optimiser.state.items() for at, each in enumerate(own)}
    return {
        **model,
        **optimiser,
        "carried": step.task.carried,
        "rates": step.rates,
        "position": step.position,
        "total_loss": step.total_loss,
        "random": torch.get_rng_state(),
    }
