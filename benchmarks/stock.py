"""What an engineer would do without nasflow: probe and fine-tune a whole timm network, in plain PyTorch.

python -m benchmarks.stock DATA NAME SIZE [SEED] prints JSON. DATA has train/, val/ and test/, or coffee's labels.csv.
"""

import csv
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torchvision import transforms
from torchvision.transforms.functional import pil_to_tensor

EPOCHS, BATCH, RATE = 16, 32, 1e-3
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TABLE, LABEL_COLUMN = "labels.csv", "main_stress"
CROSS_ENTROPY = nn.CrossEntropyLoss(label_smoothing=0.1)


def labelled_files(folder: Path, split: str) -> list[tuple[Path, str]]:
    if not (folder / TABLE).exists():
        return [(path, path.parent.name) for path in sorted((folder / split).glob("*/*"))]
    rows = csv.DictReader((folder / TABLE).read_text().splitlines())
    return [(folder / row["image"], row[LABEL_COLUMN]) for row in rows if row["split"] == split]


def squares(files: list[tuple[Path, str]], side: int) -> list[Image.Image]:
    """Read the photos and squeeze each into a square, since a central crop would cut off half of a leaf."""
    return [Image.open(path).convert("RGB").resize((side, side), Image.Resampling.BILINEAR) for path, _ in files]


def batch_of(images: list[Image.Image]) -> Tensor:
    pixels = torch.stack([pil_to_tensor(image) for image in images]).to(DEVICE, memory_format=torch.channels_last)
    normalised: Tensor = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])(pixels / 255)
    return normalised


@torch.no_grad()
def outputs(model: nn.Module, images: list[Image.Image]) -> Tensor:
    model.eval()
    return torch.cat([model(batch_of(images[at : at + BATCH])) for at in range(0, len(images), BATCH)]).cpu()


def fine_tune(
    model: nn.Module,
    images: list[Image.Image],
    labels: Tensor,
    size: int,
    epochs: int = EPOCHS,
    loss: Callable[[Tensor, Tensor], Tensor] = CROSS_ENTROPY,
    crops: bool = True,
) -> None:
    """Train every layer by the stock recipe."""
    view = transforms.RandomResizedCrop(size, (0.35, 1)) if crops else transforms.Resize(size)
    augmented = transforms.Compose([view, transforms.RandomHorizontalFlip()])
    steps = len(images) // BATCH
    optimiser = torch.optim.AdamW(model.parameters(), RATE, weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, epochs * steps)
    model.train()
    for _ in range(epochs):
        for chosen in torch.randperm(len(images))[: steps * BATCH].view(steps, BATCH):
            logits = model(batch_of([augmented(images[at]) for at in chosen]))
            loss(logits, labels[chosen].to(DEVICE)).backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()


def probed_and_fine_tuned(folder: Path, name: str, size: int, seed: int = 0) -> list[dict[str, Any]]:
    """Return a row for the network's probe and one for its fine-tuning. `right` has a 0 or 1 for each test photo."""
    torch.manual_seed(seed)
    files = {split: labelled_files(folder, split) for split in ("train", "val", "test")}
    classes = sorted({label for _, label in files["train"]})
    labels = {split: torch.tensor([classes.index(label) for _, label in own]) for split, own in files.items()}
    images = {split: squares(own, size) for split, own in files.items()}
    model: Any = timm.create_model(name, pretrained=True, num_classes=0)

    def row(method: str) -> dict[str, Any]:
        validation, test = (outputs(model, images[split]).argmax(1) == labels[split] for split in ("val", "test"))
        scores = {"validation": validation.float().mean().item(), "right": "".join(map(str, test.int().tolist()))}
        return {"network": name, "size": size, "method": method, "cpu_seconds": round(time.process_time()), **scores}

    model.to(DEVICE, memory_format=torch.channels_last)
    probe = LogisticRegression(C=0.1, max_iter=300).fit(outputs(model, images["train"]), labels["train"])
    model.reset_classifier(len(classes))
    model.get_classifier().load_state_dict(
        {"weight": torch.tensor(probe.coef_), "bias": torch.tensor(probe.intercept_)}
    )
    model.to(DEVICE)
    rows = [row("probe")]
    fine_tune(model, squares(files["train"], max(size, 224)), labels["train"], size)
    return [*rows, row("stock recipe")]


if __name__ == "__main__":
    print(json.dumps(probed_and_fine_tuned(Path(sys.argv[1]), sys.argv[2], *map(int, sys.argv[3:]))))
