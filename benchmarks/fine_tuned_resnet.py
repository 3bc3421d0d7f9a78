"""The baseline for photos: ResNet-18 fine-tuned in ordinary PyTorch, with no search and none of nasflow's code.

python -m benchmarks.fine_tuned_resnet FOLDER SEED, where FOLDER has train/, val/ and test/. It prints JSON.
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

SIZE, EPOCHS, BATCH, RATE = 128, 8, 32, 1e-3
TO_TENSOR = [transforms.ToTensor(), transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
CENTRAL = transforms.Compose([transforms.Resize(SIZE), transforms.CenterCrop(SIZE), *TO_TENSOR])
RANDOM = transforms.Compose(
    [transforms.RandomResizedCrop(SIZE, (0.5, 1)), transforms.RandomHorizontalFlip(), *TO_TENSOR]
)


@torch.no_grad()
def outputs(model: nn.Module, folder: Path) -> tuple[Tensor, Tensor]:
    model.eval()
    batches = [(model(images), labels) for images, labels in DataLoader(ImageFolder(folder, CENTRAL), BATCH)]
    return torch.cat([output for output, _ in batches]), torch.cat([labels for _, labels in batches])


def fine_tuned(folder: Path, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    model: Any = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0)
    model.to(memory_format=torch.channels_last)
    probe = LogisticRegression(C=0.1, max_iter=300).fit(*outputs(model, folder / "train"))
    model.reset_classifier(len(probe.classes_))
    model.fc.load_state_dict({"weight": torch.tensor(probe.coef_), "bias": torch.tensor(probe.intercept_)})
    loader = DataLoader(ImageFolder(folder / "train", RANDOM), BATCH, shuffle=True, drop_last=True)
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


def main(folder: Path, seed: int) -> None:
    model, scores = fine_tuned(folder, seed), {}
    for name, split in {"validation": "val", "test": "test"}.items():
        logits, labels = outputs(model, folder / split)
        scores[name] = (logits.argmax(1) == labels).float().mean().item()
    print(json.dumps(scores))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
