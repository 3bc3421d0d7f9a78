"""The time, memory and room of preparing many photos for a default search, and a worker's memory and speed on them.

python -m benchmarks.preparing FOLDER [COUNT...]

The photos are generated. Each is a collage of four random crops of FOLDER's photos, as a JPEG of 320 by 240 pixels.
"""

import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.peak import peak_resident_bytes
from nasflow.common.seeding import random_stream
from nasflow.search.journal.ledger import Owner
from nasflow.search.manifest import read_manifest
from nasflow.search.setup.start import start_search
from nasflow.spec.loading import load_spec
from nasflow.store import open_store

CLASSES, TILE = 10, (120, 160)
GENOTYPE, STEPS = "mobilenetv4_conv_small.e2400_r224_in1k@160", 20


def generate(source: Path, folder: Path, numbers: range) -> None:
    photos = [
        np.asarray(Image.open(path).convert("RGB").resize((320, 240))) for path in sorted(source.rglob("*.jpg"))[:500]
    ]
    rng = random_stream("preparing", numbers.start)
    for number in numbers:
        corners = zip(rng.integers(len(photos), size=4), *(rng.integers(side, size=4) for side in TILE), strict=True)
        tiles = [photos[at][top : top + TILE[0], left : left + TILE[1]] for at, top, left in corners]
        (own := folder / str(number % CLASSES)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])).save(own / f"{number}.jpg", quality=90)


def prepare(photos: str, search: str) -> dict[str, Any]:
    start_search(open_store(search), load_spec(photos), None, Owner(engine="benchmark"))
    room = sum(path.stat().st_size for path in Path(search, "data").iterdir())
    return {"preparing_cpu_seconds": round(time.process_time()), "stored_gb": round(room / 1e9, 2)}


def work(search: str) -> dict[str, Any]:
    """Probe a network, and time its training steps. Then time them on raw pixels, as a small data set is stored."""
    import torch

    from nasflow.data.images import Images
    from nasflow.data.prepared.split_files import read_split
    from nasflow.spaces.pretrained.evaluator import FineTuner
    from nasflow.training.allocator import reusing_memory
    from nasflow.training.loop import stepper

    torch.set_num_threads(1)
    manifest, device = read_manifest(store := open_store(search)), torch.device("cpu")
    train: Any = read_split(store, "train")
    raw = Images(np.asarray(train.pixels[:640]), train.labels[:640])
    tuners = {
        "compressed": FineTuner(manifest, lambda split: read_split(store, split), store, device),
        "raw": FineTuner(manifest, lambda split: raw, store, device),
    }
    recipe, seconds = manifest.spec.child_training, {side: list[float]() for side in tuners}
    with reusing_memory():
        tuners["compressed"].probed(GENOTYPE, recipe)
        for start in range(0, len(train), 100):  # A long training has opened every shard.
            train.pixels.read(start)
        trainings = {side: tuner.trainable(GENOTYPE, recipe, has_start=True) for side, tuner in tuners.items()}
        steps = {side: stepper(training)[0] for side, training in trainings.items()}
        for side, step in steps.items():
            step.begin_epoch([1e-3] * trainings[side].per_epoch)
        for position in range(STEPS):
            for side, step in steps.items():
                started = time.process_time()
                trainings[side].feed(position)
                step()
                seconds[side].append(time.process_time() - started)
    return {f"{side}_images_a_second": round(recipe.batch_size / np.median(own), 1) for side, own in seconds.items()}


def measured(part: Callable[..., dict[str, Any]], *arguments: str) -> dict[str, Any]:
    return part(*arguments) | {f"{part.__name__}_peak_gb": round(peak_resident_bytes() / 1e9, 2)}


def main(source: str, *counts: str) -> None:
    written = 0
    with TemporaryDirectory() as root:
        for count in map(int, counts or (10_000, 100_000)):
            generate(Path(source), Path(root, "photos"), range(written, written := count))
            row = {"photos": count}
            for part in ((prepare, f"{root}/photos", f"{root}/{count}"), (work, f"{root}/{count}")):
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                    row |= fresh.submit(measured, *part).result()
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
