"""A child trained as a PyTorch tutorial would: a DataLoader, torchvision's transforms, float32, the default layout.

The network, schedule and augmentation are nasflow's. Unlike most tutorials, it does not read the loss at every step.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from nasflow.common.devices import usable_cores
from nasflow.data.images import Images
from nasflow.spaces.convolutional.blueprint import Blueprint
from nasflow.spaces.convolutional.network import ConvNet
from nasflow.tasks.images.settings import ImageTraining
from nasflow.tasks.images.task import ImageTask
from nasflow.training.loop import rate_factor
from nasflow.worker.trainer import Trainer

MAX_LOADER_WORKERS = 12


class Pictures(Dataset[tuple[Tensor, int]]):
    def __init__(self, images: Images, steps: list[object]) -> None:
        self.images, self.pixels = images, np.asarray(images.pixels)
        self.transform = transforms.Compose([transforms.ToPILImage(), *steps])

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(self.pixels[index]), int(self.images.labels[index])


def train_plainly(trainer: Trainer, genotype: str, settings: ImageTraining, seed: int = 0) -> float:
    """Train a child and return its validation accuracy. `trainer` supplies only the space, data and device."""
    info, device = trainer.task, trainer.device
    training, validation = loaders(trainer, settings)
    blueprint = trainer.space.blueprint(genotype, info.dimensions)
    assert isinstance(blueprint, Blueprint)
    torch.manual_seed(seed)
    model = ConvNet(blueprint).to(device)
    criterion = nn.CrossEntropyLoss()
    optimiser = torch.optim.SGD(
        model.parameters(), settings.lr, settings.momentum, weight_decay=settings.weight_decay, nesterov=True
    )
    steps = settings.epochs * len(training)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: rate_factor(step, steps))
    for _ in range(settings.epochs):
        for inputs, labels in training:
            inputs, labels = inputs.to(device, non_blocking=True), labels.to(device, non_blocking=True)
            optimiser.zero_grad()
            criterion(model(inputs), labels).backward()
            optimiser.step()
            schedule.step()
    model.eval()
    with torch.no_grad():
        correct = sum((model(inputs.to(device)).argmax(1) == labels.to(device)).sum() for inputs, labels in validation)
    return int(correct) / info.counts["validation"]


def loaders(trainer: Trainer, settings: ImageTraining) -> list[DataLoader[tuple[Tensor, int]]]:
    info, on_gpu = trainer.task, trainer.device.type == "cuda"
    images, held_out = trainer.read("train"), trainer.read("validation")
    assert isinstance(info, ImageTask) and isinstance(images, Images) and isinstance(held_out, Images)
    augment = []
    if shift := info.resolved(settings).shift:
        augment.append(transforms.RandomCrop(info.shape[1:], padding=shift, padding_mode="edge"))
    if info.flip:
        augment.append(transforms.RandomHorizontalFlip())
    scale = [transforms.ToTensor(), transforms.Normalize([m / 255 for m in info.mean], [s / 255 for s in info.std])]
    # On the CPU the network needs the cores too.
    workers = min(MAX_LOADER_WORKERS, usable_cores() - 1 if on_gpu else usable_cores() // 2)
    training = Pictures(images[: settings.limit], augment + scale)
    return [
        DataLoader(
            pictures,
            settings.batch_size,
            shuffle=pictures is training,
            drop_last=pictures is training,
            num_workers=workers,
            persistent_workers=workers > 0,
            # Each side runs in a spawned process, whose workers would be spawned too and load torch again.
            multiprocessing_context="fork" if workers else None,
            pin_memory=on_gpu,
        )
        for pictures in (training, Pictures(held_out, scale))
    ]
