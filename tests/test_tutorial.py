"""The tutorial's own commands, on a few small photos."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.export.conftest import waste_photos
from tests.helpers import ROOT, command


@pytest.mark.slow
@pytest.mark.ci
def test_the_tutorial_leads_from_photos_to_next_months_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs/tutorial.md").read_text()
    Path("waste.yaml").write_text(re.search(r"```yaml\n(.*?)```", text, re.S)[1] + "budget: {children: 2}\n")
    waste_photos(Path("photos"), ["glass", "paper", "plastic"], 120)
    waste_photos(Path("new"), ["glass", "paper", "plastic", "tin"], 60, seed=1)
    printed = {}
    for line in "".join(re.findall(r"```sh\n(.*?)```", text, re.S)).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "cp":
            subprocess.run([program, *arguments], check=True)
        elif program == "nasflow" and arguments[0] != "ui":  # tests/ui covers that server, which never returns.
            printed[arguments[0]] = command(*arguments)
            assert printed[arguments[0]], line
    assert "the model lacks the classes tin" in printed["evaluate"]
    assert "new: tin" in printed["train"]
    card = json.loads(Path("model/model.json").read_text())
    assert (card["classes"][-1], card["scores"]["metric"]) == ("tin", "weighted_accuracy")
    assert card["provenance"]["confusion_costs"] == {"glass": {"plastic": 5}} and card["scores"]["test"] > 0.8
    assert [row["name"] for row in json.loads(command("list", "--json"))] == ["next-month"]
