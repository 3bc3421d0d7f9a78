"""What the training benchmarks share: data, random children, and a way to train one."""

from argparse import ArgumentParser

import torch

from nasflow.common.devices import thread_count
from nasflow.common.seeding import random_stream
from nasflow.data.settings import Data
from nasflow.records.trial import Result, Trial
from nasflow.spaces.base import SearchSpace
from nasflow.spaces.decisions import draw
from nasflow.spaces.genetic import GeneticSpace
from nasflow.spaces.macro.space import MacroSpace
from nasflow.tasks import prepare
from nasflow.training.settings import Training
from nasflow.worker.trainer import Trainer, pick_device

SPACES: dict[str, SearchSpace] = {"genetic": GeneticSpace(), "macro": MacroSpace()}


def command_line(description: str | None) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument("source", help="the data, as in a spec's data.source")
    return parser


def trainers(source: str, limit: int | None = None, validation: int | None = None) -> dict[str, Trainer]:
    """Return a trainer for each space, set up as in a worker."""
    torch.set_num_threads(thread_count())
    info, splits = prepare(Data(source=source, limit=limit, validation=validation or (limit and limit // 8)))
    device = pick_device(0)
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
    print(f"{name}, torch {torch.__version__}, images {info.counts}", flush=True)
    return {kind: Trainer(space, info, splits.__getitem__, device) for kind, space in SPACES.items()}


def random_genotype(space: SearchSpace, number: int) -> str:
    return space.canonical(space.decode(draw(space.decisions(0), random_stream("benchmark", number))))


def train_child(trainer: Trainer, genotype: str, settings: Training, seed: int = 0) -> Result:
    trial = Trial(
        id=0, stage="search", strategy="", child=0, genotype=genotype, canonical=genotype, repeat=0, seed=seed,
        training=settings.model_dump(),
    )  # fmt: skip
    result, _ = trainer.run(trial, lambda point: None)
    if result.error:
        raise RuntimeError(f"{genotype} failed: {result.error}")
    return result
