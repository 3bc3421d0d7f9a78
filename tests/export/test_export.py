import json
import math
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import nasflow
from nasflow.data.prepared.split_files import read_split
from nasflow.errors import InputError, NasflowError
from nasflow.model.export import source as sources
from nasflow.model.export import write
from nasflow.model.export.write import TrainedModel
from nasflow.records.cards import ModelCard
from nasflow.spaces.named import NAMED
from tests.export.conftest import run_predict_py
from tests.helpers import Simulation, checked, command, make_spec, stored, trained
from tests.helpers import nasflow as run_nasflow

HOSTILE = ['=1+1"""; raise SystemExit', "<b>é\\"]
QUICK = {"training": {"epochs": 1, "limit": 64}, "final": {"epochs": 1}}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """From a folder of photos whose classes have awkward names."""
    root, rng = tmp_path_factory.mktemp("exported"), np.random.default_rng(0)
    for number in range(80):
        split = "test" if number < 30 else "train"
        (folder := root / "photos" / split / HOSTILE[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(20 * (number % 2), 230, (9, 11, 3), np.uint8)).save(folder / f"{number}.jpg")
    spec = make_spec(name=HOSTILE[0], data={"source": str(root / "photos"), "size": 8}, final={"epochs": 3})
    search = trained(root / "search", spec, "1|0-11")
    command("export", root / "search", root / "model")
    return root, search.ledger.results[0]


def test_predict_reproduces_the_reported_test_accuracy_from_the_files(exported):
    root, result = exported
    rows = json.loads(command("predict", root / "model", root / "photos/test", "--json"))
    assert len(rows) == 30
    assert sum(f"/{row['label']}/" in row["file"] for row in rows) / 30 == result.test
    assert all(0.5 <= row["probability"] <= 1 for row in rows)
    card = checked(json.loads((root / "model/model.json").read_text()), ModelCard)
    assert (sorted(card["classes"]), card["scores"]["test"]) == (sorted(HOSTILE), result.test)


def test_model_py_needs_no_nasflow_and_holds_no_users_text(exported):
    root, _ = exported
    assert sorted(path.name for path in (root / "model").iterdir()) == [
        "model.json",
        "model.onnx",
        "model.py",
        "model.safetensors",
        "predict.py",
        "splits.json",
    ]
    assert "SystemExit" not in (root / "model/model.py").read_text()
    program = "import sys; sys.modules['nasflow'] = None; import model, torch\n"
    program += "print(model.load()(torch.ones(5, 3, 8, 8)).shape)"
    assert "[5, 2]" in subprocess.check_output([sys.executable, "-B", "-c", program], cwd=root / "model", text=True)


def test_bad_input_to_predict_names_the_cause(exported, tmp_path):
    root, _ = exported
    with pytest.raises(InputError, match=r"model\.safetensors: it is not an image"):
        nasflow.predict(root / "model", root / "model/model.safetensors")
    with pytest.raises(InputError, match="not a complete export"):
        nasflow.predict(tmp_path, "a.png")
    shutil.copy(root / "model/model.json", tmp_path)
    (tmp_path / "model.onnx").write_bytes((root / "model/model.onnx").read_bytes()[:100])
    with pytest.raises(InputError, match=r"not a complete export .*make it with `nasflow export`"):
        nasflow.predict(tmp_path, "a.png")
    (tmp_path / "model.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match=r"by a later nasflow; upgrade this one$"):
        nasflow.predict(tmp_path, "a.png")


def test_an_export_overwrites_only_an_export_and_only_once_it_is_checked(exported, tmp_path, monkeypatch):
    root, _ = exported
    with pytest.raises(InputError, match="not from an earlier export"):
        nasflow.Search(root / "search").export(stored(tmp_path, {"model.py": "mine"}))
    before, source = {path: path.read_bytes() for path in (root / "model").iterdir()}, sources.classifier_source
    monkeypatch.setattr(
        sources, "classifier_source", lambda *given: source(*given).replace("- self.mean", "+ self.mean")
    )
    monkeypatch.setattr(write, "as_onnx", lambda *_: before[root / "model/model.onnx"])
    with pytest.raises(NasflowError, match=r"model\.py differs from the trained model"):
        nasflow.Search(root / "search").export(root / "model")
    assert {path: path.read_bytes() for path in (root / "model").iterdir()} == before


@pytest.mark.parametrize("file", ["model.py", "model.onnx", "model.int8.onnx"])
def test_an_export_keeps_a_file_that_the_user_edited_or_added(exported, tmp_path, file):
    root, _ = exported
    with (shutil.copytree(root / "model", tmp_path / "model") / file).open("ab") as edited:
        edited.write(b"# mine")
    with pytest.raises(InputError, match=f"{file} (was changed after it was exported|is not from an earlier export)"):
        nasflow.Search(root / "search").export(tmp_path / "model")
    assert (tmp_path / "model" / file).read_bytes().endswith(b"# mine")


def test_a_macro_network_with_every_option_exports(tmp_path):
    training = {"epochs": 1, "whiten": True, "upsample": 1.3, "bn_epsilon": 0.1}
    spec = make_spec(
        data={"source": "digits", "limit": 64}, space={"kind": "macro", "downsample": 1}, training=training
    )
    trained(tmp_path / "s", spec, "3x1x4/2x3+nobn|1x3x2+lcn+pool|1x1x3(1,2)|3x3x2")
    assert nasflow.Search(tmp_path / "s").export(tmp_path / "model")["params"] > 0  # export itself compares the outputs


def test_predict_reproduces_the_reported_test_perplexity(tmp_path):
    words = np.random.default_rng(0).choice(list("abcdefg"), (3, 800, 5))
    stored(
        tmp_path,
        {
            f"text/{name}.txt": "\n".join(map(" ".join, own))
            for name, own in zip(["train", "valid", "test"], words, strict=True)
        },
    )
    spec = make_spec(data={"source": str(tmp_path / "text")}, space={"kind": "cell", "hidden": 4}, **QUICK)
    search = trained(tmp_path / "s", spec, "add tanh max sin mul sigmoid add relu 1 0")
    checked(nasflow.Search(tmp_path / "s").export(tmp_path / "model"), ModelCard)
    stored(tmp_path, {"short.txt": "a zebra"})
    whole, short = nasflow.predict(tmp_path / "model", [tmp_path / "text/test.txt", tmp_path / "short.txt"])
    assert whole["perplexity"] == pytest.approx(search.ledger.results[0].test, rel=1e-5)
    assert json.loads(run_predict_py(tmp_path / "model", tmp_path / "short.txt", also=["scipy"]).stdout) == [short]
    assert (short["unknown"], math.isfinite(short["perplexity"])) == (1, True)


@pytest.mark.parametrize(
    ("genotype", "space"),
    [
        ("nascell", {"kind": "cell", "hidden": 3, "tied": True}),
        ("lstm", {"kind": "cell", "hidden": 3}),
        ("genet-2", {"stem": [[2]], "first_kernel": 3, "first_padded": False, "pool": 2, "dense_layers": 2}),
        ("3x3x2|1x1x2(1)", {"kind": "macro", "block": 2, "pool_at": [1, 4]}),
    ],
)
def test_the_generated_code_is_the_trained_model(tmp_path, genotype, space):
    is_text = genotype in NAMED and NAMED[genotype].kind == "cell"
    source = stored(tmp_path, {"train.txt": "the cat sat on the mat\n" * 30}) if is_text else "digits"
    search = trained(tmp_path / "s", make_spec(data={"source": source, "limit": 64}, space=space, **QUICK), genotype)
    served, inputs = TrainedModel.read(search.store).serving
    shutil.rmtree(tmp_path / "s/data")  # loading the model needs no data
    outputs = nasflow.Search(tmp_path / "s").load_model()(*inputs)
    torch.testing.assert_close(outputs, served(*inputs), atol=1e-5, rtol=1e-5)


def test_an_unfinished_search_keeps_only_its_best_childs_weights_and_gives_that_model(tmp_path):
    spec = make_spec(strategies=["random"], space={"nodes": [3]}, budget={"children": 9, "parallel": 2}, **QUICK)
    Simulation(tmp_path, spec)
    with pytest.raises(InputError, match="no trained model yet"):
        nasflow.Search(tmp_path).load_model()
    search = trained(tmp_path, spec, steps=3)
    search.controller.step()
    images, model = read_split(search.store, "validation"), nasflow.Search(tmp_path).load_model()
    predicted = model(torch.tensor(images.pixels).permute(0, 3, 1, 2) / 255).argmax(1).numpy()
    assert np.mean(predicted == images.labels) == max(result.score for result in search.ledger.results.values())
    assert len(list(tmp_path.rglob("*-model-*"))) == 1


@pytest.mark.slow
def test_export_and_help_do_not_import_what_they_do_not_need(tmp_path):
    trained(tmp_path / "search", make_spec(strategies=["random"], budget={"children": 1}, **QUICK), steps=4)

    def imported(*arguments):
        log = run_nasflow(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        return {line.rpartition("|")[2].strip() for line in log.splitlines()}

    assert {"typer", "numpy", "pydantic"} & imported("--help") == {"typer"}
    slow = {"torch", "timm", "torch._dynamo", "onnxscript"}
    assert slow & imported("export", tmp_path / "search", tmp_path / "model") == {"torch"}
