"""Training and scoring a classifier of images."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from math import log

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from nasflow.data.images import Split
from nasflow.records.trial import Result
from nasflow.tasks.images.batches import DeviceImages
from nasflow.tasks.images.calibration import fitted_temperature, probabilities
from nasflow.tasks.images.distillation import Distillation
from nasflow.tasks.images.mistake_costs import MistakeCosts
from nasflow.tasks.images.mistakes import worst_mistakes
from nasflow.tasks.images.scores import Confusion, Labels
from nasflow.tasks.images.settings import ImageTraining
from nasflow.training.trainable import DivergedError

# On a GPU, scoring batches are enlarged to about this many pixels. With fewer, launching the kernels takes longer than
# running them.
GPU_EVALUATION_PIXELS = 256 * 32 * 32
LARGE_STEP_PIXELS = 32 * 28 * 28


class LabelLoss:
    """The mean loss of a batch's logits.

    In training, a wrong class's logit is raised by the logarithm of what that mistake costs relative to the opposite
    mistake. The network learns to make up for that, and so moves the boundary to where the expected costs are equal.
    Weighting the examples instead loses its effect once a network fits its training images.
    """

    def __init__(self, smoothing: float, costs: MistakeCosts | None, images: DeviceImages, classes: int) -> None:
        self.smoothing, self.costs = smoothing, costs
        if costs:
            weights = costs.class_weights(torch.bincount(images.labels, minlength=classes).cpu().numpy())
            self.log_weights = torch.tensor(weights, dtype=torch.float, device=images.device).log()
            margins = _margins(costs)
            self.true, self.rival = torch.tensor([*margins], dtype=torch.long, device=images.device).view(-1, 2).T
            self.margins = torch.tensor([*margins.values()], device=images.device)

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        if not self.costs:
            return functional.cross_entropy(logits, labels, label_smoothing=self.smoothing)
        adjusted = (logits - self.log_weights).index_add(1, self.rival, (labels[:, None] == self.true) * self.margins)
        # Smoothing keeps the logits close together, so a large margin would flip the label if it applied there too.
        smoothed = -functional.log_softmax(logits.float(), 1).mean()
        return functional.cross_entropy(adjusted, labels).lerp(smoothed, self.smoothing)


def _margins(costs: MistakeCosts) -> dict[tuple[int, int], float]:
    """Return the margin for each true class and its rival. If both directions cost the same, both get a margin."""
    logs = defaultdict(float, {(label, rival): log(cost) for label, rival, cost in costs.confusions})
    pairs = sorted({*logs, *((rival, label) for label, rival in logs)})
    return {(a, b): logs[a, b] - max(0, logs[b, a] - logs[a, b]) for a, b in pairs}


class Classification:
    """The `Trainable` for an image classifier: shuffled batches, a cross-entropy loss and the chosen metric."""

    loss_weight = 1.0
    divergence_loss = math.inf  # a classifier can recover from any finite loss
    distillation: Distillation | None = None

    def __init__(
        self,
        model: nn.Module,
        splits: Callable[[Split], DeviceImages],
        settings: ImageTraining,
        metric: str,
        classes: int,
        costs: MistakeCosts | None = None,
        test_groups: Sequence[int] = (),
    ) -> None:
        self.model, self.splits, self.settings, self.metric = model, splits, settings, metric
        self.images, self.classes, self.costs, self.test_groups = splits("train"), classes, costs, test_groups
        self.label_loss = LabelLoss(settings.label_smoothing, costs, self.images, classes)
        self.device = self.images.device
        self.model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.count = min(len(self.images), settings.limit or len(self.images))
        self.per_step = min(settings.batch_size, self.count)
        self.per_epoch = self.count // self.per_step
        is_large = self.per_step * math.prod(self.images.size) >= LARGE_STEP_PIXELS
        self.suits_cpu_bfloat16 = is_large and not _is_like_mobilenet(model)
        # Row i of `order` holds the indices of the images in the epoch's batch i.
        self.order = torch.zeros(self.per_epoch, self.per_step, dtype=torch.long, device=self.images.pixels.device)
        # If the images are too large to stay on the GPU, `feed` copies each batch into this buffer.
        self.batch_buffer = self.images.window(self.per_step) if self.images.is_streamed else None

    @property
    def carried(self) -> Tensor:
        return self.order

    def compile(self, precision: torch.dtype | None) -> bool:
        return False  # Compiling a convolutional network takes minutes, and saves under a tenth of a step.

    def begin_epoch(self) -> None:
        self.order.copy_(self.images.shuffled(self.count, self.per_step))

    def feed(self, position: int) -> None:
        chosen = self.order[position]
        if self.batch_buffer:
            self.batch_buffer.fill(self.images, chosen)
            chosen = torch.arange(self.per_step, device=self.device)
        if self.distillation:
            self.distillation.feed(self.batch_buffer or self.images, chosen, self.settings)

    def loss(self, position: Tensor) -> Tensor:
        if self.distillation:
            return self.distillation.loss(self.model, self.label_loss)
        if self.batch_buffer:
            inputs, labels = self.batch_buffer.batch(torch.arange(self.per_step, device=self.device), self.settings)
        else:
            inputs, labels = self.images.batch(self.order.index_select(0, position)[0], self.settings)
        return self.label_loss(self.model(inputs), labels)

    def is_stuck(self) -> bool:
        return False

    def score(self, split: Split) -> float:
        logits, labels = self.predict(split)
        return Confusion.of(labels, logits.argmax(1), self.classes).score(self.metric, self.costs)

    def test(self, result: Result) -> None:
        temperature, (logits, labels) = fitted_temperature(*self.predict("validation")), self.predict("test")
        confusion = Confusion.of(labels, logits.argmax(1), self.classes, self.test_groups)
        result.test, result.confusion = confusion.score(self.metric, self.costs), confusion.cells()
        result.test_interval = confusion.interval(self.metric, self.costs)
        result.mistakes = worst_mistakes(probabilities(logits, temperature), labels, self.splits("test").pixels)

    @torch.inference_mode()
    def predict(self, split: Split) -> tuple[NDArray[np.float32], Labels]:
        """Return the network's logits for a split, and the split's labels."""
        self.model.eval()
        images, batch_size = self.splits(split), self.settings.batch_size
        if self.device.type == "cuda":
            max_batch_size = max(batch_size, GPU_EVALUATION_PIXELS // math.prod(images.pixels.shape[1:3]))
            # Make the batches nearly equal in size, because cuDNN selects its kernels again for each new batch size.
            batch_size = math.ceil(len(images) / math.ceil(len(images) / max_batch_size))
        logits = torch.cat([self.model(inputs) for inputs, _ in images.in_order(batch_size, self.settings)])
        if not logits.isfinite().all():
            raise DivergedError("the network's outputs are not finite")
        return logits.float().cpu().numpy(), images.labels.cpu().numpy()


class ServedClassifier(nn.Module):
    """A trained classifier with its preprocessing. It takes pixels from 0 to 1, as an exported model does."""

    def __init__(self, network: nn.Module, images: DeviceImages, settings: ImageTraining) -> None:
        super().__init__()
        self.network, self.images, self.settings = network, images, settings

    def forward(self, image: Tensor) -> Tensor:
        logits: Tensor = self.network(self.images.prepared(255 * image.permute(0, 2, 3, 1), self.settings, False))
        return logits


def _is_like_mobilenet(model: nn.Module) -> bool:
    """Return whether a network has grouped convolutions and batch norm, which a CPU trains more slowly in bfloat16."""
    is_grouped = any(isinstance(layer, nn.Conv2d) and layer.groups > 1 for layer in model.modules())
    return is_grouped and any(isinstance(layer, nn.BatchNorm2d) for layer in model.modules())
