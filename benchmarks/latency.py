"""Searches under latency limits and along the front, beside ResNet-18, with every export timed independently.

Two searches run at once, so each is timed under load. The exports are timed at the end, with nothing else running.
Searches that the store already holds are resumed. A table of JSON lines is printed.
"""

import argparse
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import onnxruntime
import timm
import torch

from benchmarks.photos import exported_scores

ROUNDS, CALLS = 15, 20


def quiet_ms(files: list[Path]) -> list[float]:
    """Return each ONNX file's median wall-clock time for one image on one thread. The files take turns."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = [onnxruntime.InferenceSession(file, options) for file in files]
    seconds: list[list[float]] = [[] for _ in files]
    for _ in range(ROUNDS):
        for session, times in zip(sessions, seconds, strict=True):
            (image,) = session.get_inputs()
            inputs = {image.name: np.random.default_rng(0).random((1, *image.shape[1:]), np.float32)}
            for _ in range(CALLS):
                started = time.perf_counter()
                session.run(None, inputs)
                times.append(time.perf_counter() - started)
    return [round(1000 * median(times), 2) for times in seconds]


def resnet_onnx(size: int, store: Path) -> Path:
    file = store / f"resnet18-{size}.onnx"
    if not file.exists():
        network = timm.create_model("resnet18", num_classes=5).eval()
        torch.onnx.export(network, (torch.zeros(1, 3, size, size),), file, verbose=False)
    return file


def nasflow(*arguments: object) -> str:
    command = [sys.executable, "-m", "nasflow", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def exported_winners(folder: Path, name: str, settings: list[str], store: Path) -> list[dict[str, Any]]:
    """Run a search, export each of its winners, and return a row for each."""
    flags = [word for setting in (f"name={name}", *settings) for word in ("--set", setting)]
    rows = []
    for winner in json.loads(nasflow("run", folder, "--store", store, *flags, "--json"))["winners"]:
        export = store / f"{name}-export-{winner['trial']}"
        if not export.exists():
            nasflow("export", store / name, export, "--trial", winner["trial"])
        row = {key: winner[key] for key in ("genotype", "params", "validation", "test", "latency_ms")}
        onnx_test = exported_scores(export, folder / "test")["onnx_test"]
        rows.append({"search": name, **row, "onnx_test": onnx_test, "file": export / "model.onnx"})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="each with train/, val/ and test/")
    parser.add_argument("--store", type=Path, required=True)
    parser.add_argument("--cases", nargs="+", default=["resnet", "1ms", "1ms-genetic", "front"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    options.store.mkdir(parents=True, exist_ok=True)
    resnets = {size: resnet_onnx(size, options.store) for size in (64, 128)}
    limit = options.store / "limit.txt"  # A resumed search must be given the limit that it started with.
    if not limit.exists():
        limit.write_text(str(quiet_ms([resnets[64]])[0]))
    cases = {
        "resnet": [f"limits.latency_ms={limit.read_text()}"],
        "1ms": ["limits.latency_ms=1", "space.kind=pretrained"],
        "1ms-genetic": ["limits.latency_ms=1", "space.kind=genetic"],
        "front": ["objectives=[score, latency_ms]"],
    }
    searches = [
        (folder, f"{folder.name}-{case}-{options.seed}", [*cases[case], f"seed={options.seed}"], options.store)
        for case in options.cases
        for folder in options.folders
    ]
    with ThreadPoolExecutor(2) as pool:
        rows = [row for rows in pool.map(lambda search: exported_winners(*search), searches) for row in rows]
    rows += [{"search": f"ResNet-18 at {size} pixels", "file": file} for size, file in resnets.items()]
    for row, ms in zip(rows, quiet_ms([row.pop("file") for row in rows]), strict=True):
        print(json.dumps(row | {"quiet_ms": ms}))


if __name__ == "__main__":
    main()
