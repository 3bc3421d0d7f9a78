"""The compiled pipeline under KFP's own runner, with its containers' commands run as subprocesses."""

import json

import pytest

from tests.helpers import TINY, nasflow, outcomes

pytestmark = pytest.mark.filterwarnings("ignore:.*have no effect in the current local runner")
# Each round and each pod takes seconds to start.
SPEC = TINY.replace("children: 3, parallel: 2", "children: 2, parallel: 6").replace("lr: [0.03, 0.06]", "lr: [0.06]")
SPEC = SPEC.replace("batch: 2", "batch: 1")


@pytest.mark.slow
@pytest.mark.ci
def test_the_all_three_pipeline_on_s3_gives_the_trials_of_a_local_run(run_pipeline, bucket, tmp_path):
    run_pipeline("all", spec=SPEC, store=f"{bucket}/runs")
    (tmp_path / "spec.yaml").write_text(SPEC)
    nasflow("run", tmp_path / "spec.yaml", "--store", tmp_path)

    trials = outcomes(f"{bucket}/runs/tiny")
    assert trials == outcomes(tmp_path / "tiny")
    assert {trial["strategy"] for trial in trials} == {"rl", "ga", "random", "grid", "final"}

    (finish,) = (tmp_path / "kfp").rglob("finish")
    published = json.loads((finish / "executor_output.json").read_text())["artifacts"]["metrics"]["artifacts"][0]
    card = json.loads((finish / "model/model.json").read_text())
    assert published["metadata"]["test_accuracy"] == card["scores"]["test"] == trials[-1]["test"]
    assert "<h1>tiny" in (finish / "report").read_text()

    run_pipeline("all", spec=SPEC, store=f"{bucket}/runs")
    assert outcomes(f"{bucket}/runs/tiny") == trials


def test_a_bad_spec_fails_the_pipeline_before_anything_is_written(run_pipeline, tmp_path, capsys):
    with pytest.raises(RuntimeError, match="prepare"):
        run_pipeline("ga", spec=TINY + "sede: 1", store=str(tmp_path / "runs"))
    assert "did you mean 'seed'" in capsys.readouterr().out
    assert not (tmp_path / "runs").exists()
