"""The winner diverges in its final training."""

import pytest

import nasflow
from nasflow.engines.kubeflow.rounds import loop_round_count
from nasflow.engines.kubeflow.steps import finish_search
from nasflow.errors import NasflowError
from nasflow.records.trial import Result
from nasflow.search.selection.ranking import ranked_architectures
from tests.helpers import Simulation, command, made_up_result, make_spec

KEYS = {"strategies": ["random"], "budget": {"children": 6}}
SPEC = make_spec(**KEYS, final={"lr": 1})


def diverging(when):
    def train(trial):
        if trial.is_final and when(trial):
            return Result(state="failed", error="diverged: the loss was nan", diverged=True)
        return made_up_result(trial).model_copy(update={"params": 1})

    return train


def finals(search):
    """The rank in the search, and the learning rate, of each final training."""
    ranked = [each.trial.canonical for each in ranked_architectures(search.ledger, search.manifest.metric)]
    return [(ranked.index(trial.canonical), trial.training["lr"]) for trial in search.ledger.trials if trial.is_final]


def test_the_winner_is_retried_at_lower_rates_within_a_pipelines_rounds(tmp_path):
    search = Simulation(tmp_path, SPEC)
    rounds = loop_round_count(search.manifest, search.ledger)
    ledger = search.finish(diverging(lambda trial: trial.training["lr"] > 0.2), fresh=True)
    assert (finals(search), ledger.winner.training["lr"]) == ([(0, 1), (0, 0.3), (0, 0.1)], 0.1)
    assert len(search.rounds) <= rounds
    assert "diverged at lr 1, then 0.3, so it was tried again at a lower rate" in command("status", tmp_path)


@pytest.mark.parametrize("fresh", [False, True])
def test_the_runner_up_takes_over_and_status_and_the_report_say_so(tmp_path, fresh):
    search = Simulation(tmp_path / "search", SPEC)
    ledger = search.finish(diverging(lambda trial: trial.canonical == search.ledger.trials[6].canonical), fresh)
    assert (finals(search), ledger.winner) == ([(0, 1), (0, 0.3), (0, 0.1), (1, 1)], ledger.trials[-1])
    note = f"of {ledger.trials[6].genotype} diverged at lr 1, then 0.3, then 0.1, so the runner-up took its place"
    (opened := nasflow.Search(tmp_path / "search")).report(tmp_path / "report.html")
    assert opened.status()["notes"] == [f"the final training {note}"]
    assert note in (tmp_path / "report.html").read_text()


def test_if_the_runners_up_diverge_too_the_run_ends_and_the_next_starts_from_the_best(tmp_path):
    search = Simulation(tmp_path, SPEC)
    assert search.finish(diverging(bool)).ending.error.startswith("the final training failed: diverged")
    assert [rank for rank, _ in finals(search)] == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    (again := Simulation(tmp_path, make_spec(**KEYS, final={"lr": 0.01}))).finish()
    assert finals(again)[9:] == [(0, 0.01)]


def test_a_pipeline_that_runs_out_of_rounds_says_to_resubmit(tmp_path):
    search = Simulation(tmp_path, SPEC)
    for _ in range(loop_round_count(search.manifest, search.ledger)):
        search.round(diverging(bool), fresh=True)
    with pytest.raises(NasflowError, match="resubmit to continue"):
        finish_search(str(tmp_path), search.journal.head.run)
    assert Simulation(tmp_path, SPEC).finish().winner


def test_a_front_replaces_its_teacher(tmp_path):
    keys = {"objectives": ["score", "params"], "final": {"teacher": "front"}, "budget": {"children": 16}}
    search = Simulation(tmp_path, make_spec(strategies=["random"], **keys))

    def is_first(trial):
        return trial.canonical == next(each for each in search.ledger.trials if each.is_final).canonical

    ledger = search.finish(lambda t: diverging(is_first)(t).model_copy(update={"model": f"kept/{t.id}"}))
    teacher, *students = (ledger.trials[id] for id in sorted(ledger.ending.winners))
    assert not is_first(teacher) and students
    assert {student.teacher.name for student in students} == {teacher.canonical}
