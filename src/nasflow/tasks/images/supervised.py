"""Training and scoring a network on labelled images."""

import math
from collections.abc import Callable, Sequence
from copy import copy

import torch
from torch import Tensor, nn

from nasflow.data.images import Split
from nasflow.records.trial import Result
from nasflow.targets.base import Array, Target
from nasflow.tasks.images.augmentation import Views
from nasflow.tasks.images.batches import DeviceImages
from nasflow.tasks.images.distillation import Distillation, ViewLoss
from nasflow.tasks.images.settings import ImageTraining
from nasflow.tasks.images.shown_images import shown_images
from nasflow.training.precision import is_like_mobilenet
from nasflow.training.trainable import DivergedError

# On a GPU, scoring batches are enlarged to about this many pixels. With fewer, launching the kernels takes longer than
# running them.
GPU_EVALUATION_PIXELS = 256 * 32 * 32
LARGE_STEP_PIXELS = 32 * 28 * 28


class Supervised:
    """The `Trainable` for images: shuffled batches, with the target's loss and the chosen metric."""

    loss_weight = 1.0
    divergence_loss = math.inf  # such a network can recover from any finite loss

    def __init__(
        self,
        model: nn.Module,
        splits: Callable[[Split], DeviceImages],
        settings: ImageTraining,
        metric: str,
        target: Target,
        test_groups: Sequence[int] = (),
    ) -> None:
        self.model, self.splits, self.settings, self.metric = model, splits, settings, metric
        # The split is copied, since another training in this process may move its photos to the GPU.
        self.images, self.target, self.test_groups = copy(splits("train")), target, test_groups
        self.device = self.images.device
        self.label_loss = target.loss(settings.label_smoothing, self.device)
        self.distillation: Distillation | None = None
        self.view_loss: ViewLoss | None = None
        # This gives the outputs and the labels that are scored. A quantised file may take the network's place.
        self.predict: Callable[[Split], tuple[Array, Array]] = self.own_outputs
        self.model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.count = min(len(self.images), settings.limit or len(self.images))
        self.per_step = min(settings.batch_size, self.count)
        self.per_epoch = self.count // self.per_step
        is_large = self.per_step * math.prod(self.images.size) >= LARGE_STEP_PIXELS
        self.suits_cpu_bfloat16 = is_large and not is_like_mobilenet(model)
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
        if self.view_loss:
            self.view_loss.feed(chosen)
        if self.batch_buffer:
            self.batch_buffer.fill(self.images, chosen)
            chosen = torch.arange(self.per_step, device=self.device)
        if self.distillation:
            self.distillation.feed(self.batch_buffer or self.images, chosen, self.settings, self._views)

    def loss(self, position: Tensor) -> Tensor:
        loss = self._loss_of_outputs(position)
        return loss + self.view_loss.loss() if self.view_loss else loss

    @property
    def _views(self) -> Views | None:
        return self.view_loss.views if self.view_loss else None

    def _loss_of_outputs(self, position: Tensor) -> Tensor:
        if self.distillation:
            return self.distillation.loss(self.model, self.label_loss, self.target.imitation)
        if self.batch_buffer:
            images, chosen = self.batch_buffer, torch.arange(self.per_step, device=self.device)
        else:
            images, chosen = self.images, self.order.index_select(0, position)[0]
        inputs, labels = images.batch(chosen, self.settings, self._views)
        return self.label_loss(self.model(inputs), labels)

    def is_stuck(self) -> bool:
        return False

    def score(self, split: Split) -> float:
        return self.target.validation_score(self.metric, *self.predict(split))

    def test(self, result: Result) -> None:
        target, (outputs, labels) = self.target.calibrated(*self.predict("validation")), self.predict("test")
        target.record(result, self.metric, outputs, labels, self.test_groups)
        verdicts = target.verdicts(outputs, labels)
        result.mistakes, result.right = shown_images(verdicts, self.splits("test"), self.model.eval(), self.settings)

    @torch.inference_mode()
    def own_outputs(self, split: Split) -> tuple[Array, Array]:
        """Return the network's outputs for a split, as its export would give them, and the split's labels."""
        self.model.eval()
        images, batch_size = self.splits(split), self.settings.batch_size
        if self.device.type == "cuda":
            max_batch_size = max(batch_size, GPU_EVALUATION_PIXELS // math.prod(images.pixels.shape[1:3]))
            # Make the batches nearly equal in size, because cuDNN selects its kernels again for each new batch size.
            batch_size = math.ceil(len(images) / math.ceil(len(images) / max_batch_size))
        outputs = torch.cat([self.model(inputs) for inputs, _ in images.in_order(batch_size, self.settings)])
        if not outputs.isfinite().all():
            raise DivergedError("the network's outputs are not finite")
        return self.target.in_units(outputs.float().cpu().numpy()), images.labels.cpu().numpy()
