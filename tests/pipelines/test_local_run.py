"""The compiled pipeline under KFP's own runner, with its containers' commands run as subprocesses."""

import os
import sys
from pathlib import Path

import pytest
from kfp import components, local
from kfp.local.subprocess_task_handler import SubprocessTaskHandler

from tests.helpers import ROOT, TINY, nasflow, nasflow_json, outcomes

pytestmark = pytest.mark.filterwarnings("ignore:.*have no effect in the current local runner")


@pytest.fixture
def run_pipeline(monkeypatch, tmp_path):
    monkeypatch.setattr(SubprocessTaskHandler, "validate_not_container_component", lambda *_: None)
    monkeypatch.setattr(SubprocessTaskHandler, "validate_image", lambda *_: None)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    # Scores repeat only on the CPU, at an equal thread count.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    local.init(local.SubprocessRunner(use_venv=False), pipeline_root=str(tmp_path / "kfp"))

    def run(name, **arguments):
        components.load_component_from_file(str(ROOT / f"pipelines/compiled/{name}.yaml"))(image="unused", **arguments)

    return run


def test_the_all_three_pipeline_on_s3_gives_the_trials_of_a_local_run(run_pipeline, bucket, tmp_path):
    run_pipeline("all", spec=TINY, store=f"{bucket}/runs")
    (tmp_path / "spec.yaml").write_text(TINY)
    nasflow("run", tmp_path / "spec.yaml", "--store", tmp_path)

    trials = outcomes(f"{bucket}/runs/tiny")
    assert trials == outcomes(tmp_path / "tiny")
    assert {trial["strategy"] for trial in trials} == {"rl", "ga", "random", "grid", "final"}
    assert nasflow_json("status", f"{bucket}/runs/tiny")["state"] == "finished"

    run_pipeline("all", spec=TINY, store=f"{bucket}/runs")
    assert outcomes(f"{bucket}/runs/tiny") == trials


def test_a_bad_spec_fails_the_pipeline_before_anything_is_written(run_pipeline, tmp_path, capsys):
    with pytest.raises(RuntimeError, match="prepare"):
        run_pipeline("ga", spec=TINY + "sede: 1", store=str(tmp_path / "runs"))
    assert "did you mean 'seed'" in capsys.readouterr().out
    assert not (tmp_path / "runs").exists()
