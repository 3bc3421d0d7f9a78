"""What a worker gives the user's command: its working directory, its arguments, its variables and its data."""

import json
import os
import shutil
from pathlib import Path
from typing import get_args

import numpy as np

from nasflow.common.devices import visible_gpus
from nasflow.common.files import file_digest
from nasflow.data.images import Images, Split
from nasflow.data.prepared.node_cache import read_through_cache
from nasflow.errors import InputError
from nasflow.records.trial import Trial
from nasflow.spaces.choices.table import TRAINING, training_choices
from nasflow.spaces.custom.arguments import filled
from nasflow.spaces.custom.checks import command_path
from nasflow.spaces.custom.code import shipped, unpack_code
from nasflow.spaces.custom.command.workspace import Workspace
from nasflow.spaces.custom.space import CustomSpace
from nasflow.tasks.no_data import NoData
from nasflow.worker.evaluator import WorkerContext
from nasflow.worker.pool_member import IN_POD

SEEDS = 2**31  # A command's seed is below this, since many libraries refuse a larger one.


class Launcher:
    """Prepares a worker to run the command, and spells out the command for each trial.

    In a pod the command runs in a copy of the user's files. On the user's machine it runs in their own folder, where
    it can read their other files too.
    """

    def __init__(self, context: WorkerContext, scratch: Path) -> None:
        self.manifest, self.store, self.slot, _ = context
        space = self.manifest.spec.space
        assert isinstance(space, CustomSpace) and space.command
        self.space, self.command, self.in_pod = space, space.command, IN_POD in os.environ
        self.folder: Path | None = Path(space.folder or ".")
        self.verified: dict[str, tuple[int, int]] = {}  # Each file had this size and time when its digest was right.
        if self.in_pod:
            own = shipped(self.manifest.code)
            self.folder = scratch / "code" if own else None
            unpack_code(self.manifest, self.store, scratch / "code")
            full_names = {f"{space.folder}/{name}": f"./{name}" for name in own}
            self.command = [full_names.get(argument, argument) for argument in self.command]
        self.data = None if isinstance(self.manifest.task, NoData) else self._written_data(scratch / "data")

    def refuse_changed_code(self) -> None:
        """Stop the search if the user has edited the files that its trials run."""
        if self.in_pod or not self.folder:
            return
        for name, digest in self.manifest.code.items():
            try:
                status = (path := self.folder / name).stat()
                if (
                    self.verified.get(name) == (state := (status.st_size, status.st_mtime_ns))
                    or file_digest(path) == digest
                ):
                    self.verified[name] = state
                    continue
            except OSError:
                pass
            raise InputError(
                f"{name} has changed since the search began. Undo the change and run the same command to resume it, "
                "or start another with --set name=NEW. If the command writes that file, put '!NAME' in space.files"
            )

    def spelled_out(self, trial: Trial, workspace: Workspace, threads: int) -> tuple[list[str], dict[str, str]]:
        """Return the arguments and the environment of a trial's command."""
        seed, choices = trial.seed % SEEDS, trial.choices
        given = {*self.manifest.given.get("training", {}), *training_choices(self.space.entries)}
        values = {prefix + key: trial.training[key] for key in given for prefix in ("", TRAINING)}
        values |= {
            "choices": json.dumps(choices),
            "data": self.data and str(self.data),
            "output": str(workspace.output),
            "seed": seed,
        }
        values |= dict.fromkeys(self.space.entries) | choices
        variables = {
            "PYTHONUNBUFFERED": "1",
            **os.environ,
            "PATH": command_path(),
            "OMP_NUM_THREADS": str(threads),
            "NASFLOW_METRICS": str(workspace.metrics),
            "NASFLOW_OUTPUT": str(workspace.output),
            "NASFLOW_CHOICES": json.dumps(choices),
            "NASFLOW_SEED": str(seed),
            **({"NASFLOW_DATA": str(self.data)} if self.data else {}),
            **({} if (gpus := self.gpus()) is None else {"CUDA_VISIBLE_DEVICES": ",".join(gpus)}),
        }
        return filled(self.command, self.space.entries, values), variables

    def program(self) -> str:
        return shutil.which(self.command[0], path=command_path()) or self.command[0]

    def gpus(self) -> list[str] | None:
        """Return this worker's share of the machine's GPUs, or None if the command is to see all that there are."""
        if self.in_pod or not (gpus := visible_gpus()):
            return None
        count = 1 if self.space.gpus is None else self.space.gpus
        return [gpus[(self.slot * count + at) % len(gpus)] for at in range(count)]

    def _written_data(self, folder: Path) -> Path:
        folder.mkdir()
        task = self.manifest.task
        for split in get_args(Split):
            examples = read_through_cache(self.store, task.model_dump_json(), split)
            if isinstance(examples, Images):
                np.savez(folder / split, images=examples.pixels, labels=examples.labels, classes=task.labels)
            else:
                np.savez(folder / split, tokens=examples, vocabulary=task.labels)
        return folder
