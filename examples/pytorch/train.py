"""An ordinary PyTorch training script, which can resume from its checkpoint. Three lines were added for nasflow."""

import argparse
import json  # added for nasflow
import os

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--depth", type=int, default=2)
parser.add_argument("--width", type=int, default=64)
parser.add_argument("--optimiser", choices=["sgd", "adam"], default="sgd")
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--momentum", type=float, default=0.9)
parser.add_argument("--epochs", type=int, default=9)
parser.add_argument("--out", default="out")
args = parser.parse_args()

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
images, labels = load_digits(return_X_y=True)
splits = train_test_split(torch.tensor(images).float() / 16, torch.tensor(labels), random_state=0)
train_images, val_images, train_labels, val_labels = (split.to(device) for split in splits)
batches = DataLoader(TensorDataset(train_images, train_labels), batch_size=64, shuffle=True)

layers = [nn.Linear(64, args.width), nn.ReLU()]
for _ in range(args.depth - 1):
    layers += [nn.Linear(args.width, args.width), nn.ReLU()]
model = nn.Sequential(*layers, nn.Linear(args.width, 10)).to(device)
if args.optimiser == "sgd":
    optimiser = torch.optim.SGD(model.parameters(), args.lr, args.momentum)
else:
    optimiser = torch.optim.Adam(model.parameters(), args.lr)

os.makedirs(args.out, exist_ok=True)
checkpoint, done = os.path.join(args.out, "checkpoint.pt"), 0
if os.path.exists(checkpoint):
    saved = torch.load(checkpoint, map_location=device, weights_only=True)
    model.load_state_dict(saved["model"])
    optimiser.load_state_dict(saved["optimiser"])
    done = saved["epoch"]
    print(f"resuming after epoch {done}")

for epoch in range(done + 1, args.epochs + 1):
    torch.manual_seed(epoch)
    for inputs, targets in batches:
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(inputs), targets).backward()
        optimiser.step()
    with torch.no_grad():
        val_loss = nn.functional.cross_entropy(model(val_images), val_labels).item()
    print(f"epoch {epoch}: validation loss {val_loss:.4f}")
    with open(os.environ.get("NASFLOW_METRICS", os.devnull), "a") as file:  # added for nasflow
        print(json.dumps({"epoch": epoch, "val_loss": val_loss}), file=file)  # added for nasflow
    torch.save({"model": model.state_dict(), "optimiser": optimiser.state_dict(), "epoch": epoch}, checkpoint + ".new")
    os.replace(checkpoint + ".new", checkpoint)
