"""One trial to one result."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from safetensors import torch as safetensors

from nasflow.data.images import Images
from nasflow.data.prepared import DataInfo, Examples, ImageInfo, Split
from nasflow.errors import NasflowError
from nasflow.spaces import AnySpace, blueprint_of
from nasflow.spaces.blueprint import Blueprint
from nasflow.training.allocator import reusing_memory
from nasflow.training.batches import DeviceImages
from nasflow.training.classification import Classification
from nasflow.training.language import LanguageModelling
from nasflow.training.loop import train
from nasflow.training.task import DivergedError, Task
from nasflow.training_spec import Training
from nasflow.trial import CurvePoint, Result, Trial

MAX_ERROR_LENGTH = 500


def pick_device(slot: int) -> torch.device:
    """Workers are dealt out over the GPUs in turn."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    device = torch.device("cuda", slot % torch.cuda.device_count())
    torch.cuda.set_device(device)
    return device


class Trainer:
    """Keeps the data on the device from one trial to the next."""

    def __init__(
        self, space: AnySpace, info: DataInfo, read: Callable[[Split], Examples], device: torch.device
    ) -> None:
        self.space = space
        self.info = info
        self.read = read
        self.device = device
        self.on_device: Callable[[Split], Any] = cache(self._load)
        for split in ("train", "validation"):  # now, so that a fault in them is no child's
            self.on_device(split)

    def run(self, trial: Trial, on_epoch: Callable[[CurvePoint], None]) -> tuple[Result, bytes | None]:
        """The result, and for the final training the weights. A child's own faults become a failed result."""
        result = Result(state="failed", device=self.device.type, threads=torch.get_num_threads())
        try:
            with reusing_memory():
                return result, self._train(trial, result, on_epoch)
        except NasflowError:
            raise
        except Exception as error:
            if self.device.type == "cuda":
                # Some CUDA errors spoil the process for every later child. This raises then, and the attempt is lost.
                torch.cuda.synchronize(self.device)
            result.diverged = isinstance(error, DivergedError)
            kind = "diverged" if result.diverged else type(error).__name__
            result.error = " ".join(f"{kind}: {error}".split())[:MAX_ERROR_LENGTH]
            return result, None

    def task(self, genotype: str, settings: Training) -> Task:
        blueprint = blueprint_of(self.space, genotype, self.info.dimensions)
        if isinstance(blueprint, Blueprint):
            return Classification(blueprint, self.on_device, settings)
        return LanguageModelling(blueprint, self.on_device, settings)

    def _train(self, trial: Trial, result: Result, on_epoch: Callable[[CurvePoint], None]) -> bytes | None:
        settings, is_final = trial.training, trial.stage == "final"
        result.params = blueprint_of(self.space, trial.canonical, self.info.dimensions).size()["params"]
        torch.manual_seed(trial.seed)
        task = self.task(trial.canonical, settings)
        # The final model is the one that its last epoch leaves, so that epoch alone gives its score.
        first_scored = settings.epochs if is_final else settings.epochs - settings.best_of_last + 1
        scores, weights = [], None
        for epoch in train(task):
            result.train_seconds += epoch.seconds
            point = CurvePoint(epoch=epoch.number, loss=epoch.loss)
            if is_final or epoch.number >= first_scored:
                point.validation = task.score("validation")
                scores += [point.validation] if epoch.number >= first_scored else []
            result.curve.append(point)
            on_epoch(point)
        if is_final:
            weights = safetensors.save({name: t.cpu().contiguous() for name, t in task.model.state_dict().items()})
            result.test = task.score("test")
        result.state, result.score = "succeeded", (max if isinstance(self.info, ImageInfo) else min)(scores)
        return weights

    def _load(self, split: Split) -> DeviceImages | torch.Tensor:
        examples = self.read(split)
        if isinstance(examples, Images):
            assert isinstance(self.info, ImageInfo)
            return DeviceImages(examples, self.info, self.device)
        return torch.from_numpy(examples).to(self.device)
