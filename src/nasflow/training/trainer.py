"""One trial to one result."""

import gc
import time
import traceback
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from safetensors import torch as safetensors

from nasflow.curve import CurvePoint
from nasflow.data.images import Images, Split
from nasflow.data.prepared import DataInfo, ImageInfo
from nasflow.data.split_files import Examples
from nasflow.errors import NasflowError
from nasflow.metric import Metric
from nasflow.models.convnet import ConvNet
from nasflow.spaces import AnySpace, blueprint_of
from nasflow.spaces.blueprint import Blueprint
from nasflow.training.allocator import reusing_memory
from nasflow.training.batches import DeviceImages
from nasflow.training.checkpoints import Checkpoints, Keeper
from nasflow.training.classification import Classification
from nasflow.training.language import LanguageModelling
from nasflow.training.loop import train
from nasflow.training.scores import class_errors, classification_score
from nasflow.training.task import DivergedError, Task
from nasflow.training_spec import Training
from nasflow.trial import BASELINE, STANDARD_NETWORK, Result, Trial, log_tail

MAX_ERROR_LENGTH = 500
ACCURACY = Metric()
NOBODY = Keeper()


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
        self,
        space: AnySpace,
        info: DataInfo,
        read: Callable[[Split], Examples],
        device: torch.device,
        metric: Metric = ACCURACY,
    ) -> None:
        self.space = space
        self.info = info
        self.read = read
        self.device = device
        self.metric = metric
        self.on_device: Callable[[Split], Any] = cache(self._load)
        for split in ("train", "validation"):  # now, so that a fault in them is no child's
            self.on_device(split)

    def run(
        self, trial: Trial, on_epoch: Callable[[CurvePoint], None], keeper: Keeper = NOBODY
    ) -> tuple[Result, bytes | None]:
        """The result, and the weights if they are to be kept. A child's own faults become a failed result."""
        result = Result(state="failed", device=self.device.type, threads=torch.get_num_threads())
        if trial.stage == "final":
            self.on_device("test")  # now, so that a slow download is not taken for a hang
        started = time.perf_counter()
        with reusing_memory():
            try:
                return result, self._train(trial, result, on_epoch, keeper)
            except NasflowError:
                raise
            except Exception as error:
                result.train_seconds = max(result.train_seconds, time.perf_counter() - started)  # its last epoch too
                _note_failure(result, error)
            gc.collect()  # the traceback may hold the network in a cycle
        if self.device.type == "cuda":
            # Some CUDA errors spoil the process for every later child. This raises then, and the attempt is lost.
            torch.cuda.synchronize(self.device)
            torch.cuda.empty_cache()
        return result, None

    def task(self, genotype: str, settings: Training) -> Task:
        if genotype == STANDARD_NETWORK and isinstance(self.info, ImageInfo):
            from nasflow.models.resnet import standard_network  # torchvision is slow to import

            model = standard_network(self.info.shape, len(self.info.classes))
        elif isinstance(blueprint := blueprint_of(self.space, genotype, self.info.dimensions), Blueprint):
            model = ConvNet(blueprint, settings.bn_epsilon)
        else:
            return LanguageModelling(blueprint, self.on_device, settings)
        return Classification(model, self.on_device, settings, self.metric.name)

    def _train(
        self, trial: Trial, result: Result, on_epoch: Callable[[CurvePoint], None], keeper: Keeper
    ) -> bytes | None:
        settings, is_final = trial.training, trial.stage == "final"
        torch.manual_seed(trial.seed)
        keeper.pulse()
        task = self.task(trial.canonical, settings)
        task.model.register_forward_pre_hook(lambda *_: keeper.pulse())  # for the batches that it is scored on
        result.params = sum(weights.numel() for weights in task.model.parameters())
        for epoch in train(task, Checkpoints(keeper, trial, result)):
            result.train_seconds += epoch.seconds
            point = CurvePoint(epoch=epoch.number, loss=epoch.loss)
            if is_final or epoch.number > settings.epochs - settings.best_of_last or epoch.number in trial.cutoffs:
                point.validation = task.score("validation")
            result.curve = result.curve.extended(point)
            on_epoch(point)
            if (cutoff := trial.cutoffs.get(epoch.number)) is not None and self.metric.beats(cutoff, point.validation):
                result.state, result.score = "stopped", point.validation
                return None
        # The final model is the one that its last epoch leaves, so that epoch alone gives its score.
        score = self.metric.best(
            at.validation for at in list(result.curve)[-1 if is_final else -settings.best_of_last :]
        )
        assert score is not None
        if is_final:
            self._test(task, result)
        weights = None
        if self.metric.beats(score, trial.to_beat) and not (is_final and trial.strategy == BASELINE):
            weights = safetensors.save({name: t.cpu().contiguous() for name, t in task.model.state_dict().items()})
        result.state, result.score = "succeeded", score
        return weights

    def _test(self, task: Task, result: Result) -> None:
        if isinstance(task, Classification):
            labels, predicted = task.predict("test")
            result.test = classification_score(self.metric.name, labels, predicted)
            result.classes = class_errors(labels, predicted, self.info.dimensions.outputs)
        else:
            result.test = task.score("test")

    def _load(self, split: Split) -> DeviceImages | torch.Tensor:
        examples = self.read(split)
        if isinstance(examples, Images):
            assert isinstance(self.info, ImageInfo)
            return DeviceImages(examples, self.info, self.device)
        return torch.from_numpy(examples).to(self.device)


def _note_failure(result: Result, error: Exception) -> None:
    result.diverged = isinstance(error, DivergedError)
    reason = f"{'diverged' if result.diverged else type(error).__name__}: {error}"
    result.error = " ".join(reason.split())[:MAX_ERROR_LENGTH]
    stack = [] if result.diverged else traceback.format_tb(error.__traceback__)
    result.log = log_tail([*map(str, result.curve), *stack, reason])
