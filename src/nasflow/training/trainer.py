"""One trial to one result."""

import math
from collections.abc import Callable

import torch
from safetensors import torch as safetensors

from nasflow.data.images import Images
from nasflow.data.prepared import DataInfo, Split
from nasflow.errors import NasflowError
from nasflow.models.convnet import ConvNet
from nasflow.spaces import AnySpace
from nasflow.training.batches import DeviceImages
from nasflow.training.loop import DivergedError, accuracy, train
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

    def __init__(self, space: AnySpace, info: DataInfo, read: Callable[[Split], Images], device: torch.device) -> None:
        self.space = space
        self.info = info
        self.read = read
        self.device = device
        self.train_images = self._load("train")
        self.validation_images = self._load("validation")

    def run(self, trial: Trial, on_epoch: Callable[[CurvePoint], None]) -> tuple[Result, bytes | None]:
        """The result, and for the final training the weights. A child's own faults become a failed result."""
        result = Result(state="failed", device=self.device.type, threads=torch.get_num_threads())
        try:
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

    def _train(self, trial: Trial, result: Result, on_epoch: Callable[[CurvePoint], None]) -> bytes | None:
        settings, is_final = trial.training, trial.stage == "final"
        blueprint = self.space.blueprint(trial.canonical, self.info.shape, len(self.info.classes))
        result.params = blueprint.size()["params"]
        torch.manual_seed(trial.seed)
        model = ConvNet(blueprint).to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        # The final model is the one that its last epoch leaves, so that epoch alone gives its score.
        first_scored = settings.epochs if is_final else settings.epochs - settings.best_of_last + 1
        score, weights = -math.inf, None
        for epoch in train(model, self.train_images, settings):
            result.train_seconds += epoch.seconds
            point = CurvePoint(epoch=epoch.number, loss=epoch.loss)
            if is_final or epoch.number >= first_scored:
                point.validation = accuracy(model, self.validation_images, settings.batch_size)
                if epoch.number >= first_scored:
                    score = max(score, point.validation)
            result.curve.append(point)
            on_epoch(point)
        if is_final:
            weights = safetensors.save({name: t.cpu().contiguous() for name, t in model.state_dict().items()})
            result.test = accuracy(model, self._load("test"), settings.batch_size)
        result.state, result.score = "succeeded", score
        return weights

    def _load(self, split: Split) -> DeviceImages:
        return DeviceImages(self.read(split), self.info, self.device)
