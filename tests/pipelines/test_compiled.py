"""kfp.local ignores resources, placement and secrets, so their wiring is checked in the YAML that ships."""

import re
import subprocess
import sys

import pytest
import yaml

from tests.helpers import ROOT

COMPILED = ROOT / "pipelines/compiled"
STRATEGIES = {"rl": "rl", "ga": "ga", "random": "random", "surrogate": "surrogate", "all": "rl,ga,random"}


class Compiled:
    """Follows values down the nested pipelines as KFP's driver does. A run parameter `x` has the value `<x>`."""

    def __init__(self, name):
        self.name = name
        self.spec, platform = yaml.safe_load_all((COMPILED / f"{name}.yaml").read_text())
        self.platform = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
        self.tasks, self.pods = {}, {}
        root = self.spec["root"]
        self.walk(root, {name: f"<{name}>" for name in root["inputDefinitions"]["parameters"]}, ())

    def walk(self, component, scope, path):
        for name, task in component["dag"]["tasks"].items():
            self.tasks[(*path, name)] = task
            inputs = {key: self.resolve(source, scope) for key, source in task["inputs"]["parameters"].items()}
            if iterator := task.get("parameterIterator"):
                inputs[iterator["itemInput"]] = f"each of {inputs.get(iterator['items'].get('inputParameter'))}"
            inner = self.spec["components"][task["componentRef"]["name"]]
            if "dag" in inner:
                self.walk(inner, inputs, (*path, name))
                continue
            container = self.spec["deploymentSpec"]["executors"][inner["executorLabel"]]["container"]
            self.pods[name] = self.fill(container, inputs) | self.fill(self.platform[inner["executorLabel"]], scope)

    def resolve(self, source, scope):
        if "componentInputParameter" in source:
            return scope[source["componentInputParameter"]]
        if output := source.get("taskOutputParameter"):
            return f"{output['producerTask']}.{output['outputParameterKey']}"
        return source["runtimeValue"]["constant"]

    def fill(self, value, scope):
        if isinstance(value, str):
            return re.sub(r"\{\{\$\.inputs\.parameters\['(.+?)'\]\}\}", lambda match: scope[match[1]], value)
        if isinstance(value, list):
            return [self.fill(item, scope) for item in value]
        if isinstance(value, dict):
            is_reference = "componentInputParameter" in value
            return self.resolve(value, scope) if is_reference else {k: self.fill(v, scope) for k, v in value.items()}
        return value


@pytest.fixture(params=STRATEGIES, scope="module")
def compiled(request):
    return Compiled(request.param)


def test_the_yaml_is_current(tmp_path):
    subprocess.run([sys.executable, "-m", "pipelines", tmp_path], cwd=ROOT, check=True)
    fresh, shipped = ({path.name: path.read_text() for path in folder.iterdir()} for folder in (tmp_path, COMPILED))
    assert fresh == shipped, "run `make pipelines`"


def test_a_child_gets_its_resources_and_placement_from_the_run(compiled):
    pod = compiled.pods["train"]
    assert pod["resources"] == {
        "accelerator": {"resourceCount": "<gpus>", "resourceType": "<gpu_resource>"},
        "resourceCpuLimit": "<cpu>",
        "resourceCpuRequest": "<cpu>",
        "resourceMemoryLimit": "<memory>",
        "resourceMemoryRequest": "<memory>",
    }
    assert pod["nodeSelector"] == {"nodeSelectorJson": "<node_selector>"}
    assert pod["tolerations"] == [{"tolerationJson": "<tolerations>"}]
    assert pod["args"] == ["prepare.search", "each of controller.tickets"]
    defaults = compiled.spec["root"]["inputDefinitions"]["parameters"]
    assert (defaults["gpus"]["defaultValue"], defaults["gpu_resource"]["defaultValue"]) == ("1", "nvidia.com/gpu")


def test_every_container_gets_the_image_and_the_secret_and_only_a_child_a_gpu(compiled):
    assert set(compiled.pods) == {"prepare", "controller", "train", "finish", "confirm"}
    for name, pod in compiled.pods.items():
        secret, *hub = pod["secretAsEnv"]
        assert [key["envVar"] for each in hub for key in each["keyToEnv"]] == ["HF_ENDPOINT", "HF_TOKEN"] * (
            name == "prepare"
        )
        assert [each["mountPath"] for each in pod.get("emptyDirMounts", [])] == ["/dev/shm"] * (name == "train")
        assert (pod["image"], secret["secretNameParameter"]) == ("<image>", "<secret>")
        variables = {key["secretKey"]: key["envVar"] for key in secret["keyToEnv"]}
        for key in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
            assert variables[key] == f"NASFLOW_{key}"
        assert all(variable.startswith("NASFLOW_") for variable in variables.values()), "KFP's launcher reads AWS_*"
        assert {"resourceCpuRequest", "resourceMemoryRequest"} <= pod["resources"].keys()
        assert ("accelerator" in pod.get("resources", {})) == (name == "train")


def test_each_pipeline_fixes_its_strategies(compiled):
    assert compiled.pods["prepare"]["args"][:6] == [
        "--gpus",
        "<gpus>",
        "--",
        "<spec>",
        "<store>",
        STRATEGIES[compiled.name],
    ]


def test_nothing_is_cached(compiled):
    assert len(compiled.tasks) == 12
    assert [path for path, task in compiled.tasks.items() if task.get("cachingOptions", {}).get("enableCache")] == []


def test_only_the_tasks_of_a_round_are_retried(compiled):
    assert {path[-1] for path, task in compiled.tasks.items() if "retryPolicy" in task} == {"controller", "train"}


def test_rounds_run_in_order_and_children_at_once(compiled):
    loops = {path[-2]: task for path, task in compiled.tasks.items() if "parameterIterator" in task}
    assert loops["all-rounds"]["iteratorPolicy"] == {"parallelismLimit": 1}
    assert "iteratorPolicy" not in loops["children"]


@pytest.mark.parametrize(("name", "loop"), [("all", "all-rounds"), ("async", "all-turns")])
def test_finish_alone_runs_after_a_failure_and_only_after_the_loop(name, loop):
    tasks = {path[-1]: task for path, task in Compiled(name).tasks.items()}
    policies = {name: task["triggerPolicy"] for name, task in tasks.items() if "triggerPolicy" in task}
    assert policies == {"finish": {"strategy": "ALL_UPSTREAM_TASKS_COMPLETED"}}
    assert tasks["finish"]["dependentTasks"] == tasks["confirm"]["dependentTasks"] == [loop]


def test_the_asynchronous_pipeline_gives_drive_several_turns_and_no_task_a_gpu():
    compiled = Compiled("async")
    assert compiled.pods["drive"]["args"] == ["prepare.search", "prepare.claim", "<release>", "<pod_template>"]
    for pod in compiled.pods.values():
        assert (pod["image"], pod["secretAsEnv"][0]["secretNameParameter"]) == ("<image>", "<secret>")
        assert (pod["resources"]["resourceMemoryRequest"], "accelerator" in pod["resources"]) == ("1Gi", False)
    assert [path[-1] for path, task in compiled.tasks.items() if "retryPolicy" in task] == ["drive"]
    (loop,) = (task for task in compiled.tasks.values() if "parameterIterator" in task)
    assert loop["iteratorPolicy"] == {"parallelismLimit": 1}
    assert not any(task.get("cachingOptions", {}).get("enableCache") for task in compiled.tasks.values())
