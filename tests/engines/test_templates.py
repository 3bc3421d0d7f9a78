import re
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nasflow.cluster.release import ReleaseSettings
from nasflow.engines.kubernetes.manifests import SearchJobs
from nasflow.engines.kubernetes.templates import changes_from_flags, in_container, merged, parse_pod_template
from nasflow.errors import InputError
from nasflow.search.journal.tickets import Bundle, Ticket

POD = merged(in_container(image="a", volumeMounts=[{"name": "tmp", "mountPath": "/tmp"}]), {"metadata": {}})
ROLE = {"pod": POD, "changes": {"spec": {"priorityClassName": "low", "tolerations": [{"key": "gpu"}]}}}
SECONDS = {"training": 100, "queued": 10, "starting": 1, "orphaned": 1, "kept": 60}
SETTINGS = ReleaseSettings(
    store="", secret="", gpu_resource="amd.com/gpu", worker=ROLE, controller=ROLE, seconds=SECONDS
)
RELEASE = SimpleNamespace(name="nasflow", cluster=None, settings=SETTINGS)
TICKET = Ticket(999_999_999, "000001-0123abcd-00000001")


@given(st.text(min_size=1, max_size=200))
def test_any_name_gives_valid_and_distinct_job_names(name):
    jobs, other = (SearchJobs(RELEASE, f"s3://{bucket}/{name}") for bucket in "ab")
    names = [jobs.child_name(TICKET), jobs.controller_name("1"), jobs.label, other.child_name(TICKET)]
    names.append(jobs.child_name(TICKET._replace(attempt="000002-0123abcd-00000001")))
    assert len(set(names)) == 5
    assert all(re.fullmatch("[a-z0-9][a-z0-9-]{0,55}[a-z0-9]", each) for each in names)


def test_the_flags_then_the_file_then_the_chart_shape_a_child():
    template = parse_pod_template(b"""
apiVersion: v1
kind: Pod
metadata: {labels: {kueue.x-k8s.io/queue-name: team, nasflow/search: mine}}
spec:
  priorityClassName: null
  restartPolicy: Always
  tolerations: [{key: spot}]
  containers: [{name: nasflow, image: b, command: [sh], volumeMounts: [{name: tmp, mountPath: /cache}]}]
""")
    jobs = SearchJobs(RELEASE, "s3://bucket/demo")
    job = jobs.child(Bundle([TICKET]), changes_from_flags(template, "c", 2, RELEASE))
    pod = job["spec"].pop("template")
    (container,) = pod["spec"].pop("containers")
    assert job["spec"] == {"backoffLimit": 0, "ttlSecondsAfterFinished": 60, "activeDeadlineSeconds": 110}
    assert pod["spec"] == {
        "activeDeadlineSeconds": 100,
        "restartPolicy": "Never",
        "tolerations": [{"key": "gpu"}, {"key": "spot"}],
    }
    assert (container["image"], container["resources"]) == ("c", {"limits": {"amd.com/gpu": "2"}})
    assert container["command"] == ["nasflow", "container"]
    assert [mount["mountPath"] for mount in container["volumeMounts"]] == ["/tmp", "/cache"]
    wanted = {"kueue.x-k8s.io/queue-name": "team", "nasflow/search": jobs.label, "sidecar.istio.io/inject": "false"}
    assert wanted.items() <= job["metadata"]["labels"].items() == pod["metadata"]["labels"].items()


def every_job(changes):
    jobs = SearchJobs(RELEASE, "s3://bucket/demo")
    return (
        jobs.child(Bundle([TICKET]), changes),
        jobs.controller("1", "", changes),
        jobs.preparation("", "", "", changes),
    )


def test_no_job_has_the_label_by_which_argo_cd_would_prune_it():
    for job in every_job({"metadata": {"labels": {"app.kubernetes.io/instance": "nasflow"}}}):
        assert "app.kubernetes.io/instance" not in job["metadata"]["labels"]


def test_no_gpus_means_that_the_resource_is_not_named():
    template = in_container(resources={"requests": {"amd.com/gpu": 0, "cpu": "0"}})
    for job in every_job(changes_from_flags(template, None, 0, RELEASE)):
        assert job["spec"]["template"]["spec"]["containers"][0]["resources"] == {"requests": {"cpu": "0"}, "limits": {}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[1]", "must be a YAML mapping"),
        ("sepc: {a: 1}", "did you mean 'spec'"),
        ("spec: {containers: [{name: sidecar}]}", "may list only"),
        ("metadata: {labels: {day: 2020-01-01}}", "quote any dates"),
        ("spec: &a {b: *a}", "JSON cannot"),
        ("spec:\n a0: &a0 [x]\n" + "".join(f" a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), "the limit"),
    ],
)
def test_a_bad_pod_template(text, message):
    with pytest.raises(InputError, match=message):
        parse_pod_template(text.encode())
