"""Searches as releases stored them. The fixtures are never regenerated."""

import json
import shutil

import pytest

from nasflow.engines.worker import Worker
from nasflow.search.journal import Journal
from nasflow.search.records import FORMAT, read_manifest
from nasflow.search.status import trial_rows
from nasflow.specfile import load_spec
from nasflow.store import open_store
from tests.helpers import ROOT, Simulation


@pytest.fixture(params=sorted((ROOT / "tests/fixtures").glob("format-*")), ids=lambda path: path.name)
def released(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(request.param, tmp_path / "copy")


def part_of(now, then):
    """`now` without the keys that later releases added."""
    if isinstance(then, dict):
        return {key: part_of(now[key], value) for key, value in then.items()}
    return [part_of(*pair) for pair in zip(now, then, strict=True)] if isinstance(then, list) else now


def test_it_opens_whole(released):
    expected = json.loads((released / "trials.json").read_text())
    assert part_of(trial_rows(Journal(open_store(str(released / "search")))), expected) == expected


def test_it_resumes_to_the_end(released):
    before = json.loads((released / "trials.json").read_text())
    resumed = Simulation(released / "search", load_spec(str(released / "spec.yaml")))
    worker = Worker(resumed.store)
    while tickets := resumed.controller.step():
        for ticket in tickets:
            worker.work(ticket, 1, lambda point: None)
    rows = trial_rows(resumed.journal)
    done = [row for row in before if row["state"] != "running"]
    assert part_of([rows[row["id"]] for row in done], done) == done
    children = 7 * len(resumed.manifest.strategies)
    assert [row["state"] for row in rows if row["stage"] == "search"] == ["succeeded"] * children
    assert resumed.ledger.ending.final is not None
    assert read_manifest(resumed.store).format == FORMAT
