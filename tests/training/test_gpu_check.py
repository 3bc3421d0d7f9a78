import json
import os

import pytest

from benchmarks.gpu_check import __main__ as check
from benchmarks.gpu_check.verdicts import lead, problems


@pytest.mark.parametrize(
    ("leads", "verdict"),
    [
        ([0.001, -0.002, 0.0, 0.002], "as accurate"),
        ([-0.03, -0.02, -0.025, -0.03], "less accurate"),
        ([0.03, -0.04, 0.02, -0.01], "undecided"),
        ([0.0, 0.0], "undecided"),
    ],
)
def test_accuracy_is_decided_by_the_interval_of_the_lead(leads, verdict):
    assert lead([0.5 + each for each in leads], [0.5] * len(leads))["verdict"] == verdict


def test_a_failure_a_fallback_and_an_unfinished_part_are_problems():
    tests = [{"test": "a", "outcome": "failed", "error": "FAILED"}, {"test": "b", "outcome": "passed", "error": False}]
    parts = {
        "tests": {"state": "out of time", "rows": tests},
        "searches": {"state": "finished", "rows": [{"search": "macro", "error": "trial 1\nerror: no room"}]},
        "cells": {"state": "finished", "rows": [{"side": "nasflow", "step_seconds": 1, "compile_seconds": 0}]},
    }
    parts["searches"]["rows"].append({"search": "cell", "warnings": ["no graph"]})
    expected = ["tests: out of time", "a: FAILED", "macro: error: no room", "cell: no graph"]
    assert problems(parts) == [*expected, "cells: the cell was not compiled"]


def test_a_part_that_overruns_is_stopped_and_the_report_is_still_written(tmp_path, monkeypatch):
    monkeypatch.setattr(check, "DOWNLOAD_SECONDS", 0.05)
    assert check.main([f"--out={tmp_path / 'report.json'}", "--images=digits", "--text=python-docs"]) == 1
    assert json.loads((tmp_path / "report.json").read_text())["problems"] == ["machine: out of time"]


@pytest.mark.slow
def test_a_part_reports_its_rows(monkeypatch):
    monkeypatch.setitem(os.environ, "CUDA_VISIBLE_DEVICES", "")
    part = check.run_part("machine", ["--images=digits", "--text=python-docs"], 200)
    assert (part["state"], "rehearsal" in part["rows"][0]["device"]) == ("finished", True)
