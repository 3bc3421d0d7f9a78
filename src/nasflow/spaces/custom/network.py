"""Importing the user's `model` function, and building networks with it."""

import pkgutil
import random
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from nasflow.data.shapes import Dimensions
from nasflow.errors import InputError
from nasflow.spaces.choices.text import parse_choices
from nasflow.spaces.module_size import measured

# Choices for which the function fails count as this size, so that they are over every limit.
UNBUILDABLE = dict.fromkeys(("params", "convolutions", "conv_weights", "multiply_adds"), 10**15)
CHECKED_BATCH = 2


class UserNetwork(nn.Module):
    """A wrapper that keeps nasflow's optimisations, which assume its own layers, from breaking a user's module."""

    # A CUDA graph would replay the first step's branches, and the user's `forward` may take others.
    is_capturable = False

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Any:
        return self.network(images.clone(memory_format=torch.contiguous_format))

    def to(self, *arguments: Any, memory_format: Any = None, **keywords: Any) -> Self:
        """Move the module but keep torch's usual memory format, since `view` fails on channels-last tensors."""
        return super().to(*arguments, **keywords)


class Builder:
    """The user's function, imported from a folder that holds a copy of their files."""

    def __init__(self, reference: str, folder: Path) -> None:
        self.folder, self.modules = folder, dict[str, ModuleType]()
        self.names = {path.name.removesuffix(".py") for path in folder.iterdir()} - sys.stdlib_module_names
        sys.path.append(str(folder))  # This serves an import inside `forward`.
        self.size = lru_cache(maxsize=30_000)(self._size)
        try:
            with self._importable():
                self.function = pkgutil.resolve_name(reference)
        except (Exception, SystemExit) as error:
            is_missing = isinstance(error, ImportError | FileNotFoundError)
            advice = "; put your files beside the spec, list any others in space.files, and install what they import"
            raise InputError(
                f"cannot import space.model {reference}: {self.explain(error)}{advice * is_missing}"
            ) from error

    def network(self, genotype: str, data: Dimensions) -> UserNetwork:
        """Build the network for a genotype, and run it once to check it and to initialise any lazy layers."""
        assert data.image
        try:
            with self._importable(), _seeded_like_torch():
                built = self.function(parse_choices(genotype), tuple(data.image), data.outputs)
        except SystemExit as error:
            raise RuntimeError(f"it called exit({error.code!r})") from error
        if not isinstance(built, nn.Module):
            raise TypeError(f"it returned a {type(built).__name__}, not a torch.nn.Module")
        network = UserNetwork(built)
        with torch.no_grad(), redirect_stdout(sys.stderr):
            logits = network.eval()(torch.zeros(CHECKED_BATCH, *data.image))
        if (found := list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__) != [
            CHECKED_BATCH,
            data.outputs,
        ]:
            wanted = f"a tensor of shape {[CHECKED_BATCH, data.outputs]}"
            raise ValueError(f"for {CHECKED_BATCH} images the network must return logits as {wanted}, not {found}")
        return network.train()

    def explain(self, error: BaseException) -> str:
        """Describe an error in one line, with the last place in the user's files that it passed through."""
        frames = [
            each for each in traceback.extract_tb(error.__traceback__) if each.filename.startswith(str(self.folder))
        ]
        place = f" (line {frames[-1].lineno} of {frames[-1].filename})" if frames else ""
        reason = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        return f"{reason}{place}".replace(f"{self.folder}/", "")

    def _size(self, genotype: str, data: Dimensions) -> dict[str, int] | None:
        """Count the network's parameters and operations, or return None if it cannot be built."""
        assert data.image
        try:
            with torch.random.fork_rng([]), redirect_stdout(sys.stderr):
                return measured(self.network(genotype, data), (torch.zeros(1, *data.image),))[0]
        except Exception:  # The trial that has these choices reports the error.
            return None

    @contextmanager
    def _importable(self) -> Iterator[None]:
        """Let the block import the copied files. A caller that has imported the originals keeps its own modules."""
        displaced = self._take_modules()
        sys.modules.update(self.modules)
        sys.path.insert(0, str(self.folder))
        try:
            with redirect_stdout(sys.stderr):  # Standard output is for nasflow's JSON.
                yield
        finally:
            sys.path.remove(str(self.folder))
            self.modules = self._take_modules()
            sys.modules.update(displaced)

    def _take_modules(self) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in self.names}


@contextmanager
def _seeded_like_torch() -> Iterator[None]:
    """Seed Python's and NumPy's generators, so that a randomly wired network is the same each time it is built."""
    states, seed = (random.getstate(), np.random.get_state()), torch.initial_seed() % 2**32
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
