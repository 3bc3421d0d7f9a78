"""The parts of the GPU check. Each yields rows as it goes, so that a part that is stopped still reports something."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
from safetensors.torch import save_file

import nasflow
from benchmarks import speed
from benchmarks.cells import Setting, timings
from benchmarks.sides import in_turn, own_processes
from nasflow.common.devices import usable_cores
from nasflow.data.sources.opening import read_source
from nasflow.search.journal.journal import Journal
from nasflow.spaces.pretrained.pinning import CPU_BACKBONES
from nasflow.store import open_store
from nasflow.tasks.images.settings import ImageTraining
from nasflow.training.precision import fastest_type
from nasflow.worker.trainer import pick_device

Rows = Iterator[dict[str, Any]]
ROOT = Path(__file__).parents[2]
ON_GPU = torch.cuda.is_available()
# These are the training images, the epochs and the children of a search.
IMAGES, EPOCHS, CHILDREN = (10_000, 2, 16) if ON_GPU else (512, 1, 4)
SHARING = 8 if ON_GPU else 2  # `budget.per_process` in the shared search


class Given(NamedTuple):
    images: str
    text: str
    until: float  # the time by which the part should end


def machine(given: Given) -> Rows:
    """Name the device, and read the data, so that no later part spends its time on a download."""
    for source in (given.images, given.text):
        read_source(source)
    name = torch.cuda.get_device_name() if ON_GPU else "no GPU, so this is a rehearsal on the CPU"
    versions = {"torch": torch.__version__, "cuda": torch.version.cuda, "type": str(fastest_type(pick_device(0)))}
    yield {"device": name, "cores": usable_cores(), **versions, "images": given.images, "text": given.text}


def tests(given: Given) -> Rows:
    """Run the tests that need a GPU, and yield each one's outcome as it ends."""
    folders = [f"tests/{name}" for name in ("training", "worker", "spaces", "tasks", "faults")]
    command = [sys.executable, "-m", "pytest", "-m", "gpu", "-v", "--tb=short", "-rN", *folders]
    command += ["--numprocesses", str(min(6, usable_cores())), "--dist", "worksteal"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        for line in process.stdout:
            if line.startswith("[gw") and "%] " in line:
                outcome, name = line.partition("%] ")[2].strip().split(" ", 1)
                yield {"test": name, "outcome": outcome.lower(), "error": outcome in ("FAILED", "ERROR") and outcome}
            elif line.strip() and not line.startswith("tests/"):
                print(line, end="", flush=True)
    if process.returncode:
        sys.exit(process.returncode)


def searches(given: Given) -> Rows:
    """Run a small search in every space with `nasflow run`, and time its children."""
    with TemporaryDirectory() as name:
        for search, keys in _specs(given, folder := Path(name)).items():
            yield _searched(
                search, {"strategies": ["random"], "baseline": False, "final": {"epochs": 1}} | keys, folder
            )


def photos(given: Given) -> Rows:
    """Run and export the default photo search, with downloaded weights and a latency limit."""
    data = {"source": given.images, "size": 96 if ON_GPU else 48, "limit": IMAGES // 10, "validation": IMAGES // 20}
    rehearsal = {"space": {"kind": "pretrained", "backbones": CPU_BACKBONES[1]}, "budget": {"hours": 0.003}}
    with TemporaryDirectory() as name:
        row = _searched(
            "photos", {"data": data, "limits": {"latency_ms": 10}} | ({} if ON_GPU else rehearsal), Path(name)
        )
        if not row["error"]:
            card: Any = nasflow.Search(Path(name, "photos")).export(Path(name, "model"))
            row |= {"winner": card["genotype"], "test": card["scores"]["test"]}
        yield row


def _searched(search: str, keys: dict[str, Any], folder: Path) -> dict[str, Any]:
    (path := folder / f"{search}.yaml").write_text(json.dumps({"name": search} | keys))
    command = [sys.executable, "-m", "nasflow", "run", str(path), "--store", str(folder)]
    done = subprocess.run(command, cwd=ROOT / "examples/network", capture_output=True, text=True)
    warnings = [line for line in done.stderr.splitlines() if "slower" in line]
    figures = {"error": done.stderr[-2000:] or "no message"} if done.returncode else _figures(folder / search)
    return {"search": search, "warnings": warnings, **figures}


def _specs(given: Given, folder: Path) -> dict[str, dict[str, Any]]:
    def budget(children: int, at_once: int = 1) -> dict[str, Any]:
        return {"budget": {"children": children, "parallel": at_once, "per_process": at_once, "mode": "async"}}

    data = {"source": given.images, "limit": IMAGES, "validation": IMAGES // 8}
    images = {"data": data, "training": {"epochs": EPOCHS}, **budget(CHILDREN // 4)}
    text = {"data": {"source": given.text, "limit": 10 * IMAGES}, "training": {"epochs": 1}, **budget(CHILDREN // 2)}
    pretrained = {"kind": "pretrained", "backbones": _untrained_resnet(folder), "sizes": 64 if ON_GPU else 32}
    choices = {"width": [16, 32], "blocks": [2, 3], "activation": ["relu"], "head": ["pooled"]}
    return {
        "genetic": images | budget(CHILDREN) | {"space": {"kind": "genetic"}},
        "shared": images | budget(SHARING * CHILDREN // 4, SHARING) | {"space": {"kind": "genetic"}},
        "macro": images | {"space": {"kind": "macro"} | ({} if ON_GPU else {"depth": 2})},
        "cell": text | {"space": {"kind": "cell", "hidden": 128 if ON_GPU else 16, "combiners": ["add"]}},
        "pretrained": images | {"space": pretrained | {"shortlist": 1}},
        "custom": images | {"space": {"kind": "custom", "model": "my_nets:build", "decisions": choices}},
    }


def _untrained_resnet(parent: Path) -> str:
    """Write a backbone's folder with random weights, which take as long to train as downloaded ones."""
    from nasflow.spaces.pretrained.network import backbone_network

    (folder := parent / "resnet").mkdir()
    save_file(backbone_network("resnet18", {}).state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"architecture": "resnet18", "pretrained_cfg": {"license": "mit"}}))
    return str(folder)


def _figures(search: Path) -> dict[str, Any]:
    ledger = Journal(open_store(str(search))).ledger
    trained = [ledger.results[trial.id] for trial in ledger.trials if trial.is_search and trial.reuses is None]
    seconds = max(each.ended or 0 for each in trained) - min(each.started or time.time() for each in trained)
    faults = [each.error for each in ledger.results.values() if each.state == "failed" and not each.diverged]
    if ON_GPU and any(each.device != "cuda" for each in trained):
        faults.append("a child was not trained on the GPU")
    return {
        "children": len(trained),
        "diverged": sum(each.diverged for each in trained),
        "children_an_hour": 3600 * len(trained) / seconds,
        "training_seconds_a_child": fmean(each.train_seconds for each in trained),
        "error": faults[0] if faults else None,
    }


def cells(given: Given) -> Rows:
    """Time the steps of a paper-sized `nascell`, compiled and uncompiled, beside plain PyTorch."""
    setting, sides = Setting(given.text, "nas-ptb", None if ON_GPU else 64), ("baseline", "nasflow", "uncompiled")
    for timing in timings(setting, 1, IMAGES * 5, 10 if ON_GPU else 2, sides):
        yield timing._asdict()


def accuracy(given: Given) -> Rows:
    """Train random genetic children with nasflow and with the baseline, until the time is up."""
    settings, sides, longest = ImageTraining(epochs=EPOCHS, limit=IMAGES), ("nasflow", "baseline"), 0.0
    with own_processes(sides) as processes:
        for number in count():
            if (started := time.time()) + 2 * longest + 5 > given.until:
                return
            yield {
                side: processes[side]
                .submit(speed.measure, side, given.images, "genetic", number, settings)
                .result()
                ._asdict()
                for side in in_turn(sides, number)
            }
            longest = max(longest, time.time() - started) if number else 0  # The first pair also loads torch.
