"""Which files are the user's code, what happens when they change, and when they may run."""

import json
import zipfile

import pytest

import nasflow
from nasflow.common.zips import Link, unzip, zipped
from nasflow.errors import DamagedError, InputError
from nasflow.records.storage import write_record
from nasflow.records.trial import Result
from nasflow.search.manifest import MANIFEST
from nasflow.spaces.custom import code, sources
from nasflow.spaces.custom.space import CustomSpace
from nasflow.spec.loading import load_spec
from nasflow.worker.worker import Worker
from tests.custom.scripts import command_spec
from tests.helpers import Simulation, stored

PROJECT = {
    "run.sh": 'python "$HERE"/src/train.py --config=conf/a.json',
    "src/train.py": "import os, sibling\nfrom package.deep import thing\ndef late():\n    import loose.module",
    "src/sibling.py": "this is not Python",
    "package/__init__.py": "",
    "package/deep/unimported.py": "import top",
    "top.py": "",
    "loose/module.py": "from . import neighbour",
    "loose/neighbour.py": "",
    "conf/a.json": "",
    "tables/t.csv": "",
    "tables/.env": "not code",
    "tables/runs/search.json": "not code",
    "loose/unrelated.py": "not code",
    "results.json": "not code",
}


def test_the_code_is_what_the_command_names_and_whatever_that_imports(tmp_path):
    stored(tmp_path, PROJECT)
    space = CustomSpace(
        decisions={"x": [1]},
        command=["sh", "run.sh", "results.json"],
        files=["tables", "!results.*"],
        folder=str(tmp_path),
    )
    assert set(code.read_code(space).digests) == {name for name, text in PROJECT.items() if text != "not code"}
    as_module = CustomSpace(decisions={"x": [1]}, command=["python", "-m", "loose.module"], folder=str(tmp_path))
    assert list(code.read_code(as_module).digests) == ["loose/module.py", "loose/neighbour.py"]


def test_a_configuration_that_the_command_writes_is_not_code(tmp_path):
    Simulation(tmp_path / "store", spec := command_spec(tmp_path, "", arguments=["{x}", "used.yaml"]))
    (tmp_path / "used.yaml").touch()
    assert list(Simulation(tmp_path / "store", spec).manifest.code) == ["train.py"]


def test_a_link_in_an_archive_may_not_leave_its_folder(tmp_path):
    with pytest.raises(DamagedError):
        unzip(zipped({"a/up": Link(".."), "out": Link("a/up/..")}), tmp_path, "the archive")


def test_too_much_code_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_FILES", 3)
    space = CustomSpace(decisions={"x": [1]}, command=["sh", "run.sh"], folder=stored(tmp_path, PROJECT))
    with pytest.raises(InputError, match="over the limit of 3 files"):
        code.read_code(space)


def test_code_is_found_beside_the_spec_or_else_in_the_working_directory(tmp_path, monkeypatch):
    spec = "{name: a, data: {source: digits}, space: {model: 'nets:build', decisions: {x: [1]}}}"
    stored(tmp_path, {"specs/a.yaml": spec, "nets.py": ""})
    monkeypatch.chdir(tmp_path)
    assert code.read_code(load_spec("specs/a.yaml").space).folder == tmp_path
    stored(tmp_path, {"specs/nets.py": ""})
    assert code.read_code(load_spec("specs/a.yaml").space).folder == tmp_path / "specs"


def test_changed_code_is_refused_and_moved_code_resumes(tmp_path):
    (own := tmp_path / "own").mkdir()
    stored(own, {"helper.py": "A = 1"})
    search = Simulation(tmp_path / "store", spec := command_spec(own, body := "import helper; report(loss=1)"))
    (ticket,) = search.controller.step()
    stored(own, {"helper.py": "A = 2", "unrelated.py": ""})
    with pytest.raises(InputError, match=r"helper\.py has changed since the search began"):
        Worker(search.store).work(ticket, 1, print)
    with pytest.raises(InputError, match=r"a different search: helper\.py has changed"):
        Simulation(tmp_path / "store", spec)
    stored(own, {"helper.py": "A = 1"})
    moved = own.rename(tmp_path / "moved")
    search = Simulation(tmp_path / "store", command_spec(moved, body))
    assert Worker(search.store).work(search.controller.step()[0], 1, print).score == 1


@pytest.mark.parametrize("changed", [{"y": [1], "x": {"low": 1, "high": 3}}, {"x": {"low": 1, "high": 3.0}, "y": [1]}])
def test_decisions_that_only_compare_equal_are_refused(tmp_path, changed):
    Simulation(tmp_path / "store", command_spec(tmp_path, "", {"x": {"low": 1, "high": 3}, "y": [1]}))
    with pytest.raises(InputError, match="another order, or other types of number"):
        Simulation(tmp_path / "store", command_spec(tmp_path, "", changed))


def test_a_resumed_search_runs_the_users_own_command_whatever_the_store_says(tmp_path):
    search = Simulation(tmp_path / "store", spec := command_spec(tmp_path, "report(loss=1)"))
    other = search.manifest.spec.space.model_copy(update={"command": ["touch", "ran"]})
    altered = search.manifest.model_copy(update={"spec": search.manifest.spec.model_copy(update={"space": other})})
    write_record(search.store, MANIFEST, altered)
    search.store.put(code.KEY, zipped({"train.py": b"print('other')"}))
    with pytest.raises(DamagedError, match="not the code that the search began with"):
        code.unpack_code(search.manifest, search.store, tmp_path / "unpacked")
    search = Simulation(tmp_path / "store", spec)
    assert Worker(search.store).work(search.controller.step()[0], 1, print).score == 1
    assert not (tmp_path / "ran").exists()
    assert zipfile.ZipFile(tmp_path / "store" / code.KEY).read("train.py") == (tmp_path / "train.py").read_bytes()


def test_another_spec_cannot_take_a_custom_space_from_a_store(tmp_path):
    Simulation(tmp_path / "store", command_spec(tmp_path, "")).finish(lambda trial: Result(state="succeeded", score=1))
    with pytest.raises(InputError, match="copy its `space` into your spec"):
        nasflow.run({"name": "a", "data": {"source": "digits"}, "genotype": str(tmp_path / "store")}, store=tmp_path)


def test_submit_asks_for_the_commands_gpus(tmp_path):
    spec = json.loads(command_spec(tmp_path, "", space={"gpus": 4}).model_dump_json(exclude_unset=True))
    place = {"host": "http://127.0.0.1:1", "store": "s3://bucket/runs", "image": "own:1", "dry_run": True}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ACCESS_KEY_ID", "a"), patch.setenv("AWS_SECRET_ACCESS_KEY", "b")
        patch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
        parameters = nasflow.submit(spec, **place)["run"]["parameters"]
        assert (parameters["gpus"], parameters["image"]) == ("4", "own:1")
        with pytest.raises(InputError, match=r"--gpus is 1, but space\.gpus is 4"):
            nasflow.submit(spec, gpus=1, **place)
