"""Architectures that can be given by name: those published in the NAS papers, and the LSTM baseline."""

from typing import NamedTuple

from nasflow.spaces.cell.space import LSTM_NAME


class Named(NamedTuple):
    """A named architecture: the kind of its space, and its genotype."""

    kind: str
    genotype: str


# Zoph and Le's first published network: each layer's filters, and the layers that feed it, numbered from 1.
_V1 = [
    ("3x3x36", []),
    ("3x3x48", [1]),
    ("3x3x36", [1, 2]),
    ("5x5x36", [1, 2, 3]),
    ("3x7x48", [3, 4]),
    ("7x7x48", [2, 3, 4, 5]),
    ("7x7x48", [2, 3, 4, 5, 6]),
    ("7x3x36", [1, 6, 7]),
    ("7x1x36", [1, 5, 6, 8]),
    ("7x7x36", [1, 3, 4, 5, 6, 7, 8, 9]),
    ("5x7x36", [1, 2, 5, 6, 7, 8, 9, 10]),
    ("7x7x48", [1, 2, 3, 4, 6, 11]),
    ("7x5x48", [1, 3, 6, 7, 8, 9, 10, 11, 12]),
    ("7x5x48", [3, 7, 12, 13]),
    ("7x5x48", [2, 7, 11, 12, 13, 14]),
]


def _v1_wired(inputs: list[list[int]]) -> Named:
    """Return the layers of `_V1` as a macro architecture, with `inputs` as the layers that feed each one."""
    layers = (f"{filters}({','.join(map(str, sources))})" for (filters, _), sources in zip(_V1, inputs, strict=True))
    return Named("macro", "|".join(layers).replace("()", ""))


NAMED = {
    "nas-v1": _v1_wired([inputs for _, inputs in _V1]),
    "nas-v1-all-skips": _v1_wired([list(range(1, count + 1)) for count in range(len(_V1))]),
    "nas-v1-no-skips": _v1_wired([[count] if count else [] for count in range(len(_V1))]),
    "nascell": Named(
        "cell",
        "add/sigmoid|add/relu|add/sigmoid|mul/relu|add/tanh|add/sigmoid|add/tanh|add/sigmoid|"
        "mul/tanh|add/tanh|mul/tanh|add/sigmoid|mul/identity|add/tanh|mul/tanh|add/tanh|12|8",
    ),
    "nascell-max": Named(
        "cell",
        "max/tanh|max/identity|add/tanh|add/relu|add/tanh|max/tanh|add/tanh|add/identity|"
        "add/identity|add/sigmoid|add/sigmoid|add/sigmoid|mul/identity|mul/sigmoid|mul/tanh|add/identity|12|0",
    ),
    "lstm": Named("cell", LSTM_NAME),
    "genet-1": Named("genetic", "1-01|0-01-100|0-11-101-0001"),
    "genet-2": Named("genetic", "1-01|1-01-100|0-11-101-0001"),
}
