"""MobileNetV4-Small at 160 pixels, fine-tuned by the stock recipe on coffee's several labels, number and rare defect.

python -m benchmarks.stock_targets COFFEE CASE prints its outputs for the validation and test photos as JSON.
"""

import csv
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from sklearn.linear_model import LogisticRegression, RidgeCV
from torch import nn

from benchmarks.stock import CROSS_ENTROPY, DEVICE, TABLE, fine_tune, outputs, squares

NETWORK, SIZE = "mobilenetv4_conv_small.e2400_r224_in1k", 160
COLUMNS = {
    "stresses": ["miner", "rust", "phoma", "cercospora"],
    "severity": ["severity"],
    "severity-uncropped": ["severity"],
    "cercospora": ["cercospora"],
}


def table_rows(folder: Path, split: str) -> list[dict[str, str]]:
    return [row for row in csv.DictReader((folder / TABLE).read_text().splitlines()) if row["split"] == split]


def true_values(folder: Path, split: str, case: str) -> Any:
    return np.array([[float(row[name]) for name in COLUMNS[case]] for row in table_rows(folder, split)])


def fine_tuned(folder: Path, case: str, seed: int = 0) -> dict[str, Any]:
    """Start the network's last layer from a linear probe, train every layer, and return the held-out outputs."""
    torch.manual_seed(seed)
    files = {
        split: [(folder / row["image"], "") for row in table_rows(folder, split)] for split in ("train", "val", "test")
    }
    model: Any = timm.create_model(NETWORK, pretrained=True, num_classes=0)
    model.to(DEVICE, memory_format=torch.channels_last)
    features, values = outputs(model, squares(files["train"], SIZE)), true_values(folder, "train", case)
    is_number, labels = case.startswith("severity"), torch.tensor(values).float()
    probes = [
        (RidgeCV(np.logspace(0, 5, 11)) if is_number else LogisticRegression(C=0.1, max_iter=300)).fit(features, each)
        for each in values.T
    ]
    weight, bias = (torch.tensor(np.vstack([getattr(each, key) for each in probes])) for key in ("coef_", "intercept_"))
    loss: nn.Module = nn.L1Loss() if is_number else nn.BCEWithLogitsLoss()
    if case == "cercospora":  # Two logits share the probe's one.
        weight, bias = (torch.cat([-each, each]) / 2 for each in (weight, bias))
        labels, loss = labels[:, 0].long(), CROSS_ENTROPY
    model.reset_classifier(len(weight))
    model.get_classifier().load_state_dict({"weight": weight, "bias": bias[:, 0]})
    fine_tune(model.to(DEVICE), squares(files["train"], 224), labels, SIZE, loss=loss, crops="uncropped" not in case)
    return {
        split: outputs(model, squares(files[split], SIZE)).double().numpy().round(3).tolist()
        for split in ("val", "test")
    }


if __name__ == "__main__":
    print(json.dumps(fine_tuned(Path(sys.argv[1]), sys.argv[2])))
