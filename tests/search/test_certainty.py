"""What a winner's score stands beside: the constant answer, the stock network, and an interval that knows groups."""

import numpy as np
import pytest

import nasflow
from nasflow.records.trial import STOCK, Result
from nasflow.search.selection.certainty import leads
from nasflow.targets.confusion import Confusion, numbered_groups
from nasflow.views.terminal import status as views
from tests.data.pictures import pictures
from tests.helpers import Simulation, make_spec, stored, trained

# The test split has 6 bad and 4 good images, although most training images are good.
CELLS = [(0, 0, 3), (0, 1, 3), (1, 1, 4)]


@pytest.mark.parametrize(
    ("keys", "test", "constant", "is_beaten"),
    [
        ({}, 0.7, 0.4, True),
        ({}, 0.4, 0.4, False),
        ({"metric": "balanced_accuracy"}, 0.75, 0.5, True),
        ({"confusion_costs": {"bad": {"good": 10}}}, -2, 0.6, False),
    ],
)
def test_the_constant_answer_is_chosen_on_the_training_split(tmp_path, keys, test, constant, is_beaten):
    source = stored(tmp_path / "photos", pictures("bad/{}.png") | pictures("good/{}.png", count=20))
    result = Result(state="succeeded", score=0.5, test=test, confusion=CELLS, params=1)
    Simulation(tmp_path / "search", make_spec(data={"source": source}, **keys), "1").finish(lambda _: result)
    status = nasflow.Search(tmp_path / "search").status()
    assert status["constant"] == pytest.approx(constant)
    shown = f"{1 - constant:.3g}" if "confusion_costs" in keys else f"{constant:.2%}"  # Costs are shown as a cost.
    assert f"constant    test {shown}" in views.status(status)
    assert ("warning: the model does not beat the constant answer" in views.status(status)) != is_beaten


def test_the_constant_answer_for_text_is_the_tokens_frequencies(tmp_path):
    source = stored(tmp_path / "text", {"train.txt": "a b c\n" * 500})
    Simulation(tmp_path / "search", make_spec(data={"source": source}), "lstm").finish(
        lambda _: Result(state="succeeded", score=5, test=5)
    )
    status = nasflow.Search(tmp_path / "search").status()
    assert status["constant"] == pytest.approx(4, abs=0.01) and "does not beat" in status["warnings"][0]


def test_the_winner_leads_the_stock_network_unless_it_is_that_network(tmp_path):
    search = Simulation(tmp_path, make_spec(), "1")
    ledger = search.finish(lambda _: Result(state="succeeded", score=0.9, test=0.9))
    ledger.trials.append(ledger.winner.model_copy(update={"id": 1, "is_stock": True, "strategy": STOCK}))
    ledger.results[1] = Result(state="succeeded", score=0.7, test=0.7)
    (lead,) = leads(search.manifest, ledger)
    assert (lead["over"], lead["split"], lead["lead"]) == ("stock", "test", pytest.approx(0.2))
    ledger.last_winners = [1]
    assert not [*leads(search.manifest, ledger)]


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy"])
def test_an_interval_counts_groups_and_not_their_photos(metric):
    """Of 30 clips with 20 frames each, 21 are wholly right, so the interval is near Wilson's for 21 of 30."""
    clips = np.arange(600) // 20
    labels = clips % 2
    predicted = np.where(clips < 21, labels, 1 - labels)
    grouped = Confusion.of(labels, predicted, 2, numbered_groups([*map(str, clips)]))
    assert grouped.interval(metric) == pytest.approx((0.52, 0.83), abs=0.025)
    assert grouped.cells() == Confusion.of(labels, predicted, 2).cells()
    assert grouped.matrix().tolist() == [[220, 80], [100, 200]]
    assert Confusion.of(labels[:80], labels[:80], 2, clips[:80].tolist()).interval(metric)[0] < 0.6


def test_the_status_the_report_the_card_and_evaluate_agree(tmp_path):
    clips = [f"{label}/{label}{clip}/{{}}.png" for label in ("cat", "dog") for clip in range(6)]
    source = stored(tmp_path / "photos", pictures(*clips, count=8))
    ledger = trained(tmp_path / "search", make_spec(data={"source": source}, final={"epochs": 1}), "1", 3).ledger
    search = nasflow.Search(tmp_path / "search")
    status, card = search.status(), search.export(tmp_path / "model")
    interval = status["winner"]["test_interval"]
    assert interval != [*Confusion.from_cells(ledger.results[0].confusion, 2).interval("accuracy")]
    assert nasflow.evaluate(tmp_path / "model", source, split="test")["score_interval"] == interval
    assert card["scores"]["constant"] == status["constant"] == 1 / 3  # One of the three test clips shows that class.
    assert card["warnings"] == status["warnings"] and "stays in one split" in card["warnings"][-1]
    search.report(tmp_path / "report.html")
    assert "The constant answer, which ignores the input, has 33.33%" in (tmp_path / "report.html").read_text()
