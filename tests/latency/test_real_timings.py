"""Real ONNX files, timings, agents and students, on tiny networks."""

import json
import random
import re
import shutil
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest
import torch

import nasflow
from nasflow.errors import InputError
from nasflow.records.cards import ModelCard
from nasflow.runtimes.graphs import as_onnx, network_onnx, reference_onnx
from nasflow.runtimes.onnx_runtime import OnnxRuntime
from nasflow.runtimes.timing import time_model
from nasflow.search.manifest import read_manifest
from nasflow.store import open_store
from tests.backbones import backbone_folder, photo_folder
from tests.cluster.namespace import until
from tests.faults.test_killed_controller import KILLS, run_with_kills
from tests.helpers import COMMAND, Simulation, checked, command, make_spec, outcomes, trained

AGENT_WITHOUT_TORCH = """
import sys
sys.modules.update(dict.fromkeys(["torch", "torchvision", "timm", "onnx", "sklearn", "scipy", "kubernetes"]))
from nasflow.cli import main
main()
"""


@pytest.fixture(autouse=True, scope="module")
def short_timings():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nasflow.runtimes.timing.TURN_SECONDS", 0.001)
        yield


@pytest.fixture(scope="module")
def front(tmp_path_factory, short_timings):
    """A finished search in the pretrained space, with the export of its fastest winner in `model`."""
    folder = tmp_path_factory.mktemp("front")
    spec = make_spec(
        data={"source": photo_folder(folder / "photos", count=24, noise=150)},
        space={"backbones": [backbone_folder(folder, "resnet")], "sizes": [32, 64]},
        objectives=["score", "latency_ms"],
        winners=2,
        budget={"children": 6},
        training={"batch_size": 16},
        final={"epochs": 2, "teacher": "front"},
    )
    trained(folder / "search", spec)
    fastest = nasflow.Search(folder / "search").status()["winners"][0]
    command("export", folder / "search", folder / "model", "--trial", fastest["trial"], "--int8")
    return folder


def test_a_larger_image_takes_longer_and_a_network_ties_with_itself():
    network = torch.nn.Conv2d(3, 64, 5)
    small, large = (as_onnx(network, (torch.zeros(1, 3, side, side),)) for side in (40, 76))
    timing, tie = time_model(OnnxRuntime(), large, small), time_model(OnnxRuntime(), reference_onnx(), reference_onnx())
    assert 2.5 < timing.ms / timing.reference_ms < 7  # it has 4 times the multiply-adds
    assert tie.ms == pytest.approx(tie.reference_ms, rel=0.25)
    with pytest.raises(InputError, match=r"has no NoSuchProvider; it has .*CPUExecutionProvider"):
        time_model(OnnxRuntime(provider="NoSuchProvider"), small)
    with pytest.raises(InputError, match="an ONNX file is damaged"):
        time_model(OnnxRuntime(), small, large[:100])


@pytest.mark.parametrize(("kind", "genotype"), [("genetic", "1-01|0-11"), ("macro", "5x5x8/2x1|1x7x8/2x2|3x3x8(1,2)")])
def test_a_timed_file_does_no_arithmetic_on_shapes(kind, genotype, tmp_path):
    manifest = Simulation(tmp_path, make_spec(space={"kind": kind}), genotype).manifest
    timed = onnx.load_from_string(network_onnx(manifest.spec, manifest.dimensions, manifest.genotype))
    assert {"Conv", "Shape"} & {node.op_type for node in timed.graph.node} == {"Conv"}


@pytest.mark.slow
def test_any_winner_is_exported_with_its_latency_and_the_operators_that_were_timed(front):
    search, card = nasflow.Search(front / "search"), json.loads((front / "model/model.json").read_text())
    status, manifest = search.status(), read_manifest(open_store(str(front / "search")))
    fastest = status["winners"][0]
    assert (card["genotype"], card["scores"]["test"]) == (fastest["genotype"], fastest["test"])
    assert (card["latency_ms"], card["timed_on"]) == (fastest["latency_ms"], status["timed_on"])
    assert "onnxruntime" in command("trials", front / "search")

    def operators(model):
        return Counter(node.op_type for node in model.graph.node if node.op_type not in ("Identity", "Constant"))

    timed = onnx.load_from_string(network_onnx(manifest.spec, manifest.dimensions, card["genotype"]))
    assert operators(timed) == operators(onnx.load(front / "model/model.onnx"))
    with pytest.raises(InputError, match=f"no weights for trial 999; give one of .*{fastest['trial']}"):
        search.export(front / "other", trial=999)


@pytest.mark.slow
def test_the_report_draws_the_front_and_names_the_stock_networks(front, tmp_path):
    nasflow.Search(front / "search").report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Score against latency" in page and re.search(r"the stock networks are \S+@\d+", page)


@pytest.mark.slow
def test_the_int8_file_is_quantised_and_scores_raw_photos_as_reported(front, tmp_path):
    card = checked(json.loads((front / "model/model.json").read_text()), ModelCard)
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(front / "model/model.int8.onnx").graph.node}
    (tmp_path / "model.json").write_text(json.dumps(card))
    (tmp_path / "model.onnx").write_bytes((front / "model/model.int8.onnx").read_bytes())
    rows = nasflow.predict(tmp_path, front / "photos/test")
    assert sum(f"/{row['label']}/" in row["file"] for row in rows) / len(rows) == card["int8"]["test"]


@pytest.mark.slow
@pytest.mark.parametrize("teacher", ["search", "model"])
def test_a_student_follows_its_teacher_and_not_only_its_labels(teacher, front, tmp_path):
    def student(name, **final):
        spec = make_spec(data={"source": str(front / "photos"), "size": 16}, final={"epochs": 1} | final)
        ledger = trained(tmp_path / name, spec, "1|1", steps=2).ledger
        return ledger.winner, ledger.results[ledger.winner.id]

    (trial, taught), (_, alone) = student("taught", teacher=str(front / teacher)), student("alone")
    assert trial.teacher.outputs == [0, 1, 2]
    assert taught.curve[0].loss != alone.curve[0].loss


@pytest.mark.slow
def test_a_teacher_that_cannot_teach_is_refused_before_anything_is_stored(front, tmp_path):
    trained(tmp_path / "unfinished", make_spec(training={"epochs": 1, "limit": 64}, budget={"parallel": 1}), steps=2)
    refusals = {
        front / "model": "has no class '0'",
        tmp_path / "typo": "neither a search nor",
        front / "model/model.onnx": "neither a search nor",
        tmp_path / "unfinished": "no final model yet",
    }
    for teacher, message in refusals.items():
        with pytest.raises(InputError, match=message):
            Simulation(tmp_path / "search", make_spec(final={"teacher": str(teacher)}))
    assert not (tmp_path / "search").exists()


@pytest.mark.skipif(not KILLS, reason="it takes minutes: set NASFLOW_TEST_KILLS=100")
def test_random_sigkills_change_nothing_on_a_front_whose_timings_are_the_same(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    spec = make_spec(
        space={"nodes": [3, 4]},
        objectives=["score", "latency_ms"],
        budget={"children": 14, "parallel": 2, "mode": "rounds", "checkpoint_seconds": 0.05},
        training={"epochs": 2, "limit": 512},
        final={"epochs": 6, "teacher": "front"},
    )
    (path := tmp_path / "spec.yaml").write_text(spec.model_dump_json(exclude_unset=True))
    kills = run_with_kills(path, tmp_path / "killed", random.Random(0))
    print(f"{dict(kills)} killed")
    shutil.copytree(tmp_path / "killed/test/timings", tmp_path / "undisturbed/test/timings")
    command("run", path, "--store", tmp_path / "undisturbed")
    assert kills.total() and len(nasflow.Search(tmp_path / "killed/test").status()["winners"]) > 1
    assert outcomes(tmp_path / "killed/test") == outcomes(tmp_path / "undisturbed/test")


def test_describe_times_a_network_when_the_spec_has_a_limit():
    described = json.loads(command("describe", "demo", "--genotype=genet-1", "--set=limits.latency_ms=9", "--json"))
    assert described["latency_ms"] > 0 and "1 thread, CPUExecutionProvider" in described["timed_on"]


@pytest.mark.slow
def test_a_search_with_an_openvino_agent_survives_a_kill_of_either_side(tmp_path):
    latency = {"agent": True, "runtime": "openvino", "precision": "int8"}
    keys = {"budget": {"children": 3, "parallel": 1}, "training": {"epochs": 1, "limit": 64}, "final": {"epochs": 1}}
    spec = make_spec(space={"nodes": [3]}, latency=latency, limits={"latency_ms": 50}, **keys)
    (path := tmp_path / "spec.yaml").write_text(spec.model_dump_json(exclude_unset=True))
    store = open_store(str(location := tmp_path / "test"))
    commands = {
        "search": [*COMMAND, "run", path, "--store", tmp_path],
        "agent": [sys.executable, "-c", AGENT_WITHOUT_TORCH, "agent", location],
    }
    running = {"search": subprocess.Popen(commands["search"])}
    try:
        until(lambda: store.keys("timing-requests"), 600, pause=0.1)
        running["agent"] = subprocess.Popen(commands["agent"])
        for timings, side in enumerate(("agent", "search"), start=1):
            until(lambda least=timings: len(store.keys("timings")) > least, 600, pause=0.05)
            running[side].kill()
            assert running[side].wait() == -signal.SIGKILL
            running[side] = subprocess.Popen(commands[side])
        assert [process.wait(900) for process in running.values()] == [0, 0]
    finally:
        for process in running.values():
            process.kill()
    status = nasflow.Search(location).status()
    assert "openvino" in status["timed_on"] and 0 < status["winner"]["latency_ms"] <= 50
    assert status["trials"]["succeeded"] == 5 and not store.keys("timing-requests")  # 3 children, the grid, the final


def test_a_search_waits_for_an_agent_that_has_no_torch_and_survives_its_death(tmp_path):
    spec = make_spec(space={"nodes": [3]}, latency={"agent": True}, limits={"latency_ms": 50}, budget={"children": 3})
    store, agent = open_store(str(tmp_path)), [sys.executable, "-c", AGENT_WITHOUT_TORCH, "agent", tmp_path]
    with ThreadPoolExecutor(1) as pool:
        search = pool.submit(lambda: Simulation(tmp_path, spec).finish())
        until(lambda: store.keys("timing-requests") or search.done(), pause=0.1)
        waiting = nasflow.Search(tmp_path).status()["waiting"]
        try:
            with subprocess.Popen(agent) as first:
                until(lambda: len(store.keys("timings")) > 1 or first.poll() is not None, pause=0.05)
                first.kill()
            subprocess.run(agent, check=True, timeout=120)
        except BaseException:
            nasflow.Search(tmp_path).cancel()
            raise
    assert f"start `nasflow agent {tmp_path}`" in waiting[0]
    assert 0 < search.result().winner.latency_ms <= 50
    assert not store.keys("timing-requests")
