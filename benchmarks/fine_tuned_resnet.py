"""The baseline for photos: ResNet-18 fine-tuned in ordinary PyTorch, with no search and none of nasflow's code.

python -m benchmarks.fine_tuned_resnet FOLDER SEED [SIZE], where FOLDER has train/, val/ and test/. It prints JSON.
"""

import json
import sys
from pathlib import Path
from typing import Any

import timm
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

EPOCHS, BATCH, RATE = 8, 32, 1e-3
TO_TENSOR = [transforms.ToTensor(), transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]


@torch.no_grad()
def outputs(model: nn.Module, folder: Path, size: int) -> tuple[Tensor, Tensor]:
    central = transforms.Compose([transforms.Resize(size), transforms.CenterCrop(size), *TO_TENSOR])
    model.eval()
    batches = [(model(images), labels) for images, labels in DataLoader(ImageFolder(folder, central), BATCH)]
    return torch.cat([output for output, _ in batches]), torch.cat([labels for _, labels in batches])


def fine_tuned(folder: Path, seed: int, size: int) -> nn.Module:
    augmentation = [transforms.RandomResizedCrop(size, (0.5, 1)), transforms.RandomHorizontalFlip()]
    torch.manual_seed(seed)
    model: Any = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0)
    model.to(memory_format=torch.channels_last)
    probe = LogisticRegression(C=0.1, max_iter=300).fit(*outputs(model, folder / "train", size))
    model.reset_classifier(len(probe.classes_))
    model.fc.load_state_dict({"weight": torch.tensor(probe.coef_), "bias": torch.tensor(probe.intercept_)})
    loader = DataLoader(
        ImageFolder(folder / "train", transforms.Compose([*augmentation, *TO_TENSOR])),
        BATCH,
        shuffle=True,
        drop_last=True,
    )
    optimiser = torch.optim.AdamW(model.parameters(), RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, EPOCHS * len(loader))
    model.train()
    for _ in range(EPOCHS):
        for images, labels in loader:
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(images), labels, label_smoothing=0.1).backward()
            optimiser.step()
            schedule.step()
    return model  # type: ignore[no-any-return]


def main(folder: Path, seed: int, size: int = 128) -> None:
    model, scores = fine_tuned(folder, seed, size), {}
    for name, split in {"validation": "val", "test": "test"}.items():
        logits, labels = outputs(model, folder / split, size)
        scores[name] = (logits.argmax(1) == labels).float().mean().item()
    print(json.dumps(scores))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
