"""Measure how many epochs `train --from` saves on trashnet.

python -m benchmarks.next_month TRASHNET WORK_FOLDER [--seeds 2]
"""

import argparse
import json
from pathlib import Path
from typing import Any

import nasflow
from nasflow.search.journal.journal import Journal
from nasflow.store import open_store
from nasflow.targets.confusion import Confusion

GENOTYPE, EPOCHS = "0-00|1-00-001|0-00-010-1010", 24
RECIPE = {"space.kind": "genetic", "data.size": 48, "training.flip": True}
LADDER = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)  # Each is a whole training, with its own schedule of rates.
CLASSES = ["cardboard", "glass", "metal", "paper", "plastic", "trash"]


def first_month(source: Path, folder: Path, classes: list[str]) -> Path:
    """Link every other training photo of these classes, and all their held-out photos, into a folder."""
    for own in (each for each in source.glob("*/*") if each.name in classes):
        for photo in sorted(own.iterdir())[:: 2 if own.parent.name == "train" else 1]:
            if not (link := folder / photo.relative_to(source)).exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(photo.resolve())
    return folder


def tested(data: Path, store: Path, name: str, changes: dict[str, Any], start_from: Path | None = None) -> Any:
    """Train one model, unless it is in the store already, and return its confusion matrix on the test split."""
    if not (store / name).exists() or not nasflow.Search(store / name).status()["winner"]:
        changes = changes | {"name": name} | ({} if start_from else RECIPE | {"genotype": GENOTYPE})
        nasflow.train(data, start_from=start_from, store=store, changes=changes)
    ledger = Journal(open_store(str(store / name))).ledger
    assert ledger.winner
    return Confusion.from_cells(ledger.results[ledger.winner.id].confusion or [], len(CLASSES)).matrix()


def accuracy(matrix: Any, classes: int) -> float:
    """Return the accuracy on the photos of the first `classes` classes."""
    return round(float(matrix.diagonal()[:classes].sum() / matrix[:classes].sum()), 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    source, store = arguments.source, arguments.work / "runs"
    for seed in range(arguments.seeds):
        whole = {"seed": seed, "final.epochs": EPOCHS}
        for known in (6, 5):
            data = first_month(source, arguments.work / f"month-{known}", CLASSES[:known])
            target = accuracy(tested(data, store, old := f"old-{seed}-{known}", whole), known)
            for way, start in {"fresh": None, f"from{known}": store / old}.items():
                reached = {}
                for epochs in LADDER:
                    matrix = tested(source, store, f"{way}-{seed}-{epochs}", whole | {"final.epochs": epochs}, start)
                    reached[epochs] = accuracy(matrix, known), accuracy(matrix, len(CLASSES))
                    if reached[epochs][0] >= target:
                        break
                print(json.dumps({"seed": seed, "old_classes": known, "old": target, way: reached}), flush=True)


if __name__ == "__main__":
    main()
