"""Real searches through the command line."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from tests.helpers import COMMAND, TINY, Simulation, make_spec, nasflow, nasflow_json, outcomes


@pytest.fixture(scope="module", autouse=True)
def on_the_cpu():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")  # scores repeat only there
        yield


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    path = tmp_path_factory.mktemp("spec") / "tiny.yaml"
    path.write_text(TINY)
    return path


@pytest.fixture(scope="module")
def finished(spec, on_the_cpu):
    return spec.parent / "runs/tiny", nasflow("run", spec, cwd=spec.parent)


@contextmanager
def running(spec, store, *options):
    """A search that has just finished a trial, and its workers."""
    command = [*COMMAND, "run", spec, "--store", store, *options]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c) as process:
        try:
            assert any(line.startswith("trial") for line in process.stderr)
            yield process, psutil.Process(process.pid).children()
        finally:
            process.kill()


def assert_ended(workers):
    _, alive = psutil.wait_procs(workers, timeout=5)
    assert workers
    assert [worker for worker in alive if worker.status() != psutil.STATUS_ZOMBIE] == []


def test_status_and_trials_report_the_search(finished):
    search, run = finished
    status, trials = nasflow_json("status", search), nasflow_json("trials", search)
    final = trials[-1]
    assert [trial["stage"] for trial in trials] == ["search"] * 9 + ["grid"] * 2 + ["final"]
    assert {trial["state"] for trial in trials} == {"succeeded"}
    assert [trial["test"] for trial in trials[:-1]] == [None] * 11
    assert all((trial["train_seconds"] > 0) == (trial["reuses"] is None) for trial in trials)
    assert status["state"] == "finished"
    winner = status["winner"]
    assert (winner["genotype"], winner["validation"], winner["test"]) == (
        final["genotype"],
        final["score"],
        final["test"],
    )
    assert winner["test"] > 0.9
    assert Path(winner["model"]).stat().st_size > 4 * winner["params"]
    for text in (run.stdout, nasflow("status", search).stdout, nasflow("trials", search).stdout):
        assert f"{winner['test']:.2%}" in text


def test_a_log_gets_a_plain_line_for_each_trial(finished):
    log = finished[1].stderr
    assert sum(line.startswith("trial ") for line in log.splitlines()) == 12
    assert "[12/12 done, best" in log
    assert "\x1b" not in log


def test_status_and_help_import_neither_torch_nor_kfp(finished):
    for arguments in (["status", finished[0]], ["--help"]):
        command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        packages = {line.split("|")[-1].strip().split(".")[0] for line in imports.splitlines()}
        assert packages & {"nasflow", "torch", "kfp", "kubernetes", "sklearn"} == {"nasflow"}


@pytest.mark.slow
def test_it_resumes_to_the_same_end_after_ctrl_c_and_kills(finished, spec, tmp_path):
    with running(spec, tmp_path) as (process, workers):
        process.send_signal(signal.SIGSTOP)
        assert nasflow_json("status", tmp_path / "tiny")["state"] == "running"
        assert f"run by process {process.pid}" in nasflow("run", spec, "--store", tmp_path, code=2).stderr
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGCONT)
        assert "Run the same command to resume" in process.stderr.read()
        assert process.wait() == 130
        assert_ended(workers)
    with running(spec, tmp_path) as (process, workers):
        process.kill()
        assert_ended(workers)
    assert nasflow_json("status", tmp_path / "tiny")["state"] == "interrupted"
    with running(spec, tmp_path) as (process, workers):
        for worker in workers:
            worker.kill()
        process.stderr.read()
        assert process.wait() == 0
    assert outcomes(tmp_path / "tiny") == outcomes(finished[0])


@pytest.mark.slow
def test_a_macro_search_on_a_terminal_survives_a_diverging_child(spec, tmp_path):
    changes = ["space={kind: macro, depth: 2, grow_every: 2, filters: [8, 16]}", "grid.lr=[1e30, 0.1]", "name='[b]é'"]
    arguments = ["run", spec, "--store", tmp_path, *(f"--set={change}" for change in changes)]
    screen, terminal = pty.openpty()
    shown = b""
    with subprocess.Popen([*COMMAND, *arguments], stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 0
    assert all(text in shown.decode() for text in ("━", "/12 done, best", " left", "[b]é"))
    trials = nasflow_json("trials", tmp_path / "[b]é")
    assert {trial["genotype"].count("|") + 1 for trial in trials[:9]} == {2, 4}
    assert [(trial["state"], trial["training"]["lr"]) for trial in trials[9:]] == [
        ("failed", 1e30),
        ("succeeded", 0.1),
        ("succeeded", 0.1),
    ]


@pytest.mark.slow
def test_a_failed_training_exits_1(spec, tmp_path):
    changes = ["--set", "grid={}", "--set", "training.lr=1e30"]
    failed = nasflow("train", spec, "--genotype", "1|1", "--store", tmp_path, *changes, code=1)
    assert "error: the final training failed: diverged" in failed.stderr
    assert nasflow_json("status", tmp_path / "tiny")["state"] == "failed"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "missing.yaml"], "cannot read the spec 'missing.yaml'"),
        (["run", "demo", "--set", "budget.childern=1"], "did you mean 'children'"),
        (["run", "demo", "--set", "data.source=nowhere"], "'nowhere' does not exist"),
        (["train", "demo", "--genotype", "1-0"], "bad genetic genotype"),
        (["status", "runs/nothing"], "there is no search at runs/nothing"),
    ],
)
def test_bad_input_exits_2_with_one_line_and_writes_nothing(tmp_path, arguments, message):
    refused = nasflow(*arguments, code=2, cwd=tmp_path)
    assert message in refused.stderr
    assert (refused.stdout, refused.stderr.count("\n"), list(tmp_path.iterdir())) == ("", 1, [])


@pytest.mark.slow
def test_an_asynchronous_search(spec, tmp_path):
    changes = [
        "budget.mode=async",
        "strategies=[{kind: rl, batch: 2, replicas: 2, accumulate: 2}]",
        "budget.children=8",
    ]
    nasflow("run", spec, "--store", tmp_path, *(f"--set={change}" for change in changes))
    assert [trial["state"] for trial in nasflow_json("trials", tmp_path / "tiny")] == ["succeeded"] * 11


@pytest.mark.slow
def test_cancel_stops_a_local_run_and_its_workers(spec, tmp_path):
    # The final training is long, so that the search cannot finish first, however slowly `cancel` starts.
    with running(spec, tmp_path, "--set", "final.epochs=5000") as (process, workers):
        nasflow("cancel", tmp_path / "tiny")
        assert "Run the same command to resume" in process.stderr.read()
        assert process.wait() == -signal.SIGTERM
        assert_ended(workers)
    assert nasflow_json("status", tmp_path / "tiny")["state"] == "cancelled"
    assert "is cancelled" in nasflow("status", tmp_path / "tiny", "--wait", code=1).stderr


@pytest.mark.parametrize("encoding", ["ascii", "ascii:surrogateescape"])  # The second is the C locale's.
def test_a_name_beyond_the_terminals_encoding_is_escaped(tmp_path, encoding):
    Simulation(tmp_path, make_spec(name="café"))
    assert "caf\\xe9" in nasflow("status", tmp_path, env=os.environ | {"PYTHONIOENCODING": encoding}).stdout
