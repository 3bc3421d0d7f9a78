import json

import pytest

from nasflow.engines import estimate
from nasflow.errors import InputError
from nasflow.search.status import search_status
from nasflow.spaces.named import NAMED
from nasflow.specfile import PRESETS, load_spec, parse_spec
from tests.helpers import command, trained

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


@pytest.mark.parametrize("preset", ["demo", "laptop-cell"])
def test_a_dry_run_times_real_steps(monkeypatch, preset):
    monkeypatch.setattr(estimate, "SECONDS_EACH", 0.01)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert 1e-4 < json.loads(command("run", preset, "--dry-run", "--json"))["hours"] < 1
