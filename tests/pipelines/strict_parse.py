"""strict_parse.py SCHEMAS PIPELINE...: parse pipelines as a KFP server does, refusing any unknown field.

It runs in a process of its own, because protobuf cannot load two versions of one schema.
"""

import sys
from pathlib import Path
from types import ModuleType

import yaml
from google.protobuf.json_format import ParseDict

schemas, *paths = map(Path, sys.argv[1:])
sys.modules["kfp"] = ModuleType("kfp")  # in place of the installed SDK
sys.modules["kfp"].__path__ = [str(schemas / "kfp")]
sys.path.insert(0, str(schemas / "kfp/kubernetes"))  # whose __init__.py would need the whole SDK

from kfp.pipeline_spec.pipeline_spec_pb2 import PipelineDeploymentConfig, PipelineSpec, PlatformSpec  # noqa: E402
from kubernetes_executor_config_pb2 import KubernetesExecutorConfig  # noqa: E402

for path in paths:
    spec, platform = yaml.safe_load_all(path.read_text())
    ParseDict(spec, PipelineSpec())
    ParseDict(spec["deploymentSpec"], PipelineDeploymentConfig())
    ParseDict(platform, PlatformSpec())
    for executor in platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"].values():
        ParseDict(executor, KubernetesExecutorConfig())
print(f"parsed {len(paths)}")
