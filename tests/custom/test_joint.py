"""`space.decisions` in the built-in spaces."""

import pytest

import nasflow
from nasflow.errors import InputError
from tests.helpers import Simulation, make_spec, stored, trained

RATE = {"training.lr": {"low": 1e-3, "high": 0.1, "log": True}}


@pytest.mark.parametrize(
    "space", [{"kind": "genetic"}, {"kind": "macro", "depth": 2, "grow_every": 3}, {"kind": "cell"}], ids=str
)
def test_every_strategy_tunes_the_rate_with_the_network_and_the_final_training_keeps_it(tmp_path, space):
    source = (
        stored(tmp_path, {"corpus.txt": "a b c d\n" * 500}) + "/corpus.txt" if space["kind"] == "cell" else "digits"
    )
    strategies = [{"kind": "surrogate", "warmup": 2}, "rl", "ga", {"kind": "evolution", "warmup": 2}, "random"]
    spec = make_spec(
        data={"source": source},
        space=space | {"decisions": RATE},
        strategies=strategies,
        budget={"children": 7, "parallel": 10},
    )
    ledger = Simulation(tmp_path / "store", spec).finish(fresh=True)
    assert all(trial.training["lr"] == trial.choices["training.lr"] for trial in ledger.trials)
    assert len({trial.training["lr"] for trial in ledger.trials}) > 25
    assert len({trial.canonical.partition(";")[0] for trial in ledger.trials}) > 15
    nasflow.Search(tmp_path / "store").report(tmp_path / "report.html")
    assert Simulation(tmp_path / "store", spec).ledger == ledger


def test_a_limit_shrinks_the_widths_and_leaves_the_rate(tmp_path):
    space = {"kind": "genetic", "nodes": [2, 3], "decisions": {"widths": {"low": 2, "high": 200}} | RATE}
    search = Simulation(tmp_path, make_spec(space=space, strategies=["random"], limits={"params": 30_000}))
    trials = search.finish().trials
    sizes = [search.manifest.size(trial.canonical)["params"] for trial in trials]
    assert max(sizes) <= 30_000 and max(sizes) > 5 * min(sizes)
    assert list(trials[0].choices) == ["widths.0", "widths.1", "training.lr"]
    assert sum(trial.training["lr"] == 1e-3 for trial in trials) < 2


def test_chosen_widths_are_trained_and_exported(tmp_path):
    space = {"kind": "genetic", "decisions": {"widths": [[3, 5, 7], [4, 4, 4]]} | RATE}
    trained(tmp_path, make_spec(space=space, final={"epochs": 1}), "genet-1;widths=[3,5,7],training.lr=0.02", steps=3)
    search = nasflow.Search(tmp_path)
    model = search.load_model()
    assert [getattr(model, f"layer{stage}_in")[0].out_channels for stage in (1, 2, 3)] == [3, 5, 7]
    assert search.status()["winner"]["training"]["lr"] == 0.02


def test_a_child_is_never_stopped_at_its_own_last_epoch(tmp_path):
    space = {"kind": "genetic", "decisions": {"training.epochs": [1, 3, 12]}}
    ledger = Simulation(tmp_path, make_spec(space=space, strategies=["random"], early_stopping=True)).finish()
    rungs = {trial.training["epochs"]: list(trial.cutoffs) for trial in ledger.trials if trial.is_child}
    assert rungs == {1: [], 3: [1], 12: [1, 3, 9]}


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ({"decisions": RATE}, "needs a `kind`"),
        ({"kind": "macro", "decisions": {"widths": [8]}}, "the macro space cannot search 'widths'"),
        ({"kind": "genetic", "decisions": {"widths.3": [8]}}, "widths.0 to widths.2"),
        ({"kind": "genetic", "decisions": {"widths": [[8]]}}, "1 values for 3 stages"),
        ({"kind": "genetic", "decisions": {"widths": [0.5]}}, "whole numbers"),
        ({"kind": "genetic", "decisions": {"training.optimiser": ["sgd", "adam"]}}, "must set lr too"),
        ({"kind": "genetic", "decisions": {"training.unroll": [5]}}, "training.unroll does not apply to images"),
    ],
)
def test_a_decision_that_the_space_cannot_honour_is_refused(tmp_path, space, cause):
    with pytest.raises(InputError, match=cause):
        Simulation(tmp_path, make_spec(space=space))
