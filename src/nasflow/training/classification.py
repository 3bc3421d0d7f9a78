"""Training and scoring a classifier of images."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from nasflow.data.prepared import Split
from nasflow.models.convnet import ConvNet
from nasflow.spaces.blueprint import Blueprint
from nasflow.training.batches import DeviceImages
from nasflow.training.task import DivergedError
from nasflow.training_spec import Training

GPU_EVALUATION_PIXELS = 256 * 32 * 32  # in a batch; with fewer, launching the kernels takes longer than running them


class Classification:
    loss_weight = 1.0
    exploded = math.inf  # a classifier can come back from any finite loss

    def __init__(self, blueprint: Blueprint, splits: Callable[[Split], DeviceImages], settings: Training) -> None:
        self.splits, self.settings = splits, settings
        self.images = splits("train")
        self.device = self.images.pixels.device
        self.model = ConvNet(blueprint, settings.bn_epsilon)
        self.model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.count = min(len(self.images), settings.limit or len(self.images))
        self.per_step = min(settings.batch_size, self.count)
        self.per_epoch = self.count // self.per_step
        self.order = torch.zeros(self.per_epoch, self.per_step, dtype=torch.long, device=self.device)

    def begin_epoch(self) -> None:
        self.order.copy_(self.images.shuffled(self.count, self.per_step))

    def loss(self, position: Tensor) -> Tensor:
        inputs, labels = self.images.batch(self.order.index_select(0, position)[0], self.settings)
        return functional.cross_entropy(self.model(inputs), labels)

    @torch.inference_mode()
    def score(self, split: Split) -> float:
        self.model.eval()
        images, batch_size = self.splits(split), self.settings.batch_size
        if images.pixels.is_cuda:
            most = max(batch_size, GPU_EVALUATION_PIXELS // math.prod(images.pixels.shape[1:3]))
            batch_size = math.ceil(len(images) / math.ceil(len(images) / most))  # cuDNN plans anew for each batch size
        correct = torch.zeros((), dtype=torch.long, device=self.device)
        finite = torch.ones_like(correct, dtype=torch.bool)
        for inputs, labels in images.in_order(batch_size, self.settings):
            logits = self.model(inputs)
            correct += (logits.argmax(1) == labels).sum()
            finite &= logits.isfinite().all()
        if not finite:
            raise DivergedError("the network's outputs are not finite")
        return int(correct) / len(images)
