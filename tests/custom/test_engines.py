"""Commands and the examples, through the real command line and the pipelines."""

import json
import signal
import subprocess

import psutil
import pytest

from tests.cluster.namespace import until
from tests.custom.scripts import command_keys, is_running
from tests.helpers import COMMAND, ROOT, nasflow, nasflow_json

# It saves each epoch, and waits after the second for the file `go`. A process of its own stays in the background.
RESUMING = """
sleeper = subprocess.Popen(["sleep", "600"], start_new_session=True)
done = len(os.listdir(output))
for epoch in range(done + 1, 5):
    report(epoch=epoch, loss=1 / epoch, resumed_after=done)
    (output / str(epoch)).touch()
    if epoch == 2 and not Path("go").exists():
        Path("pids").write_text(f"{os.getpid()} {sleeper.pid}")
        time.sleep(600)
"""


@pytest.mark.slow
@pytest.mark.parametrize("victims", ["the controller", "the controller and its worker"])
@pytest.mark.ci
def test_a_sigkill_leaves_no_process_and_the_command_resumes_from_its_output(tmp_path, monkeypatch, victims):
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    budget = {"parallel": 1, "checkpoint_seconds": 0.1 if "worker" in victims else 600}
    (spec := tmp_path / "spec.yaml").write_text(json.dumps(command_keys(tmp_path, RESUMING, budget=budget)))
    with subprocess.Popen([*COMMAND, "run", spec, "--store", tmp_path]) as controller:
        pids = until(lambda: (tmp_path / "pids").exists() and (tmp_path / "pids").read_text().split(), pause=0.05)
        workers = psutil.Process(controller.pid).children() if "worker" in victims else []
        if workers:
            until(
                lambda: any(b"output/2" in path.read_bytes() for path in tmp_path.glob("test/weights/*/*.zip")),
                pause=0.05,
            )
        for process in [controller, *workers]:
            process.send_signal(signal.SIGKILL)
    until(lambda: not any(is_running(int(pid)) for pid in pids) and not list(scratch.iterdir()), 20, pause=0.05)
    (tmp_path / "go").touch()
    winner = nasflow_json("run", spec, "--store", tmp_path)["winner"]
    assert winner["metrics"] == {"loss": 0.25, "resumed_after": 2}
    assert len(nasflow_json("trials", tmp_path / "test")[0]["curve"]) == 4


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*have no effect in the current local runner")
def test_a_pipeline_runs_a_command_and_publishes_its_output(run_pipeline, tmp_path):
    body = "report(loss=choices['x']); (output / 'x.txt').write_text(str(choices['x']))"
    keys = command_keys(tmp_path, body, {"x": [2, 1]}, budget={"children": 2, "per_pod": 2})
    keys["space"]["command"][0] = "python"  # KFP's local runner rewrites "python3" wherever it finds it.
    run_pipeline("surrogate", spec=json.dumps(keys), store=str(tmp_path / "runs"))
    (finish,) = (tmp_path / "kfp").rglob("finish")
    assert (finish / "model/x.txt").read_text() == "1"
    assert json.loads((finish / "metrics").read_text())["validation_loss"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("example", "changes", "file"),
    [
        ("sklearn", [], "model.joblib"),
        ("pytorch", ["training.epochs=2"], "checkpoint.pt"),
        pytest.param("network", ["training.epochs=1"], "model.onnx", marks=pytest.mark.slow),
    ],
)
def test_an_example_runs_and_exports(tmp_path, monkeypatch, example, changes, file):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)  # `python` must then be nasflow's own.
    monkeypatch.delenv("CONDA_DEFAULT_ENV", raising=False)
    assignments = [f"--set={change}" for change in ["budget.children=2", *changes]]
    status = nasflow_json("run", ROOT / "examples" / example / "search.yaml", "--store", tmp_path, *assignments)
    assert (status["state"], status["trials"]["failed"]) == ("finished", 0)
    nasflow("export", tmp_path / example, tmp_path / "model")
    assert (tmp_path / "model" / file).stat().st_size > 1000
