import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nasflow.errors import InputError
from nasflow.spaces import MacroSpace
from nasflow.spaces.blueprint import Shape
from nasflow.spaces.macro import _parse, _spell

CIFAR = Shape(3, 32, 32)
PUBLISHED_V1 = (
    "3x3x36|3x3x48(1)|3x3x36(1,2)|5x5x36(1,2,3)|3x7x48(3,4)|7x7x48(2,3,4,5)|7x7x48(2,3,4,5,6)|7x3x36(1,6,7)|"
    "7x1x36(1,5,6,8)|7x7x36(1,3,4,5,6,7,8,9)|5x7x36(1,2,5,6,7,8,9,10)|7x7x48(1,2,3,4,6,11)|"
    "7x5x48(1,3,6,7,8,9,10,11,12)|7x5x48(3,7,12,13)|7x5x48(2,7,11,12,13,14)"
)


def test_the_published_network_has_its_weights():
    size = MacroSpace().blueprint(PUBLISHED_V1, CIFAR, 10).size()
    assert (size["convolutions"], size["conv_weights"]) == (15, 4_199_868)


def test_decisions_spell_a_genotype():
    assert MacroSpace(depth=3).decode([1, 2, 0, 0, 3, 3, 1, 1, 1, 1, 0, 1]) == "3x5x24|1x7x64(1)|3x3x36(2)"
    assert MacroSpace(depth=1, strides=[1, 2]).decode([1, 1, 0, 1, 0]) == "3x3x24/2x1"


def test_the_repair_rules():
    _, _, second, _, fourth, average, _ = MacroSpace().blueprint("3x3x4|3x3x5/2x2|1x1x6|1x1x7(1,2)", CIFAR, 10).layers
    assert second.inputs == (0,)  # no input: it reads the image
    assert (second.writes, fourth.reads) == ((5, 16, 16), (9, 32, 32))  # the smaller map is padded
    assert average.inputs == (3, 4)  # whatever nothing consumes goes to the classifier


@pytest.mark.parametrize(("child", "depth"), [(0, 6), (1599, 6), (1600, 8), (12_799, 20), (10**9, 20)])
def test_depth_grows_as_in_the_paper(child, depth):
    decisions = MacroSpace().decisions(child)
    assert decisions[-1].group + 1 == depth
    assert sum(decision.source is not None for decision in decisions) == depth * (depth - 1) // 2
    assert decisions[:33] == MacroSpace().decisions(0)


@given(st.data())
def test_any_reordering_of_the_layers_has_the_same_canonical_form(data):
    space = MacroSpace(depth=data.draw(st.integers(1, 8)), filter_sizes=[3], filters=[4, 8])
    genotype = space.decode([data.draw(st.integers(0, d.options - 1)) for d in space.decisions(0)])
    layers, inputs = _parse(genotype)
    assert _spell(layers, inputs) == genotype
    order = []
    while len(order) < len(layers):
        ready = [n for n in range(len(layers)) if n not in order and set(inputs[n]) <= set(order)]
        order.append(data.draw(st.sampled_from(ready)))
    reordered = _spell([layers[n] for n in order], [tuple(order.index(s) for s in inputs[n]) for n in order])
    assert space.canonical(reordered) == space.canonical(genotype)


def test_different_networks_have_different_canonical_forms():
    genotypes = ["3x3x8|1x1x8(1)", "1x1x8|3x3x8(1)", "3x3x8|1x1x8", "3x1x8|1x1x8", "1x3x8|1x1x8", "3x3x8/2x2|1x1x8"]
    assert len({MacroSpace().canonical(genotype) for genotype in genotypes}) == len(genotypes)


def test_a_symmetric_network_does_not_take_factorial_time():
    started = time.process_time()
    MacroSpace().canonical("|".join(["1x1x8"] * 32 + [f"1x1x8({n + 1})" for n in range(32)]))
    assert time.process_time() - started < 5


@pytest.mark.parametrize(
    "genotype", ["", "3x3", "2x3x8", "3x3x0", "3x3x8(1)", "3x3x8|3x3x8(0)", "3x3x8|3x3x8(1,1)", "3x3x8/0x1", "1-01"]
)
def test_a_bad_genotype_is_refused(genotype):
    with pytest.raises(InputError, match="bad macro genotype: layer"):
        MacroSpace().canonical(genotype)
