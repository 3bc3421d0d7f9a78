"""Lists nasflow's public names. `python -m tests.surface.listing` adds new names to the snapshots."""

import inspect
import re
from pathlib import Path
from typing import get_args, get_type_hints

import typer
import yaml
from pydantic import BaseModel
from typing_extensions import is_typeddict

import nasflow
from nasflow.cli import app
from nasflow.records import cards, outputs, searches
from nasflow.spaces import SPACES
from nasflow.spec.model import Spec
from nasflow.spec.training import EveryTrainingKey
from nasflow.store.s3_settings import SECRET_VARIABLES
from nasflow.strategies import STRATEGIES
from tests.helpers import ROOT

OUTPUTS = {
    "status": outputs.Status,
    "trials": outputs.TrialRow,
    "data": outputs.DataReport,
    "describe": outputs.Description,
    "run --dry-run": outputs.Estimate,
    "presets": outputs.Preset,
    "submit": outputs.Submitted,
    "submit --dry-run": outputs.Preview,
    "predict (images)": outputs.Label,
    "predict (text)": outputs.TextScore,
    "evaluate": outputs.Evaluation,
    "model.json": cards.ModelCard,
    "nasflow-trial.json": cards.CommandCard,
    "bench": outputs.BenchRow,
    "list": searches.SearchRow,
    "compare": searches.Comparison,
    "delete": searches.Deletion,
}
VARIABLE = re.compile(r'"((?:NASFLOW|AWS|KFP|SSL|OMP|CUDA)_[A-Z0-9_]+|KUBECONFIG)"')


def commands(command=None, name="nasflow"):
    """The hidden `container` commands count too, since uploaded pipelines and installed charts call them."""
    command = command or typer.main.get_command(app)
    yield name
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for position, argument in enumerate(arguments):
        yield f"{name} argument {position}: {argument.name}{'' if argument.required else ' (optional)'}"
    for option in command.params:
        for flag in option.opts + option.secondary_opts if option not in arguments else []:
            yield f"{name} {flag}{' (required)' if option.required else ''}"
    for own, subcommand in getattr(command, "commands", {}).items():
        yield from commands(subcommand, f"{name} {own}")


def keys(kind, path):
    if is_typeddict(kind):
        fields = get_type_hints(kind)
    elif inspect.isclass(kind) and issubclass(kind, BaseModel):
        fields = {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
    else:
        yield from (key for inner in get_args(kind) for key in keys(inner, path))
        return
    for name, inner in fields.items():
        yield f"{path}{name}"
        yield from keys(inner, f"{path}{name}.")


def json_keys():
    return (key for name, kind in OUTPUTS.items() for key in keys(kind, f"{name}: "))


def spec_keys():
    yield from (key for key in keys(Spec, "") if not key.startswith(("space.", "strategies.")))
    yield from keys(EveryTrainingKey, "training.")
    for part, registry in {"space": SPACES, "strategies": STRATEGIES}.items():
        for kind in registry.built_in:
            # Only nasflow writes `pinned`.
            yield from (key for key in keys(registry[kind], f"{part}[{kind}].") if ".pinned" not in key)


def python_names():
    objects = {name: getattr(nasflow, name) for name in nasflow.__all__}
    objects |= {f"Search.{name}": value for name, value in vars(nasflow.Search).items() if not name.startswith("_")}
    for name, value in objects.items():
        yield name
        if inspect.isclass(value) and issubclass(value, Exception):
            continue
        for position, parameter in enumerate(inspect.signature(value).parameters.values()):
            place = "keyword" if parameter.kind == parameter.KEYWORD_ONLY else position
            default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
            yield f"{name} {place}: {parameter.name}{default}"


def chart_values(values=None, path=""):
    for name, value in (values or yaml.safe_load((ROOT / "charts/nasflow/values.yaml").read_text())).items():
        yield path + name
        if value and isinstance(value, dict):
            yield from chart_values(value, f"{path}{name}.")


def pipeline_parameters():
    for path in (ROOT / "pipelines/compiled").glob("*.yaml"):
        pipeline = next(yaml.safe_load_all(path.read_text()))
        for name, parameter in pipeline["root"]["inputDefinitions"]["parameters"].items():
            yield f"{path.stem}: {name} {parameter['parameterType']}{' (optional)' * ('isOptional' in parameter)}"


def environment_variables():
    yield from SECRET_VARIABLES.values()
    for path in (ROOT / "src").rglob("*.py"):
        yield from VARIABLE.findall(path.read_text())


PARTS = [commands, json_keys, spec_keys, python_names, chart_values, pipeline_parameters, environment_variables]


def snapshot(part):
    return Path(__file__).with_name(f"{part.__name__}.txt")


if __name__ == "__main__":
    for part in PARTS:
        pinned = snapshot(part).read_text().splitlines() if snapshot(part).exists() else []
        snapshot(part).write_text("".join(f"{name}\n" for name in sorted({*pinned, *part()})))
