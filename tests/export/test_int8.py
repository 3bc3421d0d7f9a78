"""An int8 file is exported only if it answers as the float model does."""

import numpy as np
import onnx
import pytest

import nasflow
from nasflow.errors import NasflowError
from nasflow.model.export import int8
from nasflow.targets.one_class import OneClass


def agreement(labels, others):
    return int8.Agreement(*OneClass(names=[*"abcd"]).agreement(np.eye(4)[labels], np.eye(4)[others]))


def test_agreement_notices_the_loss_of_a_rare_class():
    rare, even = np.repeat([0, 1], [97, 3]), np.arange(100) % 4
    assert agreement(0 * rare, rare).share == 0.97 and not agreement(0 * rare, rare).is_close
    assert agreement(np.r_[even[:95], even[:5]], even).is_close
    assert agreement(0 * rare, 0 * rare).is_close


def test_a_broken_recipe_is_passed_over_and_never_shipped(waste, tmp_path, monkeypatch):
    def recipes(runtime, whole, *_):
        model = onnx.load_from_string(whole)
        next(each for each in model.graph.initializer[::-1] if each.dims == [3]).raw_data = np.float32(
            [1000, 0, 0]
        ).tobytes()
        return [("broken", model.SerializeToString()), ("whole", whole)][:count]

    monkeypatch.setattr(int8, "int8_versions", recipes)
    monkeypatch.setattr("nasflow.runtimes.timing.TURN_SECONDS", 0.001)
    search, count = nasflow.Search(waste / "search"), 1
    compared = sum(search.status()["data"][split] for split in ("train", "validation"))
    with pytest.raises(NasflowError, match=rf"are only \d+% the same on {compared} images, so nothing was exported"):
        search.export(tmp_path, int8=True)
    assert not [*tmp_path.iterdir()]
    count = 2
    measured = search.export(tmp_path, int8=True)["int8"]
    assert (measured["recipe"], measured["agreement"]) == ("whole", 1)
