"""`list`, `compare` and `delete`, on a folder and on a real S3 server."""

import json
import re
import shutil
from itertools import count

import pytest

from nasflow import api
from nasflow.errors import InputError, StoreError, UpgradeError
from nasflow.records.searches import Comparison, Deletion, SearchRow
from nasflow.records.storage import TOMBSTONE
from nasflow.search.journal.ledger import Owner
from nasflow.search.setup.start import start_search
from nasflow.searches.cancel import cancel_search
from nasflow.searches.catalogue import list_searches
from nasflow.searches.comparison import compare
from nasflow.searches.deletion import delete_search
from nasflow.store import open_store
from nasflow.store.folder import FolderStore
from nasflow.views.terminal.searches import list_view
from tests.helpers import ROOT, Simulation, checked, command, make_spec, nasflow, stored, trained

FIXTURES = sorted((ROOT / "tests/fixtures").glob("*/search"))


@pytest.fixture(params=["folder", "s3"])
def root(request, tmp_path):
    return str(tmp_path / "runs") if request.param == "folder" else f"{request.getfixturevalue('bucket')}/runs"


def begun(root, name, **keys):
    keys = {"strategies": ["random"], "budget": {"children": 2}} | keys
    return Simulation(f"{root}/{name}", make_spec(name=name, **keys))


def finished(root, name, **keys):
    (search := begun(root, name, **keys)).finish()
    return search.store


def contents(store):
    return {key: store.get(key) for key in store.keys("")}


def test_list_shows_every_search_whatever_its_state(root):
    assert list_searches(root) == []
    done = finished(root, "done")
    begun(root, "running").round()
    stored(root, {"cut/search.json": '{"format": 4, "sp', "later/search.json": '{"format": 99}', "notes/a.txt": "a"})
    rows = checked(json.loads(command("list", root, "--json")), list[SearchRow])
    states = {"cut": "damaged", "done": "finished", "later": "needs-upgrade", "running": "running"}
    assert [(row["name"], row["state"]) for row in rows] == list(states.items())
    assert rows[1]["test"] == (test := api.Search(done.location).status()["winner"]["test"])
    text = command("list", root)
    assert re.search(rf"done +finished +4 of 4 +accuracy +\S+ +{test:.2%}", text)
    assert "later has format 99" in text
    assert "(50.00% to 75.00%)" in list_view([rows[1] | {"test_interval": [0.5, 0.75]}])
    with pytest.raises(InputError, match="is one search; give the store"):
        list_searches(done.location)


def test_list_looks_in_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert command("list") == "there are no searches in runs\n"
    shutil.copytree(ROOT / "tests/fixtures/finished-format-3/search", "runs/text")
    assert re.search(r"text +finished .* (ppl|bpc)", command("list"))


def test_compare_shows_the_results_and_the_keys_that_differ(tmp_path):
    stores = [finished(tmp_path, "a"), finished(tmp_path, "b", seed=1, training={"epochs": 7})]
    compared = checked(json.loads(command("compare", tmp_path / "a", tmp_path / "b", "--json")), Comparison)
    tests = [api.Search(store.location).status()["winner"]["test"] for store in stores]
    assert [row["test"] for row in compared["searches"]] == tests
    assert (compared["comparable"], list(compared["differences"])) == (True, ["seed", "training.epochs"])
    text = command("compare", tmp_path / "a", tmp_path / "b")
    assert re.search(rf"test +{tests[0]:.2%}.* {tests[1]:.2%}", text)
    assert re.search(r"seed +0 +1\n", text)
    assert "cannot be compared" not in text
    with pytest.raises(InputError, match="two or more"):
        compare(tmp_path / "a")
    with pytest.raises(InputError, match="there is no search at"):
        compare(tmp_path / "a", tmp_path / "c")


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"data": {"source": str(ROOT / "tests/fixtures/format-3/images")}}, "ran on different data"),
        ({"data": {"source": "digits", "validation": 100}}, "split their data differently"),
        ({"metric": "macro_f1"}, "use different metrics (accuracy, macro F1)"),
    ],
)
def test_compare_says_when_scores_cannot_be_compared(tmp_path, keys, reason):
    finished(tmp_path, "a"), finished(tmp_path, "b", **keys)
    assert not compare(tmp_path / "a", tmp_path / "b")["comparable"]
    assert f"These scores cannot be compared: the searches {reason}" in command("compare", *sorted(tmp_path.iterdir()))


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.parent.name)
def test_delete_removes_all_of_a_released_format(root, fixture):
    objects = contents(FolderStore(fixture))
    store = open_store(stored(f"{root}/old", objects))
    if api.Search(store.location).status()["state"] == "running":
        cancel_search(store, None)
    assert delete_search(store)["left"] == open_store(root).keys("") == []


def test_delete_removes_nothing_else(root):
    spec = make_spec(
        strategies=["rl"], budget={"children": 1}, training={"epochs": 1, "limit": 64}, final={"epochs": 1}
    )
    store = trained(f"{root}/a", spec, steps=4).store
    finished(root, "a-2"), finished(f"{root}/a", "data"), finished(f"{root}/a", "inner")
    own = {"notes.txt": "", "data/mine.json": "", "weights/best.safetensors": "", "trials/000000/plot.png": ""}
    stored(store.location, own | {"teacher/model.onnx": "", "teacher/model.json": ""})
    before = contents(open_store(root))
    is_others = re.compile(r"a-2/|a/(inner/|teacher/|data/(search|.*/))").match
    expected = {key: value for key, value in before.items() if is_others(key) or key.removeprefix("a/") in own}

    deleted = checked(json.loads(command("delete", store.location, "--yes", "--json")), Deletion)
    assert contents(open_store(root)) == expected
    assert deleted["left"] == store.keys("")
    assert deleted["deleted"] == len(before) - len(expected)
    with pytest.raises(InputError, match="there is no search at"):
        delete_search(store)


def test_delete_follows_no_link(tmp_path):
    folder = finished(tmp_path, "a").root
    shutil.move(folder / "trials", tmp_path / "elsewhere")
    (folder / "trials").symlink_to(tmp_path / "elsewhere")
    (folder / "data" / f".partial-{'0' * 32}").touch()
    (folder / "empty").mkdir()
    (tmp_path / "link").symlink_to(folder)
    outside = contents(FolderStore(tmp_path / "elsewhere"))
    with pytest.raises(InputError, match="is a symbolic link"):
        command("delete", f"{tmp_path}/link/", "--yes")
    assert command("delete", folder, "--yes").endswith("for this search:\n  empty/\n  trials\n")
    assert sorted(path.name for path in folder.iterdir()) == ["empty", "trials"]
    assert contents(FolderStore(tmp_path / "elsewhere")) == outside


def test_delete_asks_first(tmp_path):
    before = contents(store := finished(tmp_path, "a"))
    assert "give --yes" in nasflow("delete", store.location, input="", code=2).stderr
    assert "nothing was deleted" in nasflow("delete", store.location, input="\n", code=1).stderr
    assert contents(store) == before
    nasflow("delete", store.location, input="y\n")
    assert not store.root.exists()


def test_delete_refuses_a_running_search_even_if_its_manifest_is_damaged(root):
    store = open_store(f"{root}/a")
    start_search(store, make_spec(), None, Owner.this_process())
    for manifest in (store.get("search.json"), b"{"):
        store.put("search.json", manifest)
        before = contents(store)
        with pytest.raises(InputError, match="is running; wait for it, or `nasflow cancel`"):
            delete_search(store)
        assert contents(store) == before


def test_delete_takes_a_damaged_search_but_not_a_later_format_or_a_namesake(tmp_path):
    (store := finished(tmp_path, "a")).put("search.json", b'{"format": 99}')
    with pytest.raises(UpgradeError):
        delete_search(store)
    store.put("search.json", b"{")
    assert delete_search(store)["left"] == []
    with pytest.raises(InputError, match="there is no search at"):
        delete_search(open_store(stored(tmp_path / "site", {"search.json": '{"index": []}'})))


def test_a_deletion_that_is_cut_short_anywhere_passes_for_no_search_and_can_be_finished(root, monkeypatch):
    store = finished(root, "a")
    delete = type(store).delete
    while len(store.keys("")) > 1:
        calls = count()

        def delete_one(self, key, calls=calls):
            if next(calls):
                raise KeyboardInterrupt
            delete(self, key)

        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            patched.setattr(type(store), "delete", delete_one)
            delete_search(store)
        assert [row["state"] for row in list_searches(root)] == ["half-deleted"]
        for use in (lambda: api.Search(store.location), lambda: begun(root, "a")):
            with pytest.raises(InputError, match="is half deleted; run `nasflow delete`"):
                use()
    delete_search(store)
    assert store.keys("") == []


def test_delete_works_on_a_full_disk(tmp_path, monkeypatch):
    store, put = finished(tmp_path, "a"), FolderStore.put

    def put_if_there_is_room(self, key, data):
        if self.get("data/train.safetensors"):
            raise StoreError("No space left on device")
        assert data == TOMBSTONE
        put(self, key, data)

    monkeypatch.setattr(FolderStore, "put", put_if_there_is_room)
    delete_search(store)
    assert not store.root.exists()


def test_python_lists_compares_and_deletes_searches_whose_weights_differ(tmp_path):
    finished(tmp_path, "a", class_weights={"1": 2}), finished(tmp_path, "b", class_weights={"1": 3})
    reasons = api.compare(search := api.Search(tmp_path / "a"), tmp_path / "b")["reasons"]
    assert reasons == ["the searches weigh their mistakes differently"]
    assert search.delete()["left"] == []
    assert [row["name"] for row in api.list_searches(tmp_path)] == ["b"]
