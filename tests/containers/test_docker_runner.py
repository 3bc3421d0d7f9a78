"""A compiled pipeline with its real image, under KFP's own container runner."""

import os
import re

import pytest
from docker.models.containers import ContainerCollection

from tests.helpers import ROOT, nasflow_json

SPEC = """
name: contained
data: {source: digits}
strategies: [{kind: rl, batch: 1}]
budget: {children: 1, parallel: 3}
training: {epochs: 1}
grid: {lr: [0.05]}
final: {epochs: 3}
"""


@pytest.mark.ci
@pytest.mark.filterwarnings("ignore:.*have no effect in the current local runner")
def test_the_all_three_pipeline_in_containers(request, monkeypatch, tmp_path):
    if not (host := os.environ.get("NASFLOW_TEST_DOCKER_HOST")):
        pytest.skip("NO CONTAINER IS TESTED: set NASFLOW_TEST_DOCKER_HOST and NASFLOW_TEST_IMAGE")
    from kfp import components, local

    bucket = request.getfixturevalue("bucket")
    monkeypatch.setenv("DOCKER_HOST", host)

    def run(self, **options):
        """The runner would have each removed as it exits, and then fail now and then to ask how it ended."""
        container = removing(self, **options | {"auto_remove": False})
        request.addfinalizer(lambda: container.remove(force=True))
        return container

    removing = ContainerCollection.run
    monkeypatch.setattr(ContainerCollection, "run", run)
    # The runner ignores secrets, and makes the folders for outputs as the user who runs it.
    secret = {f"NASFLOW_{key}": value for key, value in os.environ.items() if key.startswith("AWS_")}
    runner = local.DockerRunner(environment=secret, network_mode="host", user=str(os.getuid()))
    local.init(runner, pipeline_root=str(tmp_path))
    # KFP's backend fills in an image that is a parameter, but this runner does not.
    image, text = os.environ["NASFLOW_TEST_IMAGE"], (ROOT / "pipelines/compiled/all.yaml").read_text()
    text, count = re.subn(r"image: '\{\{.+\}\}'", f"image: {image}", text)
    assert count == 5
    components.load_component_from_text(text)(spec=SPEC, store=bucket, image=image)

    trials = nasflow_json("trials", f"{bucket}/contained")
    assert [trial["strategy"] for trial in trials] == ["rl", "ga", "random", "grid", "final"]
    assert {trial["state"] for trial in trials} == {"succeeded"}
    assert nasflow_json("status", f"{bucket}/contained")["winner"]["test"] > 0.9
