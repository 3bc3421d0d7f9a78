"""Checking the user's network or command before a search is stored."""

import logging
import os
import shutil
import sys
from pathlib import Path

from nasflow.common.devices import visible_gpus
from nasflow.common.seeding import random_stream
from nasflow.common.settings import unknown
from nasflow.data.settings import NO_DATA
from nasflow.data.shapes import Dimensions
from nasflow.errors import InputError
from nasflow.spaces.choices.table import TRAINING
from nasflow.spaces.custom.arguments import PROVIDED, placeholders
from nasflow.spaces.custom.code import Code, shipped
from nasflow.spaces.custom.space import CustomSpace
from nasflow.spaces.decisions import draw
from nasflow.spec.model import Spec
from nasflow.spec.training import DEFAULTS

log = logging.getLogger(__name__)
BUILD_TRIES = 20  # A `model` function is refused if it fails for this many sets of choices.


def command_path() -> str:
    """Return the PATH for a command. Its `python` is that of the active environment, or else nasflow's own."""
    given, own = os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)
    is_active = "VIRTUAL_ENV" in os.environ or os.environ.get("CONDA_DEFAULT_ENV", "base") != "base"
    return os.pathsep.join([given, own] if is_active else [own, given])


def check_model(space: CustomSpace, genotype: str | None, data: Dimensions) -> None:
    """Raise an InputError unless the user's function builds the genotype or, given None, any network."""
    import torch

    rng = random_stream("model check")
    drawn = [space.decode(draw(space.decisions(0), rng)) for _ in range(BUILD_TRIES)]
    if any(space.can_build(each, data) for each in ([genotype] if genotype else drawn)):
        return
    from nasflow.spaces.module_size import measured

    assert data.image
    try:
        with torch.random.fork_rng([]):
            measured(space.module(genotype or drawn[0], data, None), (torch.zeros(1, *data.image),))
    except Exception as error:
        raise InputError(f"{space.model} fails for {genotype or drawn[0]}: {space.builder.explain(error)}") from error


def check_command_keys(spec: Spec) -> None:
    """Raise an InputError for a key that a command cannot honour, or for a placeholder that nothing fills."""
    space = spec.space
    assert isinstance(space, CustomSpace) and space.command
    refused = {
        "baseline": spec.baseline,
        "final.teacher": spec.teacher,
        "latency": spec.latency.model_fields_set,
        "an rl reward other than `rank`": any(getattr(each, "reward", "rank") != "rank" for each in spec.strategies),
    }
    for key, is_set in refused.items():
        if is_set:
            raise InputError(f"bad spec: {key} does not apply to a command; remove it")
    training = spec.training_keys["training"] | spec.training_keys["space.decisions.training"]
    known = [*space.entries, *PROVIDED, *training, *(TRAINING + key for key in training)]
    named = [name for argument in space.command for name in placeholders(argument, known)]
    for name in named:
        if name not in known:
            hint = f"; to pass {name}, set training.{name}" * (name in DEFAULTS)
            raise InputError(f"bad spec: space.command has the {unknown('placeholder', name, known)}{hint}")
        if name == "data" and name not in space.entries and spec.data.source == NO_DATA:
            raise InputError("bad spec: space.command has {data}, but the spec has no `data`")
    optional = {name for name, choice in space.entries.items() if choice.when or None in choice.options}
    for argument in space.command:
        if (own := {*placeholders(argument, known)}) & optional and (len(own) > 1 or " " in argument):
            raise InputError(f"bad spec: {min(own & optional)} may have no value, so it needs an argument of its own")
    passed = {*named, *(name.removeprefix(TRAINING) for name in named)}
    if unused := (spec.training_keys["grid"] | spec.training_keys["final"]) - passed - space.entries.keys():
        raise InputError(f"bad spec: `grid` or `final` sets {min(unused)}, but space.command has no {{{min(unused)}}}")
    unread = [name for name in space.entries if name not in named and name.removeprefix(TRAINING) not in named]
    if unread and "choices" not in named:
        log.warning("warning: the command has no {%s}, so it must read that value from NASFLOW_CHOICES", unread[0])
    if unused := spec.training_keys["training"] - passed - {"best_of_last"}:
        log.warning("warning: training.%s has no effect, since the command has no {%s}", min(unused), min(unused))


def check_command_files(space: CustomSpace, code: Code, runs_here: bool) -> None:
    """Check that this machine can run the command, or else warn of the files that the workers' image must have."""
    assert space.command
    program, *arguments = space.command
    # Only the first script is checked, because a later argument may name a file that the command writes.
    script = next((each for each in arguments if each.endswith((".py", ".sh"))), "")
    is_missing = script and not set(script) & set("{= ") and not os.path.exists(code.folder / script)  # noqa: PTH110
    if not runs_here:
        if outside := [script] if is_missing else sorted(code.digests.keys() - shipped(code.digests)):
            log.warning("warning: %s is not in %s, so the workers' image must have it", outside[0], code.folder)
        return
    if "{" not in program and not shutil.which(
        code.folder / program if "/" in program else program, path=command_path()
    ):
        raise InputError(f"space.command starts with {program!r}, which is not a program that can be run here")
    if is_missing:
        raise InputError(f"space.command names {script}, which is neither beside the spec nor in {code.folder}")
    if space.gpus and space.gpus > len(visible_gpus()):
        raise InputError(f"space.gpus is {space.gpus}, but this machine has {len(visible_gpus())}; lower it, or submit")
