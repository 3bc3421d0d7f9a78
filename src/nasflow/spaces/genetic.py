"""The Genetic CNN encoding (Xie and Yuille, 2017): a bit for each pair of nodes in each stage."""

import reprlib
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from nasflow.data.shapes import Dimensions
from nasflow.errors import InputError
from nasflow.spaces.choices.choice import Choice
from nasflow.spaces.convolutional.blueprint import Blueprint, odd_kernel
from nasflow.spaces.convolutional.graphs import canonical_order, renumbered
from nasflow.spaces.convolutional.space import ConvolutionalSpace
from nasflow.spaces.decisions import Decision

MAX_NODES = 16
MAX_STAGES = 8
MAX_WIDTH = 4096
DEFAULT_WIDTHS = [8 * 2**stage for stage in range(MAX_STAGES)]

Width = Annotated[int, Field(ge=1, le=MAX_WIDTH)]
Stage = list[tuple[int, ...]]  # each node's predecessors


class GeneticSpace(ConvolutionalSpace):
    """The Genetic CNN space, in which each stage is a graph of convolutions with a bit for each possible edge."""

    kind: Literal["genetic"] = "genetic"
    nodes: list[Annotated[int, Field(ge=2, le=MAX_NODES)]] = Field([3, 4, 5], min_length=1, max_length=MAX_STAGES)
    widths: list[Width] | None = None
    stem: list[Annotated[list[Width], Field(min_length=1, max_length=MAX_NODES)]] = Field([], max_length=MAX_STAGES)
    first_kernel: Annotated[int, AfterValidator(odd_kernel)] = 5
    first_padded: bool = True
    pool: int = Field(3, ge=2, le=3)
    dense: int = Field(128, ge=1, le=65536)
    dense_layers: int = Field(1, ge=1, le=8)
    dropout: float = Field(0.5, ge=0, lt=1)

    @model_validator(mode="after")
    def _check_widths(self) -> Self:
        if self.widths is not None and len(self.widths) < len(self.nodes):
            raise ValueError(
                f"widths has {len(self.widths)} values for {len(self.nodes)} stages; give one width for each stage"
            )
        return self

    def decisions(self, child: int) -> list[Decision]:
        return [
            Decision(f"stage{stage + 1}.{source + 1}-{target + 1}", 2, stage)
            for stage, count in enumerate(self.nodes)
            for target in range(count)
            for source in range(target)
        ]

    def decode(self, values: Sequence[int]) -> str:
        bits = iter(values)
        stages = [
            [tuple(source for source in range(target) if next(bits)) for target in range(count)] for count in self.nodes
        ]
        return _genotype(stages)

    def own_decisions(self, name: str, choice: Choice) -> dict[str, Choice]:
        """Allow `widths.N` for one stage, and `widths` for each stage separately or, given lists, for all together."""
        stages = [f"widths.{stage}" for stage in range(len(self.nodes))]
        if name not in ("widths", *stages):
            allowed = f"widths, widths.0 to {stages[-1]}, or training keys such as training.lr"
            raise ValueError(f"the genetic space cannot search {name[:60]!r}; add {allowed}")
        are_lists = name == "widths" and all(isinstance(each, list) for each in choice.options)
        for option in choice.options:
            if are_lists and len(option) != len(stages):
                raise ValueError(f"widths has {len(option)} values for {len(stages)} stages; give one for each stage")
            if any(
                type(width) is not int or not 1 <= width <= MAX_WIDTH for width in (option if are_lists else [option])
            ):
                raise ValueError(f"{name} must be whole numbers from 1 to {MAX_WIDTH}, not {reprlib.repr(option)}")
        return dict.fromkeys(stages, choice) if name == "widths" and not are_lists else {name: choice}

    def with_choices(self, choices: Mapping[str, Any]) -> Self:
        widths = choices.get("widths") or self.widths or DEFAULT_WIDTHS
        return self.model_copy(update={"widths": [choices.get(f"widths.{at}", each) for at, each in enumerate(widths)]})

    def format_genotype(self, genotype: str) -> str:
        return _genotype(_parse(genotype))

    def canonical(self, genotype: str) -> str:
        return _genotype([renumbered(stage, canonical_order(stage, [()] * len(stage))) for stage in _parse(genotype)])

    def blueprint(self, genotype: str, data: Dimensions) -> Blueprint:
        stages = _parse(genotype)
        widths = self.widths or DEFAULT_WIDTHS
        if len(widths) < len(stages):
            raise InputError(f"the genotype has {len(stages)} stages but space.widths has {len(widths)}; add widths")
        network = Blueprint(data)
        kernel = (self.first_kernel, self.first_kernel)
        last = network.downsample(0 if self.stem and self.downsample is None else self.downsample)
        for number, stem_widths in enumerate(self.stem, start=1):
            for position, width in enumerate(stem_widths, start=1):
                last = network.conv(f"stem{number}.{position}", [last], width, (3, 3))
            last = network.pool(f"stem{number}.pool", last, self.pool)
        for number, (stage, width) in enumerate(zip(stages, widths, strict=False), start=1):
            last = network.conv(f"{number}.in", [last], width, kernel, padded=self.first_padded)
            last = _add_nodes(network, number, stage, last, width)
            last = network.pool(f"{number}.pool", last, self.pool)
        for number in range(1, self.dense_layers + 1):
            last = network.dense(f"dense{number}".removesuffix("1"), last, self.dense, self.dropout)
        network.classifier(last, data.outputs)
        return network


def _add_nodes(network: Blueprint, number: int, stage: Stage, entry: int, width: int) -> int:
    """Add a stage's graph of convolutions after the layer `entry`, and return the index of the stage's output.

    As in the paper, a node with no edges is left out, a node with no predecessor reads `entry`, and a last convolution
    reads the sum of the nodes that have no successor.
    """
    consumed = {source for sources in stage for source in sources}
    if not consumed:
        return entry
    built: dict[int, int] = {}
    for node, sources in enumerate(stage):
        if sources or node in consumed:
            inputs = [built[source] for source in sources] or [entry]
            built[node] = network.conv(f"{number}.{node + 1}", inputs, width, (3, 3))
    return network.conv(f"{number}.out", [built[node] for node in built if node not in consumed], width, (3, 3))


def _genotype(stages: list[Stage]) -> str:
    def bits(stage: Stage, target: int) -> str:
        return "".join("1" if source in stage[target] else "0" for source in range(target))

    return "|".join("-".join(bits(stage, target) for target in range(1, len(stage))) for stage in stages)


def _parse(genotype: str) -> list[Stage]:
    stages = [text.split("-") for text in "".join(genotype.split()).split("|")]
    if len(stages) > MAX_STAGES or any(len(groups) >= MAX_NODES for groups in stages):
        raise InputError(f"a genetic genotype has at most {MAX_STAGES} stages of {MAX_NODES} nodes")
    for number, groups in enumerate(stages, start=1):
        for size, group in enumerate(groups, start=1):
            if len(group) != size or set(group) - {"0", "1"}:
                raise InputError(
                    f"bad genetic genotype: group {size} of stage {number} is {reprlib.repr(group)} but needs "
                    f"exactly {size} of the digits 0 and 1, as in '1-01|0-01-100'"
                )
    return [
        [(), *(tuple(source for source, bit in enumerate(group) if bit == "1") for group in groups)]
        for groups in stages
    ]
