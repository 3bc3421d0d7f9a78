"""A search for float ONNX Runtime beside one for OpenVINO with `precision: auto`, and the stock network in NNCF's int8.

python -m benchmarks.runtimes FOLDER... --store DIR

The search for ONNX Runtime is the photo benchmark's `third`, which is reused if DIR has it, and the other has the same
limit. Each file is timed afresh in its own runtime, in turns with one reference.
"""

import argparse
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import timm
import torch
from sklearn.linear_model import LogisticRegression

import nasflow
from benchmarks import photos, stock
from benchmarks.photos import (
    ENVELOPE,
    LIMITS,
    envelope,
    kept,
    label_keys,
    reference_onnx,
    run_and_export,
    stock_latencies,
)
from nasflow.model.classifier import Classifier
from nasflow.runtimes.graphs import as_onnx
from nasflow.runtimes.onnx_runtime import OnnxRuntime
from nasflow.runtimes.open_vino import without_telemetry

OPENVINO_KEYS = ["latency.runtime=openvino", "latency.precision=auto"]
SIDES = ["onnxruntime", "openvino", "stock"]


def relative_latency(run: Callable[[], object]) -> float:
    """Return a call's time as a multiple of MobileNetV4-Small's at 160 pixels in float ONNX Runtime."""

    def seconds(call: Callable[[], object]) -> float:
        started = time.thread_time()
        for _ in range(20):
            call()
        return time.thread_time() - started

    reference = partial(OnnxRuntime().open(reference_onnx()), np.zeros((1, 3, 160, 160), np.float32))
    return round(median(seconds(run) / seconds(reference) for _ in range(15)), 3)


def searched(folder: Path, side: str, store: Path) -> dict[str, Any]:
    if side == "openvino":
        name = f"{folder.name}-openvino"
        measured = run_and_export(folder, name, [*label_keys(folder), *OPENVINO_KEYS], LIMITS["third"], store)
    else:
        name = f"{folder.name}-third"
        measured = kept(store / f"{name}.json", partial(photos.searched, folder, name, LIMITS["third"], store))
        del measured["right"]
    session = Classifier(export := store / f"{name}-export").session
    evaluated = nasflow.evaluate(export, folder, split="test")
    latency = relative_latency(partial(session, np.zeros((1, *session.input_shape), np.float32)))
    return measured | {
        "relative_latency": latency,
        "evaluate": evaluated["score"],
        "interval": evaluated["score_interval"],
    }


def quantised_stock(folder: Path) -> dict[str, Any]:
    """Fine-tune the envelope's network again, and quantise it with NNCF's defaults."""
    best = max(
        envelope(folder, LIMITS["third"], kept(ENVELOPE / "latencies.json", stock_latencies)),
        key=lambda row: row["validation"],
    )
    openvino, nncf, size = without_telemetry("openvino"), without_telemetry("nncf"), best["size"]
    files = {split: stock.labelled_files(folder, split) for split in ("train", "test")}
    classes = sorted({label for _, label in files["train"]})
    labels = {split: torch.tensor([classes.index(label) for _, label in own]) for split, own in files.items()}
    images = {split: stock.squares(own, size) for split, own in files.items()}
    torch.manual_seed(0)
    model: Any = timm.create_model(best["network"], pretrained=True, num_classes=0)
    model.to(memory_format=torch.channels_last)
    probe = LogisticRegression(C=0.1, max_iter=300).fit(stock.outputs(model, images["train"]), labels["train"])
    model.reset_classifier(len(classes))
    model.get_classifier().load_state_dict(
        {"weight": torch.tensor(probe.coef_), "bias": torch.tensor(probe.intercept_)}
    )
    if best["method"] != "probe":
        stock.fine_tune(model, stock.squares(files["train"], 224), labels["train"], size)
    train, test = (stock.batch_of(own).contiguous().numpy()[:, None] for own in images.values())
    floats = openvino.Core().read_model(as_onnx(model, (torch.from_numpy(test[0]),)))
    floats.reshape([1, 3, size, size])
    row = {key: best[key] for key in ("network", "size", "method")}
    for name, network in {
        "float": floats,
        "int8": nncf.quantize(floats, nncf.Dataset(np.random.default_rng(0).permutation(train))),
    }.items():
        options = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
        infer = openvino.compile_model(network, "CPU", options).create_infer_request().infer
        accuracy = np.mean([infer([image])[0].argmax() for image in test] == labels["test"].numpy())
        row[name] = {"test": accuracy, "relative_latency": relative_latency(partial(infer, [test[0]]))}
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--store", type=Path, required=True)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    options = parser.parse_args()
    options.store.mkdir(parents=True, exist_ok=True)
    for folder in options.folders:
        for side in options.sides:
            measure = partial(searched, folder, side, options.store)
            row = kept(
                options.store / f"{folder.name}-{side}.json",
                partial(quantised_stock, folder) if side == "stock" else measure,
            )
            print(json.dumps({"data": folder.name, "side": side, **row}), flush=True)


if __name__ == "__main__":
    main()
