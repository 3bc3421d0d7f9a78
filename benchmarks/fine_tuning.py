"""Images a second of a fine-tuning on one thread: plain PyTorch, nasflow on the same work, and nasflow's own recipe.

python -m benchmarks.fine_tuning FOLDER [NAME] [SIZE]. Each figure is the median of a few short epochs.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import timm
import torch

from benchmarks import stock
from benchmarks.photos import REFERENCE
from nasflow.search.setup.planning import plan_search
from nasflow.spaces.pretrained.evaluator import FineTuner
from nasflow.spec.loading import load_spec
from nasflow.store.memory import MemoryStore
from nasflow.training.allocator import reusing_memory
from nasflow.training.loop import stepper

IMAGES, EPOCHS = 128, 5


def plain_epoch(folder: Path, name: str, size: int) -> Callable[[], None]:
    model: Any = timm.create_model(name, num_classes=10)
    images = stock.squares(stock.labelled_files(folder, "train")[:IMAGES], max(size, 224))
    model.to(stock.DEVICE, memory_format=torch.channels_last)
    return partial(stock.fine_tune, model, images, torch.arange(IMAGES) % 10, size, epochs=1)


def own_epoch(tuner: FineTuner, genotype: str, settings: Any) -> Callable[[], None]:
    trainable = tuner.trainable(genotype, settings.changed({"limit": IMAGES, "flip": True}), has_start=True)
    step, advance = stepper(trainable)

    def epoch() -> None:
        step.begin_epoch([settings.lr] * trainable.per_epoch)
        for position in range(trainable.per_epoch):
            trainable.feed(position)
            advance()
        step.total_loss.item()

    return epoch


def images_a_second(epoch: Callable[[], None]) -> float:
    started = time.perf_counter()
    epoch()
    return IMAGES / (time.perf_counter() - started)


def main(folder: str, name: str = REFERENCE, size: str = "160") -> None:
    torch.set_num_threads(1)
    genotype = f"{name}@{size}"
    manifest, splits, *_ = plan_search(load_spec(folder), genotype)
    tuner, recipe = (
        FineTuner(manifest, splits.__getitem__, MemoryStore(), torch.device(stock.DEVICE)),
        manifest.spec.child_training,
    )
    # The allocator's setting lasts for the whole process, so plain PyTorch is timed before it is changed.
    plain = plain_epoch(Path(folder), name, int(size))
    figures = {"plain PyTorch": median(images_a_second(plain) for _ in range(EPOCHS))}
    with reusing_memory():
        for side, changes in {"nasflow, the same work": {"freeze": 0, "resolution": 1}, "nasflow's recipe": {}}.items():
            epoch = own_epoch(tuner, genotype, recipe.changed(changes))
            figures[side] = median(images_a_second(epoch) for _ in range(EPOCHS))
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
