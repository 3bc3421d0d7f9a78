"""How much faster than plain PyTorch does nasflow train a language model? Every side times the same trained cells.

python -m benchmarks.cells ptb --preset nas-ptb
"""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import cache
from itertools import chain, cycle, islice
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import nn

from benchmarks.children import command_line, random_genotype
from benchmarks.plain_cell import PlainLayer
from benchmarks.sides import in_turn, own_processes
from nasflow.common.devices import thread_count
from nasflow.data.settings import Data
from nasflow.records.trial import Trial
from nasflow.spaces.cell.space import CellSpace
from nasflow.spaces.named import NAMED
from nasflow.spec.loading import load_spec
from nasflow.tasks import prepare
from nasflow.tasks.text.settings import TextTraining
from nasflow.training.allocator import reusing_memory
from nasflow.training.loop import replayed, stepper
from nasflow.training.weights import unpack_tensors
from nasflow.worker.trainer import Trainer, pick_device

# The last three are nasflow with one optimisation turned off.
SIDES = ("baseline", "nasflow", "uncompiled", "float32", "unflushed")
ROUNDS = 5  # The sides take turns this many times, since a shared machine's speed drifts.
_steps: list[Callable[[], None]] = []  # the step that this process times


class Setting(NamedTuple):
    source: str
    preset: str | None  # It gives the space and the training. Without one they are the defaults.
    units: int | None = None


class Timing(NamedTuple):
    cell: str
    side: str
    step_seconds: float
    compile_seconds: float
    child_seconds: float  # extrapolated to all the steps of the training, with compiling and without scoring


@cache
def _trainer(setting: Setting) -> tuple[Trainer, Any]:
    torch.set_num_threads(thread_count())
    spec = load_spec(setting.preset, []) if setting.preset else None
    space = (spec.space if spec else CellSpace()).model_copy(update={"hidden": setting.units})
    task, splits = prepare(Data(source=setting.source))
    splits = {**splits, "validation": splits["validation"][:700]}  # The score is not wanted.
    training = task.training(spec.child_training.model_dump()) if spec else TextTraining()
    return Trainer(space, task, splits.__getitem__, pick_device(0)), training


def trained_weights(setting: Setting, genotype: str, tokens: int) -> bytes | None:
    """Train a cell for one epoch on this many tokens. Return None if it diverges or cannot learn."""
    trainer, training = _trainer(setting)
    trial = Trial(
        id=0, stage="grid", strategy="", child=0, genotype=genotype, canonical=genotype, repeat=0, seed=0,
        training=training.changed({"epochs": 1, "limit": tokens}).model_dump(),
    )  # fmt: skip
    result, weights = trainer.run(trial, lambda point: None)
    return None if result.log else weights


def set_up(side: str, setting: Setting, genotype: str, weights: bytes) -> tuple[float, int]:
    """Make the step that this process times. Return the seconds spent compiling, and the steps of a whole training."""
    trainer, training = _trainer(setting)
    trainable: Any = trainer.trainable(genotype, training.changed({"mixed_precision": side != "float32"}))
    trainable.model.load_state_dict(unpack_tensors(weights))
    compiling = 0.0
    if side == "baseline":
        advance = _plain_step(trainable)
    else:
        step, advance = stepper(trainable)
        step.begin_epoch([0.0] * trainable.per_epoch)
        started = time.perf_counter()
        if side != "uncompiled" and trainable.compile(step.precision):
            advance, compiling = replayed(step), time.perf_counter() - started
        run = advance

        def advance() -> None:
            step.position.remainder_(trainable.per_epoch)
            run()

    _steps[:] = [advance]
    timed(side, 2)
    return compiling, training.epochs * trainable.per_epoch


def _plain_step(trainable: Any) -> Callable[[], None]:
    """Return a step as a tutorial would write it. Every side has a rate of 0, so that all keep the same weights."""
    model, settings = trainable.model.train(), trainable.settings
    model.layers, state = nn.ModuleList(map(PlainLayer, model.layers)), trainable.state
    kind = torch.optim.SGD if settings.optimiser == "sgd" else torch.optim.Adam
    optimiser, batches = kind(model.parameters(), lr=0), cycle(zip(trainable.inputs, trainable.targets, strict=True))

    def step() -> None:
        nonlocal state
        inputs, targets = next(batches)
        logits, state = model(inputs, state)
        optimiser.zero_grad()
        (nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten()) * len(inputs)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), settings.clip)
        optimiser.step()

    return step


def timed(side: str, steps: int) -> float:
    """Return the mean seconds of this many steps."""
    with nullcontext() if side == "baseline" else reusing_memory():
        _steps[0]()  # This step takes back the memory that the last round released.
        _wait_for_device()
        started = time.perf_counter()
        for _ in range(steps):
            _steps[0]()
        _wait_for_device()
        return (time.perf_counter() - started) / steps


def _wait_for_device() -> None:
    if torch.cuda.is_available():
        torch.cuda.synchronize()


def timings(setting: Setting, cells: int, tokens: int, steps: int, sides: Sequence[str] = SIDES) -> Iterator[Timing]:
    """Time `nascell` and then random cells that can be trained, until there are `cells` of them."""
    randoms = ((f"random {number}", random_genotype(CellSpace(), number)) for number in range(20 * cells))
    # With an empty cache, the first cell pays what a new pod pays for compiling.
    with (
        TemporaryDirectory() as folder,
        patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=folder, TMPDIR=folder),
        own_processes(sides) as processes,
    ):
        trained = (
            (name, genotype, weights)
            for name, genotype in chain([("nascell", NAMED["nascell"].genotype)], randoms)
            if (weights := processes["nasflow"].submit(trained_weights, setting, genotype, tokens).result())
        )
        for name, genotype, weights in islice(trained, cells):
            costs = {side: processes[side].submit(set_up, side, setting, genotype, weights).result() for side in sides}
            rounds = defaultdict(list)
            for turn in range(ROUNDS):
                for side in in_turn(sides, turn):
                    rounds[side].append(processes[side].submit(timed, side, steps).result())
            for side, (compiling, all_steps) in costs.items():
                seconds = fmean(rounds[side])
                yield Timing(name, side, seconds, compiling, compiling + all_steps * seconds)


def main(arguments: list[str] | None = None) -> None:
    parser = command_line(__doc__)
    parser.add_argument("--preset", help="a preset whose space and training are used in place of the defaults")
    parser.add_argument("--units", type=int)
    parser.add_argument("--cells", type=int, default=3)
    parser.add_argument("--tokens", type=int, default=200_000, help="to train on before the timing")
    parser.add_argument("--steps", type=int, default=4, help="in each round; a GPU will want tens")
    options = parser.parse_args(arguments)
    setting = Setting(options.source, options.preset, options.units)
    print("| cell | side | ms a step | seconds compiling | hours a child, extrapolated | ratio |")
    for cell, side, step, compiling, child in timings(setting, options.cells, options.tokens, options.steps):
        if side == "baseline":
            baseline = child
        figures = f"{1000 * step:.1f} | {compiling:.0f} | {child / 3600:.2f} | {baseline / child:.2f}x"
        print(f"| {cell} | {side} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
