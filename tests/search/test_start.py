import json
import re
import shutil

import numpy as np
import pytest

import nasflow
from nasflow.errors import InputError
from nasflow.records.storage import read_intact_record, write_record
from nasflow.records.trial import Result
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Owner
from nasflow.search.manifest import MANIFEST
from nasflow.search.setup.data_changes import KEY, FileList
from nasflow.search.status import search_status
from nasflow.searches.catalogue import list_searches
from nasflow.searches.deletion import delete_search
from nasflow.spec.loading import load_spec
from nasflow.store import open_store
from tests.data.pictures import pictures
from tests.helpers import Simulation, idx_bytes, made_up_result, make_spec, stored

KEYS = {"strategies": ["ga"], "budget": {"children": 4}}


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def finished(tmp_path):
    Simulation(tmp_path, make_spec(**KEYS)).finish()
    return tmp_path


def test_a_start_that_dies_before_its_manifest_is_listed_and_can_be_deleted(tmp_path):
    Simulation(tmp_path / "early", make_spec(**KEYS)).store.delete(MANIFEST)
    (row,) = list_searches(tmp_path)
    assert (row["name"], row["state"]) == ("early", "interrupted") and "nasflow delete" in row["error"]
    delete_search(open_store(row["location"]))
    assert not files(tmp_path)


def test_a_lost_split_is_rebuilt_from_its_recorded_photos_whatever_the_rules_are_now(tmp_path, monkeypatch):
    spec = make_spec(data={"source": stored(tmp_path / "photos", pictures("cat/{}.png", "dog/{}.png"))})
    store = Simulation(tmp_path / "search", spec).store
    before = store.get(key := "data/test.safetensors")
    store.delete(key)
    monkeypatch.setattr("nasflow.data.splitting.photo_splits.TEST_SHARE", 0.4)
    assert Simulation(tmp_path / "search", spec).store.get(key) == before


def test_a_released_search_resumes_if_its_unchanged_files_are_now_labelled_otherwise(tmp_path, caplog):
    spec = make_spec(data={"source": stored(tmp_path / "photos", pictures("cat/{}.png", "dog/{}.png"))})
    search = Simulation(tmp_path / "search", spec)
    listed = read_intact_record(search.store, KEY, FileList)
    photos = {name: line.replace(" cat ", " monday ") for name, line in listed.photos.items()}
    write_record(search.store, KEY, listed.model_copy(update={"photos": photos, "decoder": 1}))
    search.manifest.task.fingerprint = "that of the other labels"
    write_record(search.store, MANIFEST, search.manifest)
    assert Simulation(tmp_path / "search", spec).round()
    assert "labels now read differently" in caplog.text
    (tmp_path / "photos/dog/0.png").unlink()
    with pytest.raises(InputError, match=r"gone: dog/0\.png"):
        Simulation(tmp_path / "search", spec)


def test_searches_that_group_their_photos_differently_are_not_comparable(tmp_path):
    source = stored(tmp_path / "photos", pictures("cat/a{}/1.png", "dog/b{}/1.png"))
    for groups in ("folders", "none"):
        Simulation(tmp_path / groups, make_spec(data={"source": source, "groups": groups}))
    assert not nasflow.compare(tmp_path / "folders", tmp_path / "none")["comparable"]


@pytest.mark.parametrize(
    ("name", "content"), [("labels.json", '{"images": [{"file_name": "a.jpg"}]}'), ("train-0.parquet", "PAR1")]
)
def test_a_coco_or_parquet_file_is_taken_for_data_and_not_for_a_spec(tmp_path, name, content):
    (path := tmp_path / name).write_text(content)
    assert load_spec(str(path)).data.source == str(path)


def test_rerunning_a_finished_search_writes_nothing(finished):
    before = files(finished)
    assert Simulation(finished, make_spec(**KEYS, seed=0)).round() == []
    assert files(finished) == before


@pytest.mark.parametrize(
    ("change", "genotype", "message"),
    [
        ({"training": {"epochs": 9}}, None, "training.epochs was 5 and is now 9"),
        ({"strategies": [{"kind": "ga", "population": 3}]}, None, "strategies.0.population was 6 and is now 3"),
        ({"training": {"lr": 1}}, None, "training.lr was 0.03 and is now 1.0"),
        ({"final": {"lr": 1}}, None, "final.lr was unset and is now 1.0"),
        ({"strategies": ["ga", "rl"]}, None, "strategies were [ga] and are now [ga, rl]"),
        ({"budget": {"children": 3}}, None, "may only grow"),
        ({}, "1|1", "--genotype was unset and is now 1|1"),
    ],
)
def test_another_search_under_the_same_name_is_refused(finished, change, genotype, message):
    before = files(finished)
    with pytest.raises(InputError, match=re.escape(message)):
        Simulation(finished, make_spec(**KEYS | change), genotype)
    assert files(finished) == before


def test_the_data_may_move_but_not_change(tmp_path):
    def spec(folder):
        return make_spec(**KEYS, data={"source": str(tmp_path / folder)})

    pixels = np.random.default_rng(0).integers(0, 256, (30, 4, 4))
    (tmp_path / "a").mkdir()
    (tmp_path / "a/train-images-idx3-ubyte").write_bytes(idx_bytes(pixels[:20]))
    (tmp_path / "a/train-labels-idx1-ubyte").write_bytes(idx_bytes([0, 1] * 10))
    Simulation(tmp_path / "search", spec("a")).round()
    shutil.move(tmp_path / "a", tmp_path / "b")
    assert Simulation(tmp_path / "search", spec("b")).round()
    (tmp_path / "b/train-images-idx3-ubyte").write_bytes(idx_bytes(pixels[10:]))
    with pytest.raises(InputError, match=r"not the data that it was started on .* but other contents"):
        Simulation(tmp_path / "search", spec("b"))
    (tmp_path / "b/train-images-idx3-ubyte").write_bytes(idx_bytes(pixels))
    (tmp_path / "b/train-labels-idx1-ubyte").write_bytes(idx_bytes([0, 1, 2] * 10))
    with pytest.raises(InputError, match=r"the train split had 13 examples and now has 20, .*new: '2'"):
        Simulation(tmp_path / "search", spec("b"))


@pytest.mark.parametrize(("later_score", "stages"), [(0, []), (1, ["grid", "final"])])
def test_a_larger_budget_extends_a_finished_search(finished, later_score, stages):
    simulation = Simulation(finished, make_spec(**KEYS | {"budget": {"children": 6, "parallel": 1}}))
    ledger = simulation.finish(lambda trial: Result(state="succeeded", score=later_score))
    assert [trial.stage for trial in ledger.trials[6:]] == ["search", "search", *stages]
    assert ledger.winner.id == (9 if stages else 5)
    counts = search_status(simulation.manifest, simulation.journal)["trials"]
    assert counts["planned"] == counts["succeeded"] == len(ledger.trials)


def test_the_final_settings_may_change_after_they_failed(tmp_path):
    def train(trial):
        return Result(state="failed") if trial.training["lr"] > 1 else made_up_result(trial)

    assert Simulation(tmp_path, make_spec(**KEYS, final={"lr": 9})).finish(train).ending.error
    mended = make_spec(**KEYS, final={"lr": 0.5})
    Journal(open_store(str(tmp_path))).claim(Owner(engine="killed before it stored the change"))
    assert Simulation(tmp_path, mended).finish(train).winner.id == 6
    assert Simulation(tmp_path, mended).round() == []


def test_resuming_prepares_deleted_data_again(tmp_path):
    Simulation(tmp_path, make_spec(**KEYS))
    before = files(tmp_path / "data")
    shutil.rmtree(tmp_path / "data")
    Simulation(tmp_path, make_spec(**KEYS))
    assert files(tmp_path / "data") == before


def test_a_search_keeps_the_defaults_that_it_was_started_with(tmp_path):
    Simulation(tmp_path, make_spec(**KEYS))
    manifest = json.loads((tmp_path / "search.json").read_text())
    manifest["spec"]["training"]["lr"] = 0.123  # as if an earlier release's default
    (tmp_path / "search.json").write_text(json.dumps(manifest))
    assert Simulation(tmp_path, make_spec(**KEYS)).finish(made_up_result).trials[0].training["lr"] == 0.123


def test_a_newer_format_is_refused(finished):
    (finished / "search.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match=r"format 99.*upgrade"):
        Simulation(finished, make_spec(**KEYS))


def test_a_search_keeps_the_default_strategy_that_it_started_with(tmp_path):
    search = Simulation(tmp_path, make_spec(strategies=["rl"]))
    del search.manifest.given["strategies"]
    write_record(search.store, MANIFEST, search.manifest)
    with pytest.raises(InputError, match=r"were \[rl\] and are now \[surrogate\]"):
        Simulation(tmp_path, make_spec(strategies=["surrogate"]))
    for spec in (make_spec(), make_spec(strategies=["rl"])):
        assert list(Simulation(tmp_path, spec).controller.strategies) == ["rl"]


def test_a_search_bounded_by_hours_takes_a_number_of_children(tmp_path):
    def spec(**children):
        return make_spec(strategies=["random"], budget={"hours": 1, **children})

    search = Simulation(tmp_path, spec())
    search.round(), search.round()
    with pytest.raises(InputError, match=r"has had 4 children, so budget\.children cannot be 3"):
        Simulation(tmp_path, spec(children=3))
    assert sum(trial.is_child for trial in Simulation(tmp_path, spec(children=6)).finish().trials) == 6
