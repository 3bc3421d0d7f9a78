"""Checkpoints taken between two steps, from which a training resumes exactly as if it had not stopped."""

from typing import Any, NamedTuple

import torch
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from torch import Tensor

from nasflow.common.seeding import derive_seed
from nasflow.records.curve import CurveField
from nasflow.records.trial import Result, Trial
from nasflow.training.hooks import CheckpointHooks
from nasflow.training.step import Step
from nasflow.training.turns import out_of_turn
from nasflow.training.weights import pack_tensors, unpack_tensors

# These two names are keys in a checkpoint's dictionary of tensors.
PROGRESS = "progress.json"
CUDA_RANDOM = "random/cuda"


class Position(NamedTuple):
    """How far a training has got: the epoch, and the steps and seconds spent in that epoch."""

    epoch: int = 0  # counted from 0
    steps: int = 0
    seconds: float = 0.0


class Progress(BaseModel):
    """The part of a checkpoint that is stored as JSON rather than as tensors."""

    # This hash of the trial's seed, stage and settings tells it from another run's trial that had the same id.
    identity: int
    place: Position
    curve: CurveField
    train_seconds: float
    scaler: dict[str, Any]  # the state of the float16 gradient scaler


class Checkpoints:
    """Saves and restores one trial's checkpoints through the worker's hooks."""

    def __init__(self, hooks: CheckpointHooks, trial: Trial, result: Result) -> None:
        self.hooks, self.result = hooks, result
        # The settings are hashed as the journal stored them, so a new training key in an upgrade keeps the hash valid.
        self.identity = derive_seed(trial.seed, trial.stage, to_json(trial.training).decode())

    def restore(self, step: Step) -> Position:
        """Load the latest usable checkpoint into `step` and return its position, or the start if there is none."""
        return next(filter(None, (self._try_restore(step, each) for each in self.hooks.earlier())), Position())

    def save(self, step: Step, place: Position) -> None:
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
        content = pack_tensors(tensors)
        with out_of_turn():
            self.hooks.keep(content)

    def _try_restore(self, step: Step, content: bytes) -> Position | None:
        """Load one checkpoint and return its position.

        Return None and change nothing if the checkpoint is damaged or belongs to another training.
        """
        live, saved = _live_tensors(step), unpack_tensors(content) or {}
        try:
            progress = Progress.model_validate_json(saved[PROGRESS].numpy().tobytes())
            if progress.identity != self.identity or any(saved[name].shape != live[name].shape for name in live):
                return None
        except (KeyError, ValidationError):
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
    """Return the tensors of a training's state by name. Restoring a checkpoint copies into them in place."""
    model = {f"model/{name}": tensor for name, tensor in step.trainable.model.state_dict().items()}
    optimiser = {
        f"{name}/{number}": tensor
        for number, weights in enumerate(step.weights)
        for name, tensor in step.optimiser.state[weights].items()
    }
    return {
        **model,
        **optimiser,
        **{f"average/{number}": tensor for number, tensor in enumerate(step.averages)},
        "carried": step.trainable.carried,
        "rates": step.rates,
        "position": step.position,
        "total_loss": step.total_loss,
        "random": torch.get_rng_state(),
    }
