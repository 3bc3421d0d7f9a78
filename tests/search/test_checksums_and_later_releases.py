import json
import shutil

import pytest
from pydantic import RootModel

import nasflow
from nasflow.data.prepared.split_files import read_split
from nasflow.errors import DamagedError, StoreError, UpgradeError
from nasflow.records.checksums import CHECKSUM, is_damaged
from nasflow.records.storage import write_record
from nasflow.search.controller import Controller
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import read_manifest
from nasflow.store import open_store
from tests.helpers import Simulation, make_spec, trained

SPEC = make_spec(
    data={"source": "digits", "limit": 64},
    space={"nodes": [2]},
    strategies=[{"kind": "rl", "batch": 2}],
    budget={"children": 1},
    final={"epochs": 1},
)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("finished"), SPEC).store.location


@pytest.fixture
def store(finished, tmp_path):
    return open_store(str(shutil.copytree(finished, tmp_path / "copy")))


def flipped(content, at=-9):
    changed = bytearray(content)
    changed[at] ^= 1
    return bytes(changed)


def test_every_stored_object_notices_a_flipped_bit(store):
    folders = {key.split("/")[0] for key in store.keys("")}
    assert folders == {"data", "journal", "search.json", "snapshots", "strategies", "trials", "weights"}
    for content in map(store.get, store.keys("")):
        assert not is_damaged(content)
        start = CHECKSUM.match(content).start(1)
        assert all(is_damaged(flipped(content, at)) for at in range(start, len(content), len(content) // 20))


@pytest.mark.parametrize(
    ("folder", "read"),
    [
        ("weights", lambda store: nasflow.Search(store.location).load_model()),
        ("data", lambda store: read_split(store, "train")),
        ("strategies", lambda store: Controller(read_manifest(store), Journal(store))),
    ],
)
def test_damaged_tensors_are_named_and_not_used(store, folder, read):
    for key in store.keys(folder):
        store.put(key, flipped(store.get(key)))
    with pytest.raises(StoreError, match=f"{folder}/.* is missing or damaged"):
        read(store)


def rewrite(store, key, change):
    """As a later release would write it, with a sound checksum."""
    record = json.loads(store.get(key))
    del record["crc32"]
    change(record)
    write_record(store, key, RootModel(record))


@pytest.mark.parametrize(
    ("part", "value", "named"),
    [
        ("alerts", {"mail": "x"}, "unknown key 'alerts'"),
        ("training", {"mixup": 0.1}, "unknown key 'mixup'"),
        ("space", {"kind": "supernet"}, "unknown kind 'supernet'"),
        ("metric", "kappa", "metric"),
    ],
)
def test_a_search_that_uses_a_later_releases_feature_says_upgrade(store, part, value, named):
    rewrite(store, "search.json", lambda record: [record[form].update({part: value}) for form in ("spec", "given")])
    for use in (nasflow.Search, lambda location: Simulation(location, SPEC)):
        with pytest.raises(UpgradeError, match=f"{named}.*upgrade nasflow"):
            use(store.location)


def test_a_later_releases_unused_default_does_no_harm(store):
    rewrite(store, "search.json", lambda record: record["spec"]["training"].update(mixup=0))
    assert nasflow.Search(store.location).status()["state"] == "finished"


def test_a_later_releases_stage_says_upgrade_but_a_changed_byte_says_damaged(store):
    (snapshot,) = store.keys("snapshots")
    rewrite(store, snapshot, lambda record: record["ledger"]["trials"][0].update(stage="pruning"))
    with pytest.raises(UpgradeError, match="stage"):
        Journal(store)
    store.put("search.json", store.get("search.json").replace(b'"genetic"', b'"genetik"'))
    with pytest.raises(DamagedError, match="does not match its checksum"):
        read_manifest(store)
