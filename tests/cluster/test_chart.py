import json
import re
import subprocess

import pytest
import yaml

from tests.helpers import ROOT


def template(*settings):
    command = ["helm", "template", "nasflow", ROOT / "charts/nasflow", *(f"--set={setting}" for setting in settings)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.ci
def test_helm_test(cluster):
    assert "s3://nasflow/runs works" in cluster.run("helm", "test", "nasflow", "--logs")


@pytest.mark.ci
@pytest.mark.parametrize(
    ("setting", "error"),
    [
        ("worker.gpus=0", ""),
        ("worker.gpu=1", "gpu"),
        ("worker.memory=8", "memory"),
        ("ui.allowedHosts={https://example.com}", "allowedHosts"),
        ("store.bundled.enabled=false", "needs store.existingSecret"),
        ("store.workloadIdentity.enabled=true", "is for an existing server"),
    ],
)
def test_values_are_checked(kubeconfig, setting, error):
    rendered = template(setting)
    assert bool(rendered.returncode) == bool(error)
    assert error in rendered.stderr


@pytest.mark.ci
@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["ui.enabled=true", "ui.networkPolicy.from[0].podSelector.matchLabels.app=proxy"],
        ["store.bundled.enabled=false", "store.workloadIdentity.enabled=true", "store.workloadIdentity.region=x"],
        ["kfp.upload.enabled=true", "image.pullSecrets={registry}", "store.bundled.existingClaim=mine"],
        ["kfp.upload.enabled=true", "kfp.upload.multiUser=true", "kfp.serviceAccounts={default-editor}"],
    ],
)
def test_the_api_server_accepts_it_at_the_restricted_level(cluster, settings):
    rendered = template(*settings).stdout.replace('"default"', cluster.name).replace("nasflow-s3", "other-s3")
    arguments = ["apply", "--server-side", "--force-conflicts", "--dry-run=server", "--filename=-"]
    accepted = cluster.kubectl(*arguments, input=rendered.replace("nasflow-check", "other-check"))
    assert ("job.batch/nasflow-upload" in accepted) == ("kfp.upload.enabled=true" in settings)


@pytest.mark.ci
def test_the_chart_suits_kueue_cri_o_and_openshift(kubeconfig):
    usual = template().stdout
    assert 'image: "docker.io/chrislusf/seaweedfs:' in usual
    assert '"nvidia.com/gpu": "1"' in usual and '"nvidia.com/gpu":' not in template("worker.gpus=0").stdout
    openshift = template("podSecurityContext.runAsUser=null", "podSecurityContext.runAsGroup=null").stdout
    assert "runAsNonRoot" in openshift and not re.search('65532|fsGroup"', openshift)


@pytest.mark.ci
def test_the_ui_is_off_by_default_and_closed_to_other_pods_when_on(kubeconfig):
    def objects(*settings):
        rendered = filter(None, yaml.safe_load_all(template(*settings).stdout))
        return {each["kind"]: each for each in rendered if each["metadata"]["name"] == "nasflow-ui"}

    assert objects() == {} == objects("ui=null")  # An upgrade with --reuse-values has no `ui` values.
    ui = objects("ui.enabled=true", "ui.allowedHosts={nas.example.com}")
    pod = ui["Deployment"]["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    assert {"s3://nasflow/runs", "--allow-host=nas.example.com", "--allow-host=nasflow-ui"} < set(container["command"])
    assert container["securityContext"]["readOnlyRootFilesystem"] and pod["spec"]["securityContext"]["runAsNonRoot"]
    assert ui["ServiceAccount"]["automountServiceAccountToken"] is False
    assert ui["Service"]["spec"]["selector"].items() < pod["metadata"]["labels"].items()
    assert ui["NetworkPolicy"]["spec"]["ingress"] == []
    opened = objects("ui.enabled=true", "ui.networkPolicy.from[0].podSelector.matchLabels.app=proxy")
    assert opened["NetworkPolicy"]["spec"]["ingress"][0]["from"] == [{"podSelector": {"matchLabels": {"app": "proxy"}}}]


@pytest.mark.ci
def test_the_accounts_have_least_privilege(cluster):
    def may(account, *action):
        user = f"--as=system:serviceaccount:{cluster.name}:{account}"
        return cluster.kubectl("auth", "can-i", *action, user, check=False).strip() == "yes"

    actions = [("create", "jobs"), ("create", "pods"), ("get", "secrets"), ("list", "configmaps")]
    assert [may("nasflow-controller", *action) for action in actions] == [True, False, False, False]
    assert not may("nasflow-worker", "list", "jobs")


def test_a_release_on_an_existing_server(cluster):
    cluster.install("--set=store.bundled.enabled=false,store.existingSecret=nasflow-s3,store.prefix=b", release="b")
    try:
        assert "s3://nasflow/b works" in cluster.run("helm", "test", "b", "--logs")
        assert "several nasflow releases" in cluster.submit("which", code=2).stderr
    finally:
        cluster.run("helm", "uninstall", "b")


def test_the_store_refuses_strangers_and_opens_no_other_door(cluster):
    (pod,) = cluster.running("app.kubernetes.io/component=store")
    fetch = f"wget -q -O - http://{pod['status']['podIP']}:$0 2>&1"
    answers = {
        target: cluster.kubectl("exec", pod["metadata"]["name"], "--", "sh", "-c", fetch, target, check=False)
        for target in ("8333/nasflow/", "8888/buckets/", "9333/", "8080/")
    }
    assert "403 Forbidden" in answers.pop("8333/nasflow/")
    assert all("Connection refused" in answer for answer in answers.values()), answers


def test_the_keys_and_the_data_survive_an_upgrade_and_an_uninstall(cluster):
    def keys():
        return json.loads(cluster.kubectl("get", "secret", "nasflow-s3", "--output=json"))["data"]

    cluster.submit("kept")
    cluster.nasflow("cancel", cluster.address("kept"))
    before = keys(), cluster.json("status", "kept")
    cluster.install("--set=worker.memory=2Gi")
    assert keys() == before[0]
    cluster.run("helm", "uninstall", "nasflow", "--wait")
    assert cluster.get("statefulsets") == []
    cluster.install()
    assert (keys(), cluster.json("status", "kept")) == before
