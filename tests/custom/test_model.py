"""The user's own network, trained and exported by nasflow."""

import sys

import numpy as np
import onnxruntime
import pytest
import torch

import nasflow
from nasflow.data.prepared.split_files import read_split
from nasflow.errors import InputError
from tests.helpers import Simulation, command, make_spec, stored, trained

# It has the habits that break under nasflow's own optimisations: `view`, tied and lazy layers, a changed input,
# random values that are not weights, a late import and a print.
NETWORK = """
import os, pathlib, random, torch
from torch import nn
from parts import convolution
pathlib.Path(os.environ["IMPORTED"]).touch(); print("loading")

class Net(nn.Module):
    input_size = 64
    def __init__(self, channels, classes, width):
        super().__init__()
        self.first, self.second = convolution(channels, width), convolution(width, width)
        self.third, self.head = self.second, nn.LazyLinear(classes)
        self.offset = torch.randn(8, 8) + random.gauss(0, 3)
    def forward(self, x):
        from late import HALF
        x = self.third(self.second(self.first(x.mul_(HALF) + self.offset).relu()).relu())
        return self.head(x.view(x.size(0), -1))

def build(choices, shape, classes):
    assert choices["width"] != 13, "unlucky"
    return Net(shape[0], classes, **choices)
"""
PARTS = "from torch import nn\ndef convolution(inputs, outputs):\n    return nn.Conv2d(inputs, outputs, 3, padding=1)"


@pytest.fixture
def spec_of(tmp_path, monkeypatch):
    monkeypatch.setenv("IMPORTED", str(tmp_path / "imported"))

    def spec(network=NETWORK, widths=(4, 13), model="nets:build", **keys):
        folder = stored(tmp_path / "own", {"nets.py": network, "parts.py": PARTS, "late.py": "HALF = 0.5"})
        decisions = {"width": list(widths), "training.lr": [0.05]}
        return make_spec(space={"model": model, "decisions": decisions, "folder": folder}, **keys)

    return spec


@pytest.mark.slow
def test_a_network_goes_from_a_spec_to_a_checked_onnx_file_without_running_stored_code(spec_of, tmp_path):
    run = trained(tmp_path / "store", spec_of(training={"epochs": 1}, final={"epochs": 3}), steps=6)
    assert "nets" not in sys.modules
    (imported := tmp_path / "imported").unlink()
    search = nasflow.Search(tmp_path / "store")
    winner, (failed,) = search.status()["winner"], [row for row in search.trials() if row["error"]]
    assert (winner["choices"], winner["training"]["lr"]) == ({"width": 4, "training.lr": 0.05}, 0.05)
    assert failed["error"] == "AssertionError: unlucky" and "nets.py" in failed["log"]
    search.report(tmp_path / "report.html")
    assert f"{winner['params']:,}" in (tmp_path / "report.html").read_text()
    assert search.export(tmp_path / "model")["params"] == winner["params"] == 40 + 148 + 2570
    test = read_split(run.store, "test")
    images = test.pixels.transpose(0, 3, 1, 2).astype(np.float32) / 255
    (logits,) = onnxruntime.InferenceSession(tmp_path / "model/model.onnx").run(None, {"image": images})
    assert (logits.argmax(1) == test.labels).mean() == winner["test"] > 0.85

    child = next(row["id"] for row in search.trials() if row["score"])
    with pytest.raises(InputError, match="give the export's folder"):
        Simulation(tmp_path / "student", make_spec(final={"teacher": str(tmp_path / "store")}))
    assert search.export(tmp_path / "int8", int8=True)["int8"]["test"] == pytest.approx(winner["test"], abs=0.03)
    for needs_code in (search.load_model, lambda: search.export(tmp_path / "other", trial=child)):
        with pytest.raises(InputError, match="--trust-code"):
            needs_code()
    assert not imported.exists()
    assert search.load_model(trust_code=True)(torch.from_numpy(images)).detach().numpy() == pytest.approx(
        logits, abs=1e-3
    )
    assert imported.exists()


@pytest.mark.slow
@pytest.mark.parametrize("limits", [{"params": 6000}, {"params": 6000, "latency_ms": 50}], ids=["size", "latency"])
def test_limits_are_measured_on_the_users_network_and_pass_over_choices_that_fail(spec_of, tmp_path, limits):
    trials = Simulation(tmp_path / "store", spec_of(widths=(13, 2, 64, 4), limits=limits)).finish().trials
    assert {trial.choices["width"] for trial in trials} == {2, 4}
    assert all(0 < trial.latency_ms < 50 for trial in trials) if "latency_ms" in limits else not trials[0].latency_ms


def test_describe_counts_the_users_network(spec_of, tmp_path):
    stored(tmp_path, {"spec.yaml": spec_of().model_dump_json(exclude_unset=True)})
    assert command("describe", tmp_path / "spec.yaml", "--genotype=width=4,training.lr=0.05").startswith("2,758 params")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"model": "nets.py:build"}, "give a module and a function"),
        ({"model": "netz:build"}, "No module named 'netz'; put your files beside the spec"),
        ({"model": "nets:biuld"}, "has no attribute 'biuld'"),
        ({"network": "x = 1\nraise SystemExit(2)"}, r"SystemExit: 2 \(line 2 of nets.py\)"),
        ({"widths": [13]}, r"fails for width=13,training.lr=0.05: AssertionError: unlucky \(line 20 of nets.py\)"),
        ({"network": "def build(*_): pass"}, "returned a NoneType, not a torch.nn.Module"),
        ({"network": "import torch\ndef build(*_): return torch.nn.Flatten()"}, r"shape \[2, 10\], not \[2, 64\]"),
        ({"metric": {"name": "loss", "goal": "minimize"}}, "only space.command reports its own metric"),
    ],
)
def test_a_wrong_model_is_refused_before_anything_is_stored(spec_of, tmp_path, keys, cause):
    with pytest.raises(InputError, match=cause):
        Simulation(tmp_path / "store", spec_of(**keys))
    assert not (tmp_path / "store").exists()
