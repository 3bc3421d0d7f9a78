"""A recurrent cell as a list of elementwise equations, from which its size, drawing and torch module are derived.

A cell is a tree of operations. Each leaf k of the tree has two weight matrices of its own: it multiplies the layer's
input x_t by one, giving the value named "Wk", and the previous hidden state h_{t-1} by the other, giving "Uk".
Everything after those matrix products is elementwise.
"""

from dataclasses import dataclass
from typing import NamedTuple

LAYERS = 2  # the number of stacked recurrent layers in the language model
PREVIOUS_CELL = "c'"  # the name of the previous memory state, c_{t-1}, in the equations
FORMULAS = {"add": "{} + {}", "mul": "{} * {}", "max": "max({}, {})"}  # how each binary operation is written as text


class Equation(NamedTuple):
    """One elementwise operation of a cell, which gives `name` the value of `op` applied to `inputs`."""

    name: str
    op: str  # a binary operation ("add", "mul" or "max") or an activation function
    # Each input is the name of an earlier equation, a leaf's matrix product such as "W0" or "U0", or PREVIOUS_CELL.
    inputs: tuple[str, ...]


@dataclass(frozen=True)
class Cell:
    """A recurrent cell, as its equations in the order of evaluation."""

    leaves: int  # the number of leaves in the tree, and so of (Wk, Uk) pairs
    equations: tuple[Equation, ...]
    hidden: str  # the name of the equation that gives the new hidden state, h_t
    memory: str  # the name of the equation that gives the new memory state, c_t
    bias: bool = False  # whether a bias is added to each Wk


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
