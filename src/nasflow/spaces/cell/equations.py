"""A recurrent cell as a list of elementwise equations. Its size, its drawing and its torch module come from this."""

from dataclasses import dataclass
from typing import NamedTuple

LAYERS = 2
PREVIOUS_CELL = "c'"
FORMULAS = {"add": "{} + {}", "mul": "{} * {}", "max": "max({}, {})"}


class Equation(NamedTuple):
    """One elementwise operation of a cell, which gives `name` the value of `op` applied to `inputs`."""

    name: str
    op: str  # a combiner or an activation
    inputs: tuple[str, ...]  # earlier names; or Wk, Uk for leaf k's two products; or PREVIOUS_CELL


@dataclass(frozen=True)
class Cell:
    """A recurrent cell as equations in the order of evaluation. Each leaf has two matrix products as inputs."""

    leaves: int
    equations: tuple[Equation, ...]
    hidden: str  # the names of h_t and c_t
    memory: str
    bias: bool = False


@dataclass(frozen=True)
class LanguageBlueprint:
    """A description of a language model without torch: its cell, its sizes, and whether its embeddings are tied."""

    cell: Cell
    vocabulary: int
    units: int
    tied: bool

    def size(self) -> dict[str, int]:
        """Count the parameters, and the multiply-adds for one token."""
        recurrent = LAYERS * 2 * self.cell.leaves * self.units**2
        embedding = self.vocabulary * self.units
        biases = self.vocabulary + (LAYERS * self.cell.leaves * self.units if self.cell.bias else 0)
        return {
            "params": recurrent + (1 if self.tied else 2) * embedding + biases,
            "convolutions": 0,
            "conv_weights": 0,
            "multiply_adds": recurrent + embedding,
            "hidden": self.units,
            "cell_weights": recurrent,
        }


def _lstm() -> Cell:
    gates = {"i": "sigmoid", "f": "sigmoid", "g": "tanh", "o": "sigmoid"}
    equations = []
    for leaf, (gate, activation) in enumerate(gates.items()):
        equations += [Equation(f"z{leaf}", "add", (f"W{leaf}", f"U{leaf}")), Equation(gate, activation, (f"z{leaf}",))]
    equations += [
        Equation("kept", "mul", ("f", PREVIOUS_CELL)),
        Equation("added", "mul", ("i", "g")),
        Equation("c", "add", ("kept", "added")),
        Equation("squashed", "tanh", ("c",)),
        Equation("h", "mul", ("o", "squashed")),
    ]
    return Cell(len(gates), tuple(equations), "h", "c", bias=True)


LSTM = _lstm()
