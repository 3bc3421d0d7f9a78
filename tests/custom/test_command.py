"""The user's command as a trial: what it is given, what it reports, and how it may fail."""

import json
import os
import subprocess
import sys

import pytest

import nasflow
from nasflow.errors import InputError
from nasflow.records.cards import CommandCard
from nasflow.spaces.custom.command import process, workspace
from nasflow.spaces.custom.command.masking import masked_stream
from nasflow.worker.pool import pool_size
from nasflow.worker.pool_member import IN_POD
from nasflow.worker.worker import Worker
from tests.custom.scripts import command_spec, is_running
from tests.helpers import ROOT, Simulation, checked, command, nasflow_json, trained

BOWL = """
for epoch in range(9):
    report(epoch=epoch, loss=(choices["x"] - 3) ** 2 - epoch, size=choices["x"], note="text")
(output / "weights").mkdir()
(output / "weights" / "x.txt").write_text(str(choices["x"]))
"""
SEVEN = {"x": {"low": 0, "high": 6}}


def search(folder, *arguments, steps=40, **keys):
    trained(folder / "store", command_spec(folder, *arguments, **keys), steps=steps)
    return nasflow.Search(folder / "store")


def test_a_search_ends_at_its_best_trial_whose_output_is_exported(tmp_path):
    found = search(tmp_path, BOWL, SEVEN)
    status, rows = nasflow_json("status", tmp_path / "store"), nasflow_json("trials", tmp_path / "store")
    assert sorted(row["choices"]["x"] for row in rows) == list(range(7)), "no grid and no final training"
    assert (status["state"], status["goal"], status["trials"]["planned"]) == ("finished", "minimize", 7)
    winner = status["winner"]
    assert (winner["choices"], winner["validation"], winner["metrics"]) == ({"x": 3}, -8, {"loss": -8, "size": 3})
    assert [point["epoch"] for point in rows[0]["curve"]] == list(range(9))
    assert len(list((tmp_path / "store/weights").rglob("*.zip"))) == 1

    card = checked(found.export(tmp_path / "model"), CommandCard)
    assert (tmp_path / "model/weights/x.txt").read_text() == "3" and card["files"] == ["weights/x.txt"]
    assert "the output of trial" in command("export", tmp_path / "store", tmp_path / "model")
    (tmp_path / "model/nasflow-trial.json").unlink()
    with pytest.raises(InputError, match="not from an earlier export"):
        found.export(tmp_path / "model")
    found.report(tmp_path / "report.html")
    assert "Score by x" in (tmp_path / "report.html").read_text()
    assert "choices.x,metrics.loss,metrics.size" in command("trials", tmp_path / "store", "--csv")


def test_early_stopping_ends_weak_commands_and_keeps_the_winner(tmp_path, monkeypatch):
    lingering = BOWL + "time.sleep(60 * (choices['x'] == 6))"
    order = {"x": [3, 2, 4, 1, 5, 0, 6]}
    keys = {"early_stopping": True, "strategies": ["sweep"], "budget": {"children": 7, "parallel": 1}}
    monkeypatch.syspath_prepend(ROOT / "tests/seams/outside")
    found = search(tmp_path, lingering, order, **keys)
    rows = found.trials()
    assert [row["state"] for row in rows] == ["succeeded"] * 2 + ["stopped"] * 5
    assert (rows[-1]["score"], len(rows[-1]["curve"]), rows[-1]["train_seconds"] < 30) == (9, 1, True)
    assert found.status()["winner"]["choices"] == {"x": 3}


@pytest.mark.parametrize("strategy", ["surrogate", "evolution"])
def test_a_reported_cost_gives_a_front_whose_outputs_are_all_kept(tmp_path, strategy):
    found = search(tmp_path, BOWL, SEVEN, objectives=["loss", "size"], strategies=[{"kind": strategy, "warmup": 3}])
    winners = found.status()["winners"]
    assert [(each["cost"], each["validation"]) for each in winners] == [(0, 1), (1, -4), (2, -7), (3, -8)]
    assert len(list((tmp_path / "store/weights").rglob("*.zip"))) == 4
    found.export(tmp_path / "model", trial=winners[1]["trial"])
    assert (tmp_path / "model/weights/x.txt").read_text() == "1"
    found.report(tmp_path / "report.html")
    assert "Score against size" in (tmp_path / "report.html").read_text()


def test_a_reported_cost_over_its_limit_fails_the_trial(tmp_path):
    found = search(tmp_path, "report(loss=-choices['x'], params=choices['x'])", {"x": [5, 50]}, limits={"params": 9})
    assert found.status()["winner"]["params"] == 5
    assert [row["error"] for row in found.trials() if row["error"]] == ["its params is 50, which is over limits.params"]


def test_a_grid_and_a_final_run_pass_their_training_keys(tmp_path):
    body = "report(loss=abs(float(sys.argv[1]) - 0.5) + choices['x'], epochs=int(sys.argv[2]))"
    keys = {"training": {"epochs": 2}, "grid": {"lr": [0.4, 0.9]}, "final": {"epochs": 7}}
    found = search(tmp_path, body, {"x": [1, 2], "lr": [0.1]}, ["{lr}", "{epochs}", "{x}"], **keys)
    rows = [(row["stage"], round(row["score"], 2), row["metrics"]["epochs"]) for row in found.trials()]
    assert rows[2:] == [("grid", 1.1, 2), ("grid", 1.4, 2), ("final", 1.1, 7)]
    card = found.export(tmp_path / "model")
    assert (card["choices"], card["training"]) == ({"x": 1, "lr": 0.4}, {"epochs": 7})


FAULTS = {
    "crash": ("report(loss=1); print('before'); raise KeyError('oh')", "exited with code 1: KeyError: 'oh'"),
    "signal": ("os.abort()", "was ended by a signal (Aborted)"),
    "killed every time": ("os.kill(os.getpid(), signal.SIGKILL)", "was ended by a signal (Killed)"),
    "hang": ("signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(600)", "hung: it wrote nothing for 1 s"),
    "no metric": ("report(los=1)", "wrote no loss to NASFLOW_METRICS; it reported los"),
    "nan": ("report(loss=1); report(loss=float('nan')); time.sleep(600)", "loss is nan on line 2"),
    "text": ("report(loss='0.5')", "loss is '0.5' on line 1"),
    "half a line": ("report(loss=1); write('{\"loss\": 0.')", "line 2 of NASFLOW_METRICS is not a whole JSON object"),
    "bad epoch": ("report(loss=1, epoch=-1)", "epoch is -1"),
    "large output": ("report(loss=1); (output / 'big').write_bytes(bytes(2000))", "NASFLOW_OUTPUT is over the limit"),
}
# The first process leaves the command's session, as torchrun's workers do. The second drops nasflow's variables.
LEAVES_PROCESSES = """
print("\\x1b[31mstarted\\x1b[0m")
children = [subprocess.Popen(["sleep", "600"], start_new_session=True), subprocess.Popen(["/bin/sleep", "600"], env={})]
Path("pids").write_text(" ".join(str(child.pid) for child in children))
"""


@pytest.mark.parametrize(("body", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_a_failed_trial_with_its_log_and_no_process_is_left(tmp_path, monkeypatch, body, cause):
    monkeypatch.setattr(workspace, "MAX_OUTPUT_BYTES", 1000)
    monkeypatch.setattr(process, "GRACE_SECONDS", 0.2)
    found = search(tmp_path, LEAVES_PROCESSES + body, budget={"hang_seconds": 1 if "hung" in cause else 60}, steps=2)
    (row,) = found.trials()
    assert (row["state"], row["log"].splitlines()[0]) == ("failed", "started") and cause in row["error"]
    assert cause in found.status()["error"]
    assert not any(is_running(int(pid)) for pid in (tmp_path / "pids").read_text().split())


LEFT_RUNNING = {
    "its own script": ("os.fork() or time.sleep(600)", False),
    "a busy program": ("subprocess.Popen(['sh', '-c', 'while :; do :; done'], start_new_session=True)", False),
    "a reporter": (
        "subprocess.Popen('sleep 0.4; echo {\\\\\"loss\\\\\":0} >> $NASFLOW_METRICS; exec sleep 600', shell=True)",
        False,
    ),
    "an idle helper": ("subprocess.Popen(['sleep', '600'])", True),
    "a child that soon ends": ("os.fork() or time.sleep(0.2)", True),
}


@pytest.mark.parametrize(("body", "succeeds"), LEFT_RUNNING.values(), ids=LEFT_RUNNING)
def test_a_launcher_that_exits_before_its_training_fails(tmp_path, monkeypatch, body, succeeds):
    monkeypatch.setattr(process, "GRACE_SECONDS", 1)
    monkeypatch.setattr(process, "BUSY_SHARE", 0.01)  # Other tests may be using the cores.
    (row,) = search(tmp_path, f"report(loss=1); {body}", steps=2).trials()
    assert row["score"] == 1 if succeeds else "was still running, so that was killed" in row["error"]


@pytest.mark.parametrize("key", ["hours", "command_hours"])
def test_a_command_that_prints_for_ever_is_stopped(tmp_path, key):
    body = "while True: report(loss=1); print('.'); time.sleep(0.05)"
    (row,) = search(tmp_path, body, budget={key: 0.0001}, steps=2).trials()
    assert (row["state"], row["error"]) == ("failed", f"the command had not ended after 0.0001 h (budget.{key})")


@pytest.mark.parametrize("ending", ["report(loss=1)", "sys.exit(secret)", "write(secret)", "report(loss=secret)"])
def test_a_secret_that_the_command_prints_is_neither_stored_nor_echoed(tmp_path, monkeypatch, capfd, ending):
    monkeypatch.setenv(IN_POD, "1")
    monkeypatch.setenv("NASFLOW_AWS_SECRET_ACCESS_KEY", "hunter2/" + "long" * 30)
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "hunter2\\'")
    monkeypatch.setenv("DATABASE", "postgresql://ann:hunter2%21@127.0.0.1/db")
    body = "secret = os.environ['NASFLOW_AWS_SECRET_ACCESS_KEY']\n"
    body += "print([os.environ[name] for name in ('DATABASE', 'MLFLOW_TRACKING_PASSWORD')], 'key', secret)\n"
    search(tmp_path, body + ending, steps=2)
    kept = b"".join(path.read_bytes() for path in (tmp_path / "store").rglob("*.json")).decode()
    for text in (kept, capfd.readouterr().err):
        assert "hunter2" not in text and "ann:***@127.0.0.1" in text and "key ***" in text


def test_a_secret_is_masked_wherever_the_output_is_split():
    text, variables = b"a abcabcab, abcabcab-longer abc", {"A_KEY": "abcabcab", "A_TOKEN": "abcabcab-longer"}
    for size in range(1, len(text)):
        chunks = [text[at : at + size] for at in range(0, len(text), size)]
        assert b"".join(masked_stream(chunks, variables | {"MAX_TOKENS": "longer abc"})) == b"a ***, *** abc"


UNTIDY = {
    "no last line end": ("write('{\"loss\": 2}')", [(1, 2)]),
    "blank lines and a byte order mark": (
        'write(\'\\ufeff{"loss": 3}\\r\\n\\r\\n{"loss": 2}\\r\\n\')',
        [(1, 3), (2, 2)],
    ),
    "parts of an epoch": ("[report(epoch=e, loss=v) for e, v in [(0.5, 5), (1, 4), (1, 3)]]", [(1, 5), (1, 4), (1, 3)]),
    "other metrics": ("report(epoch=1, f1=float('nan'), a=[1]); report(epoch=1.0, loss=2)", [(1, 2)]),
    "rewritten": (
        "report(loss=7); time.sleep(0.3); open(os.environ['NASFLOW_METRICS'], 'w'); report(loss=2)",
        [(1, 2)],
    ),
    "slow but alive": ("[(print('.', end=''), time.sleep(0.3)) for _ in range(5)]; report(loss=2)", [(1, 2)]),
}


@pytest.mark.parametrize(("body", "curve"), UNTIDY.values(), ids=UNTIDY)
def test_an_untidy_report_is_read(tmp_path, body, curve):
    (row,) = search(tmp_path, body, budget={"hang_seconds": 1}, steps=2).trials()
    assert (row["score"], [(point["epoch"], point["validation"]) for point in row["curve"]]) == (curve[-1][1], curve)


def test_a_command_that_is_killed_goes_on_from_its_output_or_else_starts_afresh(tmp_path):
    body = """
if (output / "half").exists() and choices["x"] == "unusable":
    sys.exit("cannot load the checkpoint")
if not (killed := Path(choices["x"])).exists():
    killed.touch(); (output / "half").touch(); write('{"loss"')
    os.kill(os.getpid(), signal.SIGKILL)
report(loss=len(os.listdir(output)))
"""
    rows = search(tmp_path, body, {"x": ["usable", "unusable"]}).trials()
    assert {row["choices"]["x"]: row["score"] for row in rows} == {"usable": 1, "unusable": 0}


def test_a_command_that_resumes_under_a_shell_replaces_the_epochs_that_it_repeats(tmp_path):
    body = """
for epoch in (2, 3) if (output / "latest").is_symlink() else (1, 2):
    report(epoch=epoch, loss=len(os.listdir(output)))
if epoch == 2:
    (output / "2").mkdir(); (output / "2/weights").write_text("w"); (output / "latest").symlink_to(output / "2")
    sys.exit(137)
"""
    found = search(tmp_path, body)
    assert [(point["epoch"], point["validation"]) for point in found.trials()[0]["curve"]] == [(1, 0), (2, 2), (3, 2)]
    found.export(tmp_path / "model")
    assert (tmp_path / "model/latest").is_symlink() and (tmp_path / "model/latest/weights").read_text() == "w"


def test_a_log_that_never_stops_growing_does_not_prevent_checkpoints(tmp_path, monkeypatch):
    own, zipped = workspace.Workspace(tmp_path, 0), workspace.zipped

    def zipped_while_logging(files):
        with (own.output / "log").open("a") as log:
            log.write("line")
        return zipped(files)

    monkeypatch.setattr(workspace, "zipped", zipped_while_logging)
    assert [bool(own.checkpoint(0)) for _ in range(5)] == [False, False, True, True, True]


def test_the_command_gets_the_prepared_data_its_seed_and_its_share_of_the_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7,8")
    body = """
import site; site.main()
import numpy
data = numpy.load(sys.argv[1] + "/validation.npz")
gpus = os.environ["CUDA_VISIBLE_DEVICES"]
seen = [data["images"].shape, len(data["labels"]), len(data["classes"]), gpus, sys.argv[2]]
Path("seen").write_text(json.dumps(seen)); report(loss=1)
"""
    keys = {"data": {"source": "digits", "validation": 50}, "budget": {"parallel": 9}, "space": {"gpus": 2}}
    simulation = Simulation(tmp_path / "store", command_spec(tmp_path, body, None, ["{data}", "{seed}", "{x}"], **keys))
    (ticket,) = simulation.controller.step()
    assert Worker(simulation.store, slot=1).work(ticket, 1, print).score == 1
    seed = str(simulation.ledger.trials[0].seed % 2**31)
    assert json.loads((tmp_path / "seen").read_text()) == [[50, 8, 8, 1], 50, 10, "6,7", seed]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2")
    assert pool_size(simulation.manifest) == 1


def test_a_pod_runs_the_stored_copy_of_the_code_and_imports_no_torch(tmp_path):
    (own := tmp_path / "own").mkdir()
    (own / "helper.py").write_text("VALUE = 4")
    simulation = Simulation(tmp_path / "store", command_spec(own, "import helper; report(loss=helper.VALUE)"))
    (ticket,) = simulation.controller.step()
    own.rename(tmp_path / "gone")
    program = f"""
import sys, nasflow.worker.pool_process as main
print(main.Worker(main.open_store({str(tmp_path / "store")!r})).work(main.Ticket.parse({str(ticket)!r}), 1, bool).score)
assert "torch" not in sys.modules
"""
    assert subprocess.check_output([sys.executable, "-c", program], env=os.environ | {IN_POD: "1"}) == b"4.0\n"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"metric": None}, "name what the command reports"),
        ({"metric": {"name": "loss"}}, "metric.goal: this key is required"),
        ({"arguments": ["--x={y}"]}, "unknown placeholder 'y'"),
        ({"arguments": ["run-{epochs}"]}, "to pass epochs, set training.epochs"),
        ({"decisions": {"x": [None]}, "arguments": ["train --x {x}"]}, "needs an argument of its own"),
        ({"arguments": ["{data}"]}, "the spec has no `data`"),
        ({"grid": {"lr": [1]}}, "space.command has no {lr}"),
        ({"baseline": True}, "baseline does not apply to a command"),
        ({"space": {"command": "python train.py"}}, "no shell is used"),
        ({"space": {"command": ["no-such-program"]}}, "not a program that can be run here"),
        ({"space": {"command": ["python", "trian.py"]}}, "names trian.py, which is neither beside the spec"),
        ({"space": {"model": "a:b"}}, "give either `model`"),
        ({"space": {"gpus": 64}}, "space.gpus is 64, but this machine has"),
        ({"space": {"files": ["*.cfg"]}}, "no file in"),
        ({"space": {"files": ["../x"]}}, "is not within"),
    ],
)
def test_a_wrong_spec_is_refused_before_anything_is_stored(tmp_path, keys, cause):
    with pytest.raises(InputError, match=cause):
        Simulation(tmp_path / "store", command_spec(tmp_path, "", **keys))
    assert not (tmp_path / "store").exists()
