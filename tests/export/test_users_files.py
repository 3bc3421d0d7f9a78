"""An export or a report never destroys what the user has."""

import json
import os
import resource
import subprocess
import sys

import pytest

import nasflow
from nasflow.common.zips import zipped
from nasflow.errors import InputError
from nasflow.search.journal.tickets import read_trial, write_result
from tests.custom.scripts import command_spec
from tests.helpers import Simulation, made_up_result, make_spec, stored


@pytest.fixture
def search(tmp_path):
    """A command's search, which has been exported once."""
    run = Simulation(tmp_path / "search", command_spec(tmp_path, ""))
    while tickets := run.controller.step():
        result = made_up_result(read_trial(run.store, tickets[0]))
        write_result(run.store, tickets[0], result, zipped({"code/model.py": b"exported"}), "zip")
    (found := nasflow.Search(tmp_path / "search")).export(tmp_path / "model")
    return found


@pytest.mark.parametrize("file", ["code/model.py", "nasflow-trial.json"])
def test_a_commands_edited_output_is_kept(search, tmp_path, file):
    search.export(tmp_path / "model")
    path = tmp_path / "model" / file
    path.write_text(edited := path.read_text().replace("exported", "mine").replace('"loss"', '"mine"'))
    with pytest.raises(InputError, match=f"{file} was changed after it was exported"):
        search.export(tmp_path / "model")
    assert path.read_text() == edited


def test_an_earlier_releases_export_is_replaced_only_by_equal_files(search, tmp_path):
    card = json.loads((tmp_path / "model/nasflow-trial.json").read_text())
    del card["sha256"]
    stored(tmp_path / "model", {"nasflow-trial.json": json.dumps(card), "code/model.py": "mine"})
    with pytest.raises(InputError, match="may have been changed since"):
        search.export(tmp_path / "model")
    (tmp_path / "model/code/model.py").write_text("exported")
    assert "code/model.py" in search.export(tmp_path / "model")["sha256"]


def test_an_export_clears_up_after_a_killed_one_but_not_after_a_running_one(search, tmp_path):
    program = "import os, pathlib; from nasflow.model.export.folder import scratch_in\n"
    program += "with scratch_in(pathlib.Path('model')) as folder: (folder / 'half').touch(); os._exit(0)"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    (running := tmp_path / f"model/.partial-{os.getppid()}-a").mkdir()
    assert len([*tmp_path.glob("model/.partial-*")]) == 2
    search.export(tmp_path / "model")
    assert [*tmp_path.glob("model/.partial-*")] == [running]


def test_a_full_disk_leaves_the_earlier_report_whole(tmp_path):
    Simulation(tmp_path / "search", make_spec())
    (search := nasflow.Search(tmp_path / "search")).report(report := tmp_path / "reports/report.html")
    earlier, limits = report.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(InputError, match="cannot write"):
            search.report(report)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_bytes() for path in report.parent.iterdir()] == [earlier]
