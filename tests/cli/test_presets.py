import json
import time
from unittest.mock import Mock

import pytest

from nasflow.errors import InputError
from nasflow.search.setup.planning import plan_search
from nasflow.search.status import search_status
from nasflow.spaces.named import NAMED
from nasflow.spec.loading import PRESETS, load_spec, parse_spec
from nasflow.training import loop
from nasflow.worker import estimate
from tests.helpers import command, make_spec, trained

SHRUNK = ["budget.children=2", "training.epochs=1", "final.epochs=1"]
SMALL = {
    "genetic": ["data.source=digits", "data.validation=8", "data.limit=8", "space.widths=[4,4,4]", "space.dense=8"],
    "macro": ["data.source=digits", "data.validation=8", "data.limit=8", "space.depth=2"],
    "cell": ["data.validation=40", "data.limit=40", "space.hidden=4"],
}


@pytest.mark.parametrize("name", sorted(PRESETS))
def test_every_preset_runs_to_the_end_when_shrunk(tmp_path, name):
    (tmp_path / "text").write_text("the cat sat on the mat\n" * 40)
    whole = load_spec(name)
    last_point = {key: values[-1:] for key, values in whole.grid.items()}
    source = [f"data.source={tmp_path / 'text'}" if whole.space.kind == "cell" else "data.size=null"]
    spec = load_spec(name, [*SHRUNK, *SMALL[whole.space.kind], *source, f"grid={json.dumps(last_point)}"])
    search = trained(tmp_path / "search", spec)
    status = search_status(search.manifest, search.journal)
    assert (status["name"], status["state"], status["trials"]["failed"]) == (name, "finished", 0)
    if whole.genotype:
        assert status["winner"]["genotype"] == NAMED[whole.genotype].genotype


def test_presets_are_listed_and_printed():
    assert [line.split()[0] for line in command("presets").splitlines()[1:]] == sorted(PRESETS)
    assert parse_spec(command("presets", "nas-ptb").encode()) == load_spec("nas-ptb")
    for arguments in (["presets", "nas_ptb"], ["run", "nas_ptb"]):
        with pytest.raises(InputError, match=r"did you mean.* 'nas-ptb'"):
            command(*arguments)


@pytest.mark.parametrize(
    ("name", "params"), [("nascell-ptb-32m", 32e6), ("nascell-ptb-54m", 54e6), ("lstm-char-7m", 6.57e6)]
)
def test_a_transfer_preset_has_the_papers_size_with_no_download(name, params):
    assert json.loads(command("describe", name, "--json"))["params"] == pytest.approx(params, rel=0.003)


def test_a_dry_run_counts_all_the_work_and_stores_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(estimate, "_seconds_per_example", lambda *_: 3.6)
    monkeypatch.setattr(estimate, "SIZED", 3)
    changes = ["data.validation=300", "training.limit=100", "budget.parallel=30", "data.limit=500"]
    report = json.loads(
        command("run", "demo", "--dry-run", "--json", f"--store={tmp_path}", *(f"--set={c}" for c in changes))
    )
    child, final = (3 * 100 + 100) / 1000, 30 * (500 + 100) / 1000
    assert [row["worker_hours"] for row in report["stages"]] == pytest.approx([60 * child, 4 * child, final])
    assert report["hours_at_parallel"] == pytest.approx(3 * child + final)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("source", "genotype"), [("digits", "genet-1"), ("python-docs", "lstm")])
def test_a_dry_run_predicts_the_time_of_a_real_training(tmp_path, monkeypatch, source, genotype):
    for module in (estimate, loop):  # CPU time, so that the other tests' load does not count
        monkeypatch.setattr(module, "time", Mock(perf_counter=time.thread_time))
    monkeypatch.setattr(estimate, "SECONDS_EACH", 0.2)
    spec = make_spec(data={"source": source, "limit": 5000, "validation": 20}, final={"epochs": 3})
    predicted = 3600 * estimate.estimate(*plan_search(spec, genotype)[:2])["hours"]
    assert 0.5 < predicted / trained(tmp_path, spec, genotype).ledger.results[0].train_seconds < 2
