"""Searches as releases stored them. The fixtures are never regenerated."""

import json
import shutil
from pathlib import Path

import pytest

import nasflow
from nasflow.api import Search
from nasflow.errors import InputError
from nasflow.records.migrations import FORMAT
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Owner
from nasflow.search.manifest import read_manifest
from nasflow.search.setup.start import resume_stored_search
from nasflow.search.status import trial_rows
from nasflow.spec.loading import load_spec
from nasflow.store import open_store
from nasflow.training.checkpoints import Checkpoints
from nasflow.worker.worker import Worker
from tests.helpers import ROOT, Simulation, nasflow_json, trained


@pytest.fixture
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(ROOT / "tests/fixtures/format-3", tmp_path / "copy")


def part_of(now, then):
    """`now` without the keys that later releases added."""
    if isinstance(then, dict):
        return {key: part_of(now[key], value) for key, value in then.items()}
    return [part_of(*pair) for pair in zip(now, then, strict=True)] if isinstance(then, list) else now


def test_it_opens_whole(released):
    expected = json.loads((released / "trials.json").read_text())
    assert part_of(trial_rows(Journal(open_store(str(released / "search")))), expected) == expected


def test_a_format_that_was_never_released_is_refused(released):
    (released / "search/search.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="has format 2, which no release wrote"):
        read_manifest(open_store(str(released / "search")))


def test_it_resumes_to_the_end(released):
    before = json.loads((released / "trials.json").read_text())
    resumed = Simulation(released / "search", load_spec(str(released / "spec.yaml")))
    worker = Worker(resumed.store)
    while tickets := resumed.controller.step():
        for ticket in tickets:
            worker.work(ticket, 1, lambda point: None)
    rows = trial_rows(resumed.journal)
    done = [row for row in before if row["state"] != "running"]
    assert part_of([rows[row["id"]] for row in done], done) == done
    children = 7 * len(resumed.manifest.strategies)
    assert [row["state"] for row in rows if row["stage"] == "search"] == ["succeeded"] * children
    assert resumed.ledger.winner
    assert read_manifest(resumed.store).format == FORMAT


def test_a_checkpoint_of_an_earlier_release_is_restored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/fixtures/format-3", tmp_path / "copy"))
    resumed, restored = Simulation("search", load_spec("spec.yaml")), []
    restore = Checkpoints.restore
    monkeypatch.setattr(Checkpoints, "restore", lambda *given: restored.append(restore(*given)) or restored[-1])
    (ticket,) = [ticket for ticket in resumed.controller.step() if ticket.id == 17]
    Worker(resumed.store).work(ticket, 1, lambda point: None)
    assert restored[0].steps > 0


def test_a_finished_search_of_format_3_opens_exports_and_extends(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/fixtures/finished-format-3", tmp_path / "copy"))
    for command in ("status", "trials"):
        expected = json.loads(Path(f"{command}.json").read_text())
        assert part_of(nasflow_json(command, "search"), expected) == expected
    card, expected = Search("search").export("model"), json.loads(Path("model.json").read_text())
    card["provenance"]["exported_by"] = expected["provenance"]["exported_by"]
    assert part_of(card, expected) == expected
    ledger = trained("search", load_spec("spec.yaml", ["budget.children=3"])).ledger
    assert (sum(trial.is_child for trial in ledger.trials), ledger.winner.is_final) == (3, True)


def test_a_pretrained_search_of_format_4_opens_exports_and_extends(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/fixtures/pretrained-format-4", tmp_path / "copy"))
    expected = json.loads(Path("status.json").read_text())
    assert part_of(nasflow_json("status", "search"), expected) == expected
    assert Search("search").export("model")["scores"]["test"] == expected["winner"]["test"]
    assert len(trained("search", load_spec("spec.yaml")).ledger.trials) == expected["trials"]["done"]
    ledger = trained("search", load_spec("spec.yaml", ["budget.children=5"]), steps=30).ledger
    assert sum(trial.is_child for trial in ledger.trials) == 5
    assert ledger.score(ledger.winner) >= expected["winner"]["validation"]


def test_resuming_says_that_a_decay_every_which_was_ignored_now_applies(tmp_path, caplog):
    shutil.copytree(ROOT / "tests/fixtures/format-3/search", tmp_path, dirs_exist_ok=True)
    manifest = json.loads((tmp_path / "search.json").read_text())
    manifest["spec"]["training"]["decay_every"] = 1
    (tmp_path / "search.json").write_text(json.dumps(manifest))
    for _ in range(2):
        resume_stored_search(open_store(str(tmp_path)), Owner(engine="test"))
    assert caplog.text.count("ignored `decay_every`") == 1
    assert read_manifest(open_store(str(tmp_path))).format == FORMAT


@pytest.mark.parametrize("name", ["front", "command", "costs"])
def test_a_search_of_format_4_opens_whole_and_exports_every_winner(name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / f"tests/fixtures/{name}-format-4", tmp_path / "copy"))
    expected, search = json.loads(Path("status.json").read_text()), Search("search")
    assert part_of(nasflow_json("status", "search"), expected) == expected
    search.report("report.html")
    for winner in expected["winners"]:
        card = search.export(folder := Path(f"trial-{winner['trial']}"), trial=winner["trial"])
        if name == "command":
            assert float((folder / "x.txt").read_text()) == winner["validation"] == card["score"]
        else:
            assert nasflow.evaluate(folder, "spec.yaml", split="test")["score"] == pytest.approx(winner["test"])


def test_an_export_of_format_4_with_costs_in_its_logits_answers_as_it_did(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/fixtures/costs-format-4", tmp_path / "copy"))
    expected, report = json.loads(Path("evaluation.json").read_text()), nasflow.evaluate("model", "arrays.npz")
    assert all(report[key] == expected[key] for key in ("score", "score_interval", "confusion"))
    with pytest.raises(InputError, match="an earlier release trained this model's costs into it"):
        Search("search").export("again", cost={"glass": {"plastic": 3}})
