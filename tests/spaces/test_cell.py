from itertools import product
from math import prod

import pytest

from nasflow.data.shapes import Dimensions
from nasflow.errors import InputError
from nasflow.spaces.cell.space import CellSpace
from nasflow.spaces.named import NAMED

EXAMPLE = "add/tanh|mul/relu|mul/sigmoid|add/relu|1|0"


def test_base_8_has_the_papers_number_of_cells():
    assert prod(decision.options for decision in CellSpace().decisions(0)) == 8**16 * 15**2


def test_only_cells_whose_branches_are_swapped_share_a_canonical_form():
    space = CellSpace(base=2, activations=["tanh", "relu"])
    genotypes = [space.decode(values) for values in product(*(range(each.options) for each in space.decisions(0)))]
    # Burnside: a cell is its own mirror image if its leaves are equal and both indices name the root.
    assert len(set(genotypes)) == 4**4 * 9
    assert len({space.canonical(genotype) for genotype in genotypes}) == (4**4 * 9 + 4**3) // 2
    assert space.canonical("mul/relu|add/tanh|mul/sigmoid|add/relu|0|1") == space.canonical(EXAMPLE)


@pytest.mark.parametrize(
    "text", ["add tanh mul relu mul sigmoid add relu 1 0", " Add/Tanh, mul/relu,\nmul/sigmoid; add/relu | 1 | 0"]
)
def test_any_separators_will_do(text):
    assert CellSpace().format_genotype(text) == EXAMPLE


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has 0 tokens"),
        (EXAMPLE + "|0", "has 11 tokens"),
        (EXAMPLE.replace("tanh", "tan"), "token 2 is an unknown activation 'tan'; did you mean 'tanh'"),
        (EXAMPLE.replace("add", "relu"), "token 1 is an unknown combiner"),
        (EXAMPLE.replace("1", "3"), "from 0 to 2"),
    ],
)
def test_a_bad_genotype_is_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        CellSpace().canonical(text)


@pytest.mark.parametrize(("tied", "units"), [(False, 537), (True, 649)])
def test_a_budget_of_20_million_gives_the_papers_units(tied, units):
    assert CellSpace(params="2e7", tied=tied).blueprint(NAMED["nascell"].genotype, Dimensions(10_000)).units == units


def test_hidden_overrides_the_budget_and_an_impossible_budget_is_refused():
    assert CellSpace(params=10, hidden=7).blueprint(EXAMPLE, Dimensions(100)).units == 7
    with pytest.raises(InputError, match="one unit takes 308"):
        CellSpace(params=10).blueprint(EXAMPLE, Dimensions(100))
