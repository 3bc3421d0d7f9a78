import json

import numpy as np
import pytest

from nasflow.data.prepared.node_cache import VARIABLE, read_through_cache
from nasflow.search.journal.tickets import Bundle, bundled, read_result
from tests.helpers import Simulation, make_spec, nasflow


@pytest.mark.slow
def test_children_share_a_pod_and_a_retry_goes_alone(tmp_path):
    budget = {"children": 5, "parallel": 3, "per_pod": 2}
    search = Simulation(
        tmp_path / "s", make_spec(strategies=["random"], budget=budget, training={"epochs": 1, "limit": 64})
    )
    nasflow("container", "controller", tmp_path / "s", search.journal.head.run, tmp_path / "tickets")
    pair, single = map(Bundle.parse, json.loads((tmp_path / "tickets").read_text()))
    assert ([ticket.id for ticket in pair], [ticket.id for ticket in single]) == ([0, 1], [2])
    assert "trial 1, epoch 1" in nasflow("container", "train", tmp_path / "s", pair).stdout
    assert [read_result(search.store, ticket).state for ticket in pair] == ["succeeded"] * 2

    search = Simulation(tmp_path / "t", make_spec(strategies=["random"], budget=budget))
    search.round(lambda trial: None)
    assert [len(each) for each in bundled(search.controller.step(), 2, search.ledger)] == [1, 1, 1]


def test_a_node_downloads_the_data_once_and_mends_its_copy(bucket, tmp_path, monkeypatch, caplog):
    search, gets = Simulation(f"{bucket}/s", make_spec()), []
    store, get = search.store, search.store.get_file
    monkeypatch.setattr(store, "get_file", lambda key, path: gets.append(key) or get(key, path))
    expected = read_through_cache(store, "identity", "train").pixels

    def downloads():
        gets.clear()
        assert np.array_equal(read_through_cache(store, "identity", "train").pixels, expected)
        return len(gets)

    monkeypatch.setenv(VARIABLE, str(tmp_path))
    assert [downloads(), downloads()] == [1, 0]
    (copy,) = tmp_path.rglob("train.safetensors")
    copy.write_bytes(copy.read_bytes()[:-1])
    assert [downloads(), downloads()] == [1, 0]
    monkeypatch.setenv(VARIABLE, str(copy))
    assert downloads() == 1
    assert "is not used" in caplog.text
