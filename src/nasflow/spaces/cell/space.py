"""Zoph and Le's recurrent cells (2017): a binary tree of combiners and activations, with a memory cell."""

import re
import reprlib
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, get_args

from pydantic import Field, model_validator

from nasflow.common.settings import Count, unknown
from nasflow.data.shapes import Dimensions
from nasflow.errors import InputError
from nasflow.records.metric import Metric
from nasflow.spaces.base import SearchSpace
from nasflow.spaces.cell.equations import LSTM, PREVIOUS_CELL, Cell, Equation, LanguageBlueprint
from nasflow.spaces.decisions import Decision
from nasflow.tasks.text.settings import TextTraining
from nasflow.tasks.text.task import TextTask

if TYPE_CHECKING:
    from torch import nn

Combiner = Literal["add", "mul", "max"]
Activation = Literal["identity", "tanh", "sigmoid", "relu", "sin"]
Pair = tuple[str, str]  # a node's combiner and its activation

BASES = [2**power for power in range(7)]  # the allowed numbers of leaves, which the paper calls the base
DEFAULT_UNITS = 128
MAX_UNITS = 16384
LSTM_NAME = TextTask.baseline


class Tree(NamedTuple):
    """A parsed cell genotype: a binary tree in which each node combines two inputs and applies an activation.

    The `base` leaves are numbered first, and node base + i joins nodes 2i and 2i + 1. The root's output is the new
    hidden state. The pair `inject` combines the previous memory state with the output of node `inject_at`. The new
    memory state is the value of node `memory_from` before its activation.
    """

    nodes: list[Pair]
    inject: Pair
    memory_from: int
    inject_at: int

    @property
    def base(self) -> int:
        return (len(self.nodes) + 1) // 2

    def children(self, node: int) -> list[int]:
        return [] if node < self.base else [2 * (node - self.base), 2 * (node - self.base) + 1]

    def __str__(self) -> str:
        return "|".join([*map("/".join, [*self.nodes, self.inject]), str(self.memory_from), str(self.inject_at)])


class CellSpace(SearchSpace):
    """The space of recurrent cells, each a binary tree with `base` leaves, for a two-layer language model."""

    task = TextTask

    kind: Literal["cell"] = "cell"
    base: int = 8
    combiners: list[Combiner] = Field(["add", "mul"], min_length=1)
    activations: list[Activation] = Field(["identity", "tanh", "sigmoid", "relu"], min_length=1)
    hidden: int | None = Field(None, ge=1, le=MAX_UNITS)
    params: Count | None = None
    tied: bool = False
    reward_scale: float = Field(80, gt=0)

    @model_validator(mode="after")
    def _check_base(self) -> Self:
        if self.base not in BASES:
            raise ValueError(f"base must be a power of two, up to {BASES[-1]}, not {self.base}")
        return self

    def decisions(self, child: int) -> list[Decision]:
        count = 2 * self.base - 1
        decisions = []
        for group, name in enumerate([*(f"node{node}" for node in range(count)), "inject"]):
            decisions.append(Decision(f"{name}.combiner", len(self.combiners), group))
            decisions.append(Decision(f"{name}.activation", len(self.activations), group))
        return [*decisions, Decision("memory_from", count, count), Decision("inject_at", count, count)]

    def decode(self, values: Sequence[int]) -> str:
        *choices, memory_from, inject_at = values
        pairs: list[Pair] = [
            (self.combiners[combiner], self.activations[activation])
            for combiner, activation in zip(choices[::2], choices[1::2], strict=True)
        ]
        return str(Tree(pairs[:-1], pairs[-1], memory_from, inject_at))

    def format_genotype(self, genotype: str) -> str:
        return LSTM_NAME if genotype == LSTM_NAME else str(_parse(genotype))

    def canonical(self, genotype: str) -> str:
        return LSTM_NAME if genotype == LSTM_NAME else str(_with_sorted_branches(_parse(genotype)))

    def tuned(self, metric: Metric) -> Metric:
        return replace(metric, reward_scale=self.reward_scale)

    def module(self, genotype: str, data: Dimensions, training: TextTraining) -> "nn.Module":
        from nasflow.spaces.cell.network import LanguageModel

        return LanguageModel(self.blueprint(genotype, data), training)

    def blueprint(self, genotype: str, data: Dimensions) -> LanguageBlueprint:
        cell = LSTM if genotype == LSTM_NAME else _equations(_parse(genotype))

        def params(units: int) -> int:
            return LanguageBlueprint(cell, data.outputs, units, self.tied).size()["params"]

        units = self.hidden or DEFAULT_UNITS
        if self.params and not self.hidden:
            units = bisect_right(range(1, MAX_UNITS + 1), self.params, key=params)
            if not units:
                raise InputError(f"space.params is {self.params:,}, but one unit takes {params(1):,}; raise it")
        return LanguageBlueprint(cell, data.outputs, units, self.tied)


def _equations(tree: Tree) -> Cell:
    equations: list[Equation] = []

    def apply(pair: Pair, inputs: Sequence[str], suffix: object) -> str:
        """Append a node's equations, named z before the activation and a after it, and return its output's name."""
        combiner, activation = pair
        equations.append(Equation(f"z{suffix}", combiner, tuple(inputs)))
        if activation != "identity":
            equations.append(Equation(f"a{suffix}", activation, (f"z{suffix}",)))
        return equations[-1].name

    outputs: list[str] = []
    for node, pair in enumerate(tree.nodes):
        output = apply(pair, [outputs[child] for child in tree.children(node)] or [f"W{node}", f"U{node}"], node)
        outputs.append(apply(tree.inject, [output, PREVIOUS_CELL], "c") if node == tree.inject_at else output)
    return Cell(tree.base, tuple(equations), hidden=outputs[-1], memory=f"z{tree.memory_from}")


def _with_sorted_branches(tree: Tree) -> Tree:
    """Return the tree with each node's two branches in canonical order.

    Every combiner is symmetric, so swapping the branches does not change the cell.
    """
    subtree_keys: list[tuple[Any, ...]] = []
    for node, pair in enumerate(tree.nodes):
        branches = sorted(subtree_keys[child] for child in tree.children(node))
        subtree_keys.append((pair, node == tree.memory_from, node == tree.inject_at, branches))
    order: list[int] = []
    level = [len(tree.nodes) - 1]
    while level:
        order = level + order
        level = [
            child for node in level for child in sorted(tree.children(node), key=lambda child: subtree_keys[child])
        ]
    nodes = [tree.nodes[node] for node in order]
    return Tree(nodes, tree.inject, order.index(tree.memory_from), order.index(tree.inject_at))


def _parse(genotype: str) -> Tree:
    tokens = re.findall(r"[^\s/|,;]+", genotype.lower())
    # Each of the 2 * base - 1 nodes takes two tokens, as does the injection, and two node numbers follow.
    if len(tokens) not in [4 * base + 2 for base in BASES]:
        raise InputError(
            f"bad cell genotype: {reprlib.repr(genotype)} has {len(tokens)} tokens, but a base of 2, 4, 8… takes 10, "
            "18, 34…, as in 'add/tanh|mul/relu|mul/sigmoid|add/relu|1|0'"
        )
    *words, memory_from, inject_at = tokens
    for position, word in enumerate(words):
        what, known = ("activation", get_args(Activation)) if position % 2 else ("combiner", get_args(Combiner))
        if word not in known:
            raise InputError(f"bad cell genotype: token {position + 1} is an {unknown(what, word[:40], list(known))}")
    pairs = list(zip(words[::2], words[1::2], strict=True))
    if not {memory_from, inject_at} <= set(map(str, range(len(pairs) - 1))):
        raise InputError(f"bad cell genotype: its last two tokens must be nodes, from 0 to {len(pairs) - 2}")
    return Tree(pairs[:-1], pairs[-1], int(memory_from), int(inject_at))
