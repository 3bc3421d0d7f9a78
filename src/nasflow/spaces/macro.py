"""Zoph and Le's convolutional space (2017): each layer's filters, and the earlier layers that feed it."""

import re
import reprlib
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, Field

from nasflow.errors import InputError
from nasflow.settings import Settings
from nasflow.spaces.base import Decision
from nasflow.spaces.blueprint import IMAGE, Blueprint, Shape, odd_kernel
from nasflow.spaces.graphs import canonical_order, renumbered

MAX_DEPTH = 64
MAX_FILTERS = 4096
MAX_STRIDE = 8
LAYER = re.compile(r"(\d{1,9})x(\d{1,9})x(\d{1,9})(?:/(\d{1,9})x(\d{1,9}))?(?:\((\d{1,9}(?:,\d{1,9})*)\))?", re.ASCII)


class Convolution(NamedTuple):
    height: int
    width: int
    filters: int
    stride_height: int = 1
    stride_width: int = 1


class MacroSpace(Settings):
    kind: Literal["macro"] = "macro"
    depth: int = Field(6, ge=1, le=MAX_DEPTH)
    grow_by: int = Field(2, ge=0)
    grow_every: int = Field(1600, ge=1)
    max_depth: int = Field(20, ge=1, le=MAX_DEPTH)
    filter_sizes: list[Annotated[int, AfterValidator(odd_kernel)]] = Field([1, 3, 5, 7], min_length=1)
    filters: list[Annotated[int, Field(ge=1, le=MAX_FILTERS)]] = Field([24, 36, 48, 64], min_length=1)
    strides: list[Annotated[int, Field(ge=1, le=MAX_STRIDE)]] = Field([1], min_length=1)

    def decisions(self, child: int) -> list[Decision]:
        grown = self.depth + self.grow_by * (child // self.grow_every)
        decisions = []
        for layer in range(max(self.depth, min(grown, self.max_depth))):
            name = f"layer{layer + 1}"
            decisions += [Decision(f"{name}.{key}", len(options), layer) for key, options in self._choices().items()]
            decisions += [Decision(f"{name}.from{source + 1}", 2, layer, source) for source in range(layer)]
        return decisions

    def decode(self, values: Sequence[int]) -> str:
        choices, remaining = self._choices(), list(reversed(values))
        layers: list[Convolution] = []
        inputs = []
        while remaining:
            chosen = {key: options[remaining.pop()] for key, options in choices.items()}
            inputs.append(tuple(source for source in range(len(layers)) if remaining.pop()))
            layers.append(Convolution(**chosen))
        return _spell(layers, inputs)

    def canonical(self, genotype: str) -> str:
        layers, inputs = _parse(genotype)
        order = canonical_order(inputs, layers)
        return _spell([layers[index] for index in order], renumbered(inputs, order))

    def blueprint(self, genotype: str, image: Shape, classes: int) -> Blueprint:
        layers, inputs = _parse(genotype)
        network = Blueprint(image)
        built: list[int] = []
        for number, (layer, sources) in enumerate(zip(layers, inputs, strict=True), start=1):
            reads = [built[source] for source in sources] or [IMAGE]
            kernel, stride = (layer.height, layer.width), (layer.stride_height, layer.stride_width)
            built.append(network.conv(str(number), reads, layer.filters, kernel, stride, "concat"))
        consumed = {source for sources in inputs for source in sources}
        network.classifier(network.average([built[i] for i in range(len(built)) if i not in consumed]), classes)
        return network

    def _choices(self) -> dict[str, list[int]]:
        choices = {"height": self.filter_sizes, "width": self.filter_sizes, "filters": self.filters}
        if self.strides != [1]:
            choices |= {"stride_height": self.strides, "stride_width": self.strides}
        return choices


def _spell(layers: Sequence[Convolution], inputs: Sequence[tuple[int, ...]]) -> str:
    words = []
    for layer, sources in zip(layers, inputs, strict=True):
        word = f"{layer.height}x{layer.width}x{layer.filters}"
        if (layer.stride_height, layer.stride_width) != (1, 1):
            word += f"/{layer.stride_height}x{layer.stride_width}"
        if sources:
            word += f"({','.join(str(source + 1) for source in sources)})"
        words.append(word)
    return "|".join(words)


def _parse(genotype: str) -> tuple[list[Convolution], list[tuple[int, ...]]]:
    words = "".join(genotype.lower().split()).split("|")
    if len(words) > MAX_DEPTH:
        raise InputError(f"a macro genotype has at most {MAX_DEPTH} layers, not {len(words)}")
    layers, inputs = [], []
    for index, word in enumerate(words):
        try:
            layer, sources = _parse_layer(word, index)
        except ValueError as error:
            raise InputError(f"bad macro genotype: layer {index + 1} is {reprlib.repr(word)}; {error}") from None
        layers.append(layer)
        inputs.append(sources)
    return layers, inputs


def _parse_layer(word: str, index: int) -> tuple[Convolution, tuple[int, ...]]:
    if not (match := LAYER.fullmatch(word)):
        raise ValueError("write height x width x filters, then any inputs, as in '3x3x36|5x1x48(1)|3x3x24(1,2)'")
    *numbers, listed = match.groups()
    layer = Convolution(*(int(number) for number in numbers if number is not None))
    odd_kernel(layer.height)
    odd_kernel(layer.width)
    if not 1 <= layer.filters <= MAX_FILTERS:
        raise ValueError(f"a layer has from 1 to {MAX_FILTERS} filters")
    if not all(1 <= stride <= MAX_STRIDE for stride in (layer.stride_height, layer.stride_width)):
        raise ValueError(f"a stride is from 1 to {MAX_STRIDE}")
    sources = sorted(int(number) - 1 for number in listed.split(",")) if listed else []
    if len(set(sources)) < len(sources) or not all(0 <= source < index for source in sources):
        raise ValueError("its inputs must be earlier layers, numbered from 1 and each named once")
    return layer, tuple(sources)
