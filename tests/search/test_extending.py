"""Giving a finished search a longer final training or a larger grid, and judging its winner's leads."""

import io

import pytest

import nasflow
from nasflow.common.wording import wrapped
from nasflow.errors import InputError
from nasflow.records.trial import Result
from nasflow.search.journal.journal import Journal
from nasflow.search.selection.ranking import best_model
from nasflow.search.status import search_status
from nasflow.search.weights import checkpoint_key
from nasflow.views.terminal import status as views
from tests.data.pictures import pictures
from tests.helpers import Simulation, make_spec, stored

KEYS = {"strategies": ["random"], "budget": {"children": 3}, "grid": {"lr": [0.01, 0.02]}, "final": {"epochs": 4}}


def by_rate(trial):
    """The best rate is 0.05."""
    score = 0.9 - abs(trial.training["lr"] - 0.05) - trial.child / 1000 * trial.is_search
    return Result(state="succeeded", score=score, test=score if trial.is_final else None, train_seconds=1)


def added_by(location, fresh=False, **changes):
    """Finish a search, change its spec, and return the trials that the change adds."""
    before = len(Simulation(location, make_spec(**KEYS | {"baseline": "baseline" in changes})).finish(by_rate).trials)
    ledger = Simulation(location, make_spec(**KEYS | changes)).finish(by_rate, fresh)
    assert ledger.winner.id == max(trial.id for trial in ledger.trials if trial.strategy == "final")
    assert len(Simulation(location, make_spec(**KEYS | changes)).finish(by_rate).trials) == len(ledger.trials)
    return [(trial.strategy, trial.training["lr"], trial.training["epochs"]) for trial in ledger.trials[before:]]


@pytest.mark.parametrize("fresh", [False, True])
@pytest.mark.parametrize(
    ("changes", "added"),
    [
        ({"final": {"epochs": 9}}, [("final", 0.02, 9)]),
        ({"final": {"epochs": 9}, "baseline": True}, [("final", 0.02, 9), ("baseline", 0.02, 9)]),
        ({"grid": {"lr": [0.001, 0.01, 0.02]}}, [("grid", 0.001, 5)]),
        ({"grid": {"lr": [0.05, 0.02, 0.01]}}, [("grid", 0.05, 5), ("final", 0.05, 4)]),
        ({"grid": {"epochs": [5, 6], "lr": [0.01, 0.02]}}, [("grid", 0.01, 6), ("grid", 0.02, 6)]),
    ],
)
def test_only_the_new_work_is_done(tmp_path, changes, added, fresh):
    assert added_by(tmp_path, fresh, **changes) == added


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"final": {"epochs": 3}}, "final.epochs was 4 and may only grow"),
        ({"final": {}}, "final.epochs was 4 and may only grow"),
        ({"grid": {"lr": [0.01, 0.05]}}, r"grid.lr was \[0.01, 0.02\] and may only gain values"),
        ({"grid": {}}, "may only gain values"),
        ({"final": {"epochs": 9, "lr": 0.5}}, "final.lr was unset and is now 0.5"),
    ],
)
def test_a_change_that_would_lose_work_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        added_by(tmp_path, **changes)


@pytest.mark.parametrize(("gap", "within_noise"), [(0.03, True), (0.09, False)])
def test_a_lead_within_the_noise_is_called_so(tmp_path, gap, within_noise):
    """The digits have under 400 images in each held-out split, so the noise at 80% is about 6 points."""

    def train(trial):
        score = 0.8 - gap * (trial.is_baseline or (trial.is_search and trial.child > 0))
        return Result(state="succeeded", score=score, test=score if trial.is_final else None, params=1)

    search = Simulation(tmp_path, make_spec(**KEYS, baseline=True))
    search.finish(train)
    status = search_status(search.manifest, search.journal)
    assert [(each["over"], each["split"], each["lead"], each["within_noise"]) for each in status["leads"]] == [
        ("runner-up", "validation", pytest.approx(gap), within_noise),
        ("baseline", "test", pytest.approx(gap), within_noise),
    ]
    assert views.status(status).count("which is within the noise") == 2 * within_noise


@pytest.mark.parametrize(
    ("keys", "warns"), [({}, True), ({"metric": "balanced_accuracy"}, False), ({"class_weights": "balanced"}, False)]
)
def test_imbalance_gets_advice_only_until_it_is_taken(tmp_path, keys, warns):
    source = stored(tmp_path / "photos", pictures("cat/{}.png", count=40) | pictures("dog/{}.png", count=8))
    spec = make_spec(data={"source": source}, **keys)
    for warnings in (Simulation(tmp_path / "s", spec).manifest.task.warnings, nasflow.inspect_data(spec)["warnings"]):
        assert any("consider" in each for each in warnings) == warns


def test_a_terminal_gets_lines_that_break_between_words(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    stream, text = io.StringIO(), "winner  0-00|1-00-001 within-the noise\n\nend"
    assert wrapped(text, stream) == text
    stream.isatty = lambda: True
    assert wrapped(text, stream) == "winner\n  0-00|1-00-001\n  within-the noise\n\nend"


@pytest.mark.parametrize("fresh", [False, True])
@pytest.mark.parametrize("final", [{"epochs": 4}, {}])
@pytest.mark.parametrize(
    "changes", [{"final": {"epochs": 4000}}, {"grid": {"lr": [0.01, 0.02, 0.05]}}, {"baseline": True}]
)
def test_the_winner_stands_until_an_extension_ends_and_the_first_command_withdraws_it(tmp_path, changes, final, fresh):
    keys = KEYS | {"final": final}
    Simulation(tmp_path, make_spec(**keys)).finish(by_rate)
    before = nasflow.Search(tmp_path).status()
    longer = Simulation(tmp_path, make_spec(**keys | changes))
    (ticket,) = longer.round(lambda _: None)
    longer.store.put(checkpoint := checkpoint_key(ticket.id, ticket.attempt), b"weights")
    assert nasflow.Search(tmp_path).status()["winner"] == before["winner"]
    assert best_model(Journal(longer.store).ledger, longer.manifest.metric).id == before["winner"]["trial"]
    Simulation(tmp_path, make_spec(**keys))  # This run is killed before its first step.
    assert Simulation(tmp_path, make_spec(**keys)).round(by_rate, fresh) == []
    after = nasflow.Search(tmp_path).status()
    assert after == before | {"stage": after["stage"]}
    assert nasflow.Search(tmp_path).trials()[-1]["state"] == "withdrawn"
    assert longer.store.get(checkpoint) is None
    again = Simulation(tmp_path, make_spec(**keys | changes)).finish(by_rate, fresh)
    assert again.winner and again.trials[ticket.id + 1].training == again.trials[ticket.id].training


def test_a_failed_extension_leaves_the_winner_and_can_be_withdrawn(tmp_path):
    winner = Simulation(tmp_path, make_spec(**KEYS)).finish(by_rate).winner
    Simulation(tmp_path, make_spec(**KEYS | {"final": {"epochs": 9}})).finish(
        lambda _: Result(state="failed", error="x")
    )
    status = nasflow.Search(tmp_path).status()
    assert (status["state"], status["winner"]["trial"]) == ("failed", winner.id)
    search = Simulation(tmp_path, make_spec(**KEYS))
    assert (search.round(), search.ledger.winner) == ([], winner)


def test_an_unfinished_extension_is_withdrawn_no_further_than_the_finished_search(tmp_path):
    Simulation(tmp_path, make_spec(**KEYS)).finish(by_rate)
    Simulation(tmp_path, make_spec(**KEYS | {"budget": {"children": 900}})).round(lambda _: None)
    with pytest.raises(InputError, match=r"budget.children was 3 and may only grow"):
        Simulation(tmp_path, make_spec(**KEYS | {"budget": {"children": 2}}))
    ledger = Simulation(tmp_path, make_spec(**KEYS)).finish(by_rate)
    assert ledger.winner and len(ledger.trials) < 20


def test_a_first_grid_must_let_the_winners_own_settings_compete(tmp_path):
    Simulation(tmp_path, make_spec(), "1").finish(by_rate)
    with pytest.raises(InputError, match=r"grid.lr must list the winner's own 0.03 too"):
        Simulation(tmp_path, make_spec(grid={"lr": [1e-6]}), "1")
    assert Simulation(tmp_path, make_spec(grid={"lr": [1e-6, 0.03]}), "1").finish(by_rate).winner.id == 0


def test_a_narrow_test_interval_does_not_narrow_the_noise_among_weaker_children(tmp_path):
    def train(trial):
        tested = {"test": 1, "test_interval": (0.99, 1)} if trial.is_final else {}
        return Result(state="succeeded", score=0.6 - 0.05 * (trial.child > 0), params=1, **tested)

    search = Simulation(tmp_path, make_spec(**KEYS, metric="balanced_accuracy"))
    search.finish(train)
    assert search_status(search.manifest, search.journal)["leads"][0]["within_noise"]
