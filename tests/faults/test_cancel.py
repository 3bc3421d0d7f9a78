"""`cancel` stops its own search and nothing else."""

import shutil
import subprocess
import sys
import time
from unittest.mock import Mock

import psutil
import pytest

import nasflow
from nasflow.errors import InputError
from nasflow.search.journal.ledger import Owner
from nasflow.search.setup.start import start_search
from nasflow.searches.cancel import cancel_search
from nasflow.searches.submission import Submission, write_submission
from nasflow.store import open_store
from tests.custom.scripts import command_keys
from tests.helpers import Simulation, make_spec

SPEC = make_spec(strategies=["random"], budget={"children": 2})
NOTEBOOK = """
import nasflow
try:
    nasflow.run({spec!r}, store={store!r})
except nasflow.NasflowError as error:
    print("the kernel lives:", error)
"""


def test_a_copy_is_not_run_by_the_originals_process_and_cancelling_it_spares_that_process(tmp_path):
    with subprocess.Popen([sys.executable, "-S", "-c", "input()"], stdin=subprocess.PIPE) as process:
        started = psutil.Process(process.pid).create_time() - psutil.boot_time()
        owner = Owner.this_process().model_copy(update={"pid": process.pid, "started": started, "is_dedicated": True})
        start_search(open_store(str(tmp_path / "original")), SPEC, None, owner)
        for name in ("cancelled", "resumed"):
            shutil.copytree(tmp_path / "original", tmp_path / name)
        nasflow.Search(tmp_path / "cancelled").cancel()
        assert process.poll() is None
        states = [nasflow.Search(tmp_path / name).status()["state"] for name in ("original", "cancelled", "resumed")]
        assert states == ["running", "cancelled", "interrupted"]
        assert Simulation(tmp_path / "resumed", SPEC).finish().winner
        (tmp_path / "link").symlink_to("original")
        with pytest.raises(InputError, match=f"is being run by process {process.pid}"):
            Simulation(tmp_path / "link", SPEC)
        nasflow.Search(tmp_path / "link").cancel()
        assert process.poll() is not None


def test_cancelling_a_copy_spares_the_originals_pipeline(tmp_path):
    original, kfp = Simulation(tmp_path / "original", SPEC).store, Mock()
    write_submission(original, Submission(claim="", address=original.location, host="unused", run="run-1"))
    assert cancel_search(open_store(str(shutil.copytree(original.location, tmp_path / "copy"))), kfp)
    kfp.terminate.assert_not_called()
    cancel_search(original, kfp)
    kfp.terminate.assert_called_once_with("run-1")


def test_cancel_ends_a_notebooks_search_and_not_its_kernel(tmp_path):
    spec = command_keys(tmp_path, f"Path({str(tmp_path / 'began')!r}).touch(); time.sleep(60)")
    program = NOTEBOOK.format(spec=spec, store=str(tmp_path / "runs"))
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) as kernel:
        while not (tmp_path / "began").exists():
            assert kernel.poll() is None
            time.sleep(0.05)
        (search := nasflow.Search(tmp_path / "runs/test")).cancel()
        assert "the kernel lives" in kernel.communicate(timeout=30)[0]
    assert (kernel.returncode, search.status()["state"]) == (0, "cancelled")
