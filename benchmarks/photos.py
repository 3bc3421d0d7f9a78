"""The default photo search beside the stock envelope: the best whole backbone within each latency limit.

python -m benchmarks.photos FOLDER... --store DIR

DIR keeps the searches, and benchmarks/envelope/ the stock networks' latencies and results, so that each is run once.
Delete latencies.json there to choose the sizes for another processor. The envelope's network, size and method are
chosen on the validation split. Both sides are scored on the same test photos, nasflow by its ONNX file.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image

from benchmarks.stock import LABEL_COLUMN, TABLE, labelled_files
from nasflow.runtimes import requests
from nasflow.runtimes.graphs import as_onnx
from nasflow.runtimes.onnx_runtime import OnnxRuntime, onnx_session
from nasflow.runtimes.timing import time_model
from nasflow.search.journal.ledger import CANCELLED, Owner
from nasflow.search.selection.timer import Timer
from nasflow.search.setup.start import search_store, start_search
from nasflow.spec.loading import load_spec
from nasflow.spec.model import Spec

REFERENCE = "mobilenetv4_conv_small.e2400_r224_in1k"  # The limits are multiples of its latency at 160 pixels.
STOCK = [REFERENCE, "mobilenetv3_small_100.lamb_in1k", "mobilenetv3_large_100.ra_in1k"]
SIZES = [48, 64, 80, 96, 112, 128, 160, 192, 224]
LIMITS = {"first": 1.1, "third": 1.1 / 3, "none": None}
ENVELOPE = Path(__file__).with_name("envelope")


def kept(path: Path, compute: Callable[[], Any]) -> Any:
    """Return the JSON in a file, computing and writing it first if the file is missing."""
    if not path.exists():
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def stock_onnx(name: str, size: int) -> bytes:
    return as_onnx(timm.create_model(name, num_classes=10), (torch.zeros(1, 3, size, size),))


@cache
def reference_onnx() -> bytes:
    return stock_onnx(REFERENCE, 160)


def relative_latency(model: bytes) -> float:
    """Return a file's latency as a multiple of the reference's. They take turns, since a machine's speed drifts."""
    timing = time_model(OnnxRuntime(), model, reference_onnx())
    return round(timing.ms / timing.reference_ms, 3)


def stock_latencies() -> dict[str, float]:
    return {f"{name}@{size}": relative_latency(stock_onnx(name, size)) for name in STOCK for size in SIZES}


def printed_json(*arguments: object, threads: str = "") -> Any:
    command, limit = [sys.executable, "-m", *map(str, arguments)], {"OMP_NUM_THREADS": threads} if threads else {}
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, env=os.environ | limit).stdout)


def envelope(folder: Path, limit: float | None, latencies: dict[str, float]) -> Iterator[dict[str, Any]]:
    """Yield the probe and the fine-tuning of each stock network, at its largest size within the limit."""
    for name in STOCK:
        if size := max((size for size in SIZES if not limit or latencies[f"{name}@{size}"] <= limit), default=None):
            train = partial(printed_json, "benchmarks.stock", folder, name, size, threads="1")
            yield from kept(ENVELOPE / f"{folder.name}-{name}-{size}.json", train)


def right_answers(export: Path, folder: Path) -> list[bool]:
    """Say whether the ONNX file labels each raw test photo rightly, with only Pillow and what model.json says."""
    card = json.loads((export / "model.json").read_text())
    session = onnx_session((export / "model.onnx").read_bytes(), threads=1)
    steps, right = card["preprocessing"], []
    for path, label in labelled_files(folder, "test"):
        photo = Image.open(path).convert("RGB").resize((steps["width"], steps["height"]), Image.Resampling.BILINEAR)
        image = np.asarray(photo, np.float32).transpose(2, 0, 1)[None] * np.float32(steps["scale"])
        right.append(card["classes"][session.run(None, {"image": image})[0].argmax()] == label)
    return right


def limit_in_ms(spec: Spec, limit: float, store: Path) -> float:
    """Let a search take its first timings, and return the limit at the speed that the machine had during them."""
    manifest, journal = start_search(search_store(str(store), spec.name), spec, None, Owner(engine=CANCELLED))
    timer, small = Timer(manifest, journal), journal.store.get(requests.REFERENCE) or b""
    # The limit is a time in ONNX Runtime, whichever runtime the search has. The small network shows the drift in each.
    timings = [time_model(OnnxRuntime(), reference_onnx(), small), time_model(timer.runtime, small)]
    now = timings[0].reference_ms if isinstance(timer.runtime, OnnxRuntime) else timings[1].ms
    return round(limit * timings[0].ms * timer.reference_ms / now, 2)


def run_and_export(source: Path, name: str, keys: list[str], limit: float | None, store: Path) -> dict[str, Any]:
    """Run and export a default search. Its CPU time and its largest process's memory hold only if it is not resumed."""
    keys, started = [f"name={name}", *keys], time.process_time()
    limit_ms = limit and limit_in_ms(load_spec(str(source), [*keys, "limits.latency_ms=1000"]), limit, store)
    keys, timing_seconds = [*keys, f"limits.latency_ms={limit_ms or 'null'}"], time.process_time() - started
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    status = printed_json("nasflow", "run", source, "--store", store, *(f"--set={key}" for key in keys), "--json")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    export = store / f"{name}-export"
    subprocess.run([sys.executable, "-m", "nasflow", "export", store / name, export], check=True, stdout=sys.stderr)
    return {key: status["winner"][key] for key in ("genotype", "validation", "test", "latency_ms", "precision")} | {
        "limit_ms": limit_ms,
        "relative_latency": relative_latency((export / "model.onnx").read_bytes()),
        "cpu_seconds": round(timing_seconds + after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime),
        "peak_gb": round(after.ru_maxrss / 2**20, 1),
    }


def label_keys(folder: Path) -> list[str]:
    return [f"data.label_column={LABEL_COLUMN}"] * (folder / TABLE).exists()


def searched(folder: Path, name: str, limit: float | None, store: Path) -> dict[str, Any]:
    measured = run_and_export(folder, name, label_keys(folder), limit, store)
    return measured | {"right": "".join(str(int(each)) for each in right_answers(store / f"{name}-export", folder))}


def compared(ours: dict[str, Any], stock: dict[str, Any]) -> dict[str, Any]:
    """Return both test scores, and nasflow's lead with its paired 95% interval."""
    own, rival = (np.array([*map(int, side["right"])]) for side in (ours, stock))
    lead, reach = (own - rival).mean(), 1.96 * (own - rival).std(ddof=1) / len(own) ** 0.5
    return {
        "nasflow": {**ours, "right": None, "test": own.mean()},
        "stock": {**stock, "right": None, "test": rival.mean()},
        "lead": [lead - reach, lead, lead + reach],
        "share_of_errors": (1 - own.mean()) / (1 - rival.mean()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folders", nargs="+", type=Path, help="each with train/, val/ and test/, or coffee's labels.csv"
    )
    parser.add_argument("--store", type=Path, required=True)
    parser.add_argument("--limits", nargs="+", choices=LIMITS, default=["first", "third"])
    parser.add_argument("--sides", nargs="+", choices=["nasflow", "stock"], default=["nasflow", "stock"])
    options = parser.parse_args()
    (store := options.store).mkdir(parents=True, exist_ok=True)
    latencies = kept(ENVELOPE / "latencies.json", stock_latencies)
    for folder in options.folders:
        for case in options.limits:
            limit, name, sides = LIMITS[case], f"{folder.name}-{case}", {}
            if "nasflow" in options.sides:
                sides["ours"] = kept(store / f"{name}.json", partial(searched, folder, name, limit, store))
                # A busy machine can make the limit too generous, and then the stock networks get as much time.
                limit = limit and max(limit, sides["ours"]["relative_latency"])
            if "stock" in options.sides:
                sides["stock"] = max(envelope(folder, limit, latencies), key=lambda row: row["validation"])
            print(
                json.dumps({"case": name} | (compared(**sides) if len(sides) == 2 else sides)),
                flush=True,
            )


if __name__ == "__main__":
    main()
