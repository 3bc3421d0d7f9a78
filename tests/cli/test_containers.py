import json

from tests.helpers import TINY, nasflow


def prepare(folder):
    outputs = [folder / "out" / name for name in ("search", "claim", "rounds")]
    nasflow("container", "prepare", "--", TINY, folder, "random", *outputs)
    return [path.read_text() for path in outputs]


def test_finish_fails_if_work_remains_and_a_resubmission_takes_over(tmp_path):
    search, first_claim, _ = prepare(tmp_path)
    assert "resubmit to continue" in nasflow("container", "finish", search, first_claim, code=1).stderr

    _, second_claim, _ = prepare(tmp_path)
    tickets = tmp_path / "tickets"
    assert "taken over" in nasflow("container", "controller", search, first_claim, tickets, code=1).stderr
    nasflow("container", "controller", search, second_claim, tickets)
    assert json.loads(tickets.read_text())[0].startswith(f"trial-0@{second_claim}")
