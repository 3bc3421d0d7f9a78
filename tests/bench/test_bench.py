import json
from itertools import product
from statistics import fmean
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from nasflow.bench import regret as simulation
from nasflow.bench.regret import front_regret, measure, simulate
from nasflow.bench.table import Entry, Table, read_table
from nasflow.cli import app
from nasflow.errors import InputError
from nasflow.search.controller import Controller
from nasflow.spaces.decisions import Decision
from nasflow.spec.budget import Budget
from nasflow.strategies.evolution import EvolutionSettings
from nasflow.strategies.ga import GaSettings
from nasflow.strategies.random import RandomSettings
from nasflow.strategies.surrogate.settings import SurrogateSettings
from tests.helpers import command


def table_of(*entries):
    return Table(
        columns=[Decision("only", len(entries), 0)],
        entries={str(at): entry for at, entry in enumerate(entries) if entry},
    )


@pytest.fixture
def bench(tmp_path):
    rows = [f"{a},{b},{10 * a + b}" for a, b in product(range(4), repeat=2) if (a, b) != (0, 0)]
    (path := tmp_path / "table.csv").write_text("\n".join(["op_a,op_b,acc", *rows]))

    def run(*arguments):
        given = ["bench", path, "--decisions=op_*", "--score=acc", "--seeds=4", *arguments]
        return CliRunner().invoke(app, list(map(str, given)), catch_exceptions=False).stdout

    return run


def test_json_has_a_row_for_each_strategy_and_a_spent_space_has_no_regret(bench):
    named = "{kind: ga, name: small, population: 2}"
    rows = json.loads(bench("--strategy", "surrogate", "--strategy", named, "random", "--budget=20", "--json"))
    assert [(row["strategy"], row["children_mean"]) for row in rows] == [
        ("surrogate", 16),
        ("small", 20),
        ("random", 20),
    ]
    assert [rows[0][key] for key in ("regret_mean", "regret_stderr", "failed_mean", "best")] == [0, 0, 1, 33]


def test_the_text_and_the_plot_name_every_strategy(bench, tmp_path):
    text = bench("--strategy", "random", "{kind: ga, name: a<b}", "--budget=3", "--plot", tmp_path / "regret.svg")
    assert [line.split()[0] for line in text.splitlines()[2:]] == ["strategy", "random", "a<b"]
    drawing = ElementTree.parse(tmp_path / "regret.svg")
    assert {"random", "a<b"} < {text.text for text in drawing.findall(".//{*}text")}
    bands = [path.get("d") for path in drawing.findall(".//{*}path") if path.get("opacity") == "0.18"]
    assert [band.count("L") + 1 for band in bands] == [6, 6]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("surogate", "did you mean 'surrogate'"),
        ("{kind: ga, size: 3}", "unknown key 'size'"),
        ("--budget=0", "budget.children"),
        ("--seeds=0", "--seeds must be"),
        ("--plot=regret.png", "ends in .svg"),
    ],
)
def test_bad_arguments(bench, argument, message):
    with pytest.raises(InputError, match=message):
        bench("--strategy=random", argument)


def test_regret_is_in_the_scores_units_and_a_search_with_no_success_has_the_worst():
    table = table_of(Entry(-7, (-7,), 1), Entry(-2, (-2,), 1), None)
    result = measure(table, RandomSettings(), Budget(children=1), range(30))
    lost = result["regrets"].count(5) / 30
    assert set(result["regrets"]) == {0, 5}
    assert 0 < result["failed_mean"] < lost
    assert (result["regret_mean"], result["found_best"]) == pytest.approx((5 * lost, 1 - lost))
    assert result["regret_stderr"] == pytest.approx(5 * (lost * (1 - lost) / 29) ** 0.5)


def test_with_noise_the_lucky_child_wins_and_is_judged_by_its_mean():
    table = table_of(Entry(4, (0, 8), 1), Entry(5, (5, 5), 1))
    assert set(measure(table, EvolutionSettings(), Budget(children=2), range(12))["regrets"]) == {0, 1}


@pytest.mark.parametrize(
    ("mode", "parallel", "ends"), [("async", 1, {13}), ("async", 2, {10, 11}), ("rounds", 2, {11})]
)
def test_the_clock_waits_for_a_straggler_only_in_rounds(mode, parallel, ends):
    table = table_of(*(Entry(1, (1,), seconds) for seconds in (10, 1, 1, 1)))
    budget = Budget(children=4, parallel=parallel, mode=mode)
    assert {simulate(table, EvolutionSettings(), budget, seed)[-1].clock for seed in range(12)} == ends


def test_leaving_the_state_unsaved_changes_nothing(monkeypatch):
    search = (table_of(*(Entry(at, (at,), at) for at in range(9))), GaSettings(), Budget(children=20, mode="async"), 0)
    unsaved = simulate(*search)
    monkeypatch.setattr(simulation, "Controller", lambda plan, journal, **_: Controller(plan, journal))
    assert simulate(*search) == unsaved


def test_on_nas_bench_201_surrogate_is_far_ahead_of_random(real_data):
    if not (path := real_data / "nas/nats_tss_cifar100.csv").exists():
        pytest.skip("NASFLOW_TEST_DATA has no nas/ folder")
    table = read_table(path, ["edge_*"], "val_acc")
    assert (len(table.entries), round(table.best, 2)) == (15_625, 73.49)
    surrogate, random = (
        measure(table, s, Budget(children=50), range(5)) for s in (SurrogateSettings(), RandomSettings())
    )
    assert surrogate["regret_mean"] < random["regret_mean"] / 3


def test_front_regret_averages_the_gaps_at_the_deciles_of_the_cost():
    table = table_of(*(Entry(score, (score,), 1, cost) for cost, score in enumerate(range(50, 61))))
    # The limits are 1 to 10. Row 4 is too costly for the first three, where the worst score, 50, counts.
    assert front_regret(table, ["4"]) == pytest.approx((1 + 2 + 3 + 0 + 1 + 2 + 3 + 4 + 5 + 6) / 10)
    assert front_regret(table, table.entries) == 0


def test_surrogate_finds_more_of_the_front_when_it_is_given_the_costs(tmp_path):
    rows = [(*row, sum(row) + 3 * (row[0] == row[1]) + 2 * row[2], 1 + sum(row)) for row in product(range(4), repeat=5)]
    (path := tmp_path / "table.csv").write_text("\n".join(["a,b,c,d,e,acc,ms", *(",".join(map(str, r)) for r in rows)]))
    given = ["bench", path, "--decisions=?", "--score=acc", "--cost=ms", "--seeds=3", "--budget=25", "--json"]
    aware, random = json.loads(command(*given, "--strategy", "surrogate", "random"))
    blind, costed = read_table(path, ["?"], "acc"), read_table(path, ["?"], "acc", cost="ms")
    searches = (simulate(blind, SurrogateSettings(), Budget(children=25, parallel=1), seed) for seed in range(3))
    blind_regret = fmean(front_regret(costed, [child.trial.canonical for child in each]) for each in searches)
    assert aware["front_regret_mean"] < min(random["front_regret_mean"], blind_regret) / 2
