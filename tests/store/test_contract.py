"""One contract for the folder and for a real S3 server."""

import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from nasflow.searches.catalogue import searches_in
from nasflow.store import identity, open_store
from nasflow.store.nested import store_inside


@pytest.fixture(params=["folder", "s3"])
def root(request, tmp_path):
    return str(tmp_path) if request.param == "folder" else request.getfixturevalue("bucket")


@pytest.fixture
def store(root):
    return open_store(f"{root}/runs/Größe 100% #1?+")


@pytest.mark.parametrize("size", [0, 1, 6 * 2**20])
def test_what_is_put_is_got(store, size):
    content = os.urandom(size)
    store.put("a/b.bin", b"earlier")
    store.put("a/b.bin", content)
    assert store.get("a/b.bin") == content


def test_a_large_object_passes_in_chunks_and_through_a_file(store, tmp_path):
    chunks = [os.urandom(size) for size in (3, 0, 6 * 2**20, 1)]
    store.put_chunks("large", lambda: chunks, sum(map(len, chunks)))
    assert store.get_file("large", tmp_path / "new/copy")
    assert (tmp_path / "new/copy").read_bytes() == b"".join(chunks)
    assert not store.get_file("absent", tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_what_is_absent_is_none_and_may_be_deleted(store):
    assert store.get("a/b") is None
    assert store.keys("a") == []
    store.put("a/b", b"1")
    assert store.get("a") is None
    store.delete("a/b")
    store.delete("a/b")
    assert store.get("a/b") is None
    assert store.keys("") == []


def test_keys_are_sorted_and_keep_to_their_folder(store):
    for key in ["a/2", "a/10", "a/deep/é +1", "ab/1", "top"]:
        store.put(key, b"")
    open_store(store.location + "-neighbour").put("a/3", b"")
    assert store.keys("a") == ["a/10", "a/2", "a/deep/é +1"]
    assert store.keys("") == ["a/10", "a/2", "a/deep/é +1", "ab/1", "top"]


def test_its_location_opens_it_again(store):
    store.put("key", b"value")
    assert open_store(store.location).get("key") == open_store(store.location + "/").get("key") == b"value"


def test_a_reader_never_sees_half_an_object(store):
    versions = [bytes([number]) * 300_000 for number in range(15)]
    store.put("a/key", versions[0])
    with ThreadPoolExecutor() as threads:
        writing = threads.submit(lambda: [store.put("a/key", version) for version in versions])
        while not writing.done():
            assert versions.count(store.get("a/key")) == 1
            assert store.keys("a") == ["a/key"]
        writing.result()


def with_six_methods(store):
    names = ("location", "get", "put", "get_file", "put_chunks", "keys", "delete")
    return SimpleNamespace(**{name: getattr(store, name) for name in names})


def test_searches_are_found_without_listing_their_objects(store, monkeypatch):
    assert searches_in(store) == []
    for key in ["b/search.json", "a-1/search.json", "a/search.json", "a/x/search.json", "notes/deep/search.json", "f"]:
        store.put(key, b"")
    assert searches_in(with_six_methods(store)) == ["a", "a-1", "b"]
    listed, keys = [], type(store).keys
    monkeypatch.setattr(type(store), "keys", lambda self, at: listed.append(f"{self.location}/{at}") or keys(self, at))
    assert searches_in(store) == ["a", "a-1", "b"]
    assert listed == [f"{store.location}/notes/snapshots"], "only a folder with no manifest is searched for a claim"


@pytest.mark.parametrize("wrap", [with_six_methods, lambda store: store])
def test_a_store_inside_another_is_the_store_at_its_location(store, wrap):
    store.put("ab/key", b"")
    inside = store_inside(wrap(store), "a")
    inside.put("deep/key", b"value")
    assert inside.keys("") == inside.keys("deep") == ["deep/key"]
    assert inside.get("deep/key") == open_store(inside.location).get("deep/key") == b"value"
    assert identity(store_inside(store, "a")) == identity(open_store(inside.location))
