"""The text form of a network in the macro space, such as `3x3x36|5x1x48/2x2+pool(1)@0.05`.

Bars separate the layers. A layer is kernel height x kernel width x filters, optionally followed by a /stride, any
+switches, and the numbers of its input layers in brackets. A learning rate may follow the @.
"""

import re
import reprlib
from typing import NamedTuple

from nasflow.errors import InputError
from nasflow.spaces.convolutional.blueprint import odd_kernel

MAX_DEPTH = 64
MAX_FILTERS = 4096
MAX_STRIDE = 8
SWITCHES = ("nobn", "lcn", "pool")
LAYER = re.compile(
    r"(?P<filter>\d{1,9}x\d{1,9}x\d{1,9})(?:/(?P<stride>\d{1,9}x\d{1,9}))?"
    rf"(?P<switches>(?:\+(?:{'|'.join(SWITCHES)}))*)(?:\((?P<inputs>\d{{1,9}}(?:,\d{{1,9}})*)\))?",
    re.ASCII,
)


class Convolution(NamedTuple):
    """The choices for one layer of a macro network.

    The last three are switches, 0 or 1: `nobn` leaves out batch norm, `lcn` adds local contrast normalisation, and
    `pool` adds max pooling.
    """

    height: int
    width: int
    filters: int
    stride_height: int = 1
    stride_width: int = 1
    nobn: int = 0
    lcn: int = 0
    pool: int = 0


class Network(NamedTuple):
    """A parsed macro genotype: the layers, each layer's inputs, and an optional learning rate."""

    layers: list[Convolution]
    inputs: list[tuple[int, ...]]
    rate: float | None = None

    def __str__(self) -> str:
        words = []
        for layer, sources in zip(self.layers, self.inputs, strict=True):
            word = f"{layer.height}x{layer.width}x{layer.filters}"
            if (layer.stride_height, layer.stride_width) != (1, 1):
                word += f"/{layer.stride_height}x{layer.stride_width}"
            word += "".join(f"+{switch}" for switch in SWITCHES if getattr(layer, switch))
            if sources:
                word += f"({','.join(str(source + 1) for source in sources)})"
            words.append(word)
        return "|".join(words) + ("" if self.rate is None else f"@{self.rate!r}")


def parse(genotype: str) -> Network:
    """Parse a macro genotype, or raise an InputError that says what is wrong with it."""
    body, has_rate, rate = "".join(genotype.lower().split()).partition("@")
    words = body.split("|")
    if len(words) > MAX_DEPTH:
        raise InputError(f"a macro genotype has at most {MAX_DEPTH} layers, not {len(words)}")
    network = Network([], [], _parse_rate(rate) if has_rate else None)
    for index, word in enumerate(words):
        try:
            layer, sources = _parse_layer(word, index)
        except ValueError as error:
            raise InputError(f"bad macro genotype: layer {index + 1} is {reprlib.repr(word)}; {error}") from None
        network.layers.append(layer)
        network.inputs.append(sources)
    return network


def _parse_rate(text: str) -> float:
    if not re.fullmatch(r"\d{1,20}(\.\d{1,30})?(e[-+]?\d\d?)?", text, re.ASCII) or not float(text):
        raise InputError(f"bad macro genotype: after @ comes a learning rate such as 0.05, not {reprlib.repr(text)}")
    return float(text)


def _parse_layer(word: str, index: int) -> tuple[Convolution, tuple[int, ...]]:
    if not (match := LAYER.fullmatch(word)):
        raise ValueError("write height x width x filters, then any inputs, as in '3x3x36|5x1x48(1)|3x3x24(1,2)'")
    numbers = f"{match['filter']}x{match['stride'] or '1x1'}".split("x")
    layer = Convolution(*map(int, numbers), *(int(switch in match["switches"]) for switch in SWITCHES))
    odd_kernel(layer.height)
    odd_kernel(layer.width)
    if not 1 <= layer.filters <= MAX_FILTERS:
        raise ValueError(f"a layer has from 1 to {MAX_FILTERS} filters")
    if not all(1 <= stride <= MAX_STRIDE for stride in (layer.stride_height, layer.stride_width)):
        raise ValueError(f"a stride is from 1 to {MAX_STRIDE}")
    sources = sorted(int(number) - 1 for number in match["inputs"].split(",")) if match["inputs"] else []
    if len(set(sources)) < len(sources) or not all(0 <= source < index for source in sources):
        raise ValueError("its inputs must be earlier layers, numbered from 1 and each named once")
    return layer, tuple(sources)
