import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nasflow.data.shapes import Dimensions, Shape
from nasflow.errors import InputError
from nasflow.spaces.macro.genotype import Network, parse
from nasflow.spaces.macro.space import MacroSpace
from nasflow.spaces.named import NAMED
from nasflow.spec.loading import load_spec

CIFAR = Shape(3, 32, 32)
PUBLISHED_V1 = (
    "3x3x36|3x3x48(1)|3x3x36(1,2)|5x5x36(1,2,3)|3x7x48(3,4)|7x7x48(2,3,4,5)|7x7x48(2,3,4,5,6)|7x3x36(1,6,7)|"
    "7x1x36(1,5,6,8)|7x7x36(1,3,4,5,6,7,8,9)|5x7x36(1,2,5,6,7,8,9,10)|7x7x48(1,2,3,4,6,11)|"
    "7x5x48(1,3,6,7,8,9,10,11,12)|7x5x48(3,7,12,13)|7x5x48(2,7,11,12,13,14)"
)


def test_the_published_network_has_its_weights():
    size = MacroSpace().blueprint(PUBLISHED_V1, Dimensions(10, CIFAR)).size()
    assert (size["convolutions"], size["conv_weights"]) == (15, 4_199_868)


def test_decisions_spell_a_genotype():
    assert MacroSpace(depth=3).decode([1, 2, 0, 0, 3, 3, 1, 1, 1, 1, 0, 1]) == "3x5x24|1x7x64(1)|3x3x36(2)"
    assert MacroSpace(depth=1, strides=[1, 2]).decode([1, 1, 0, 1, 0]) == "3x3x24/2x1"


def test_the_repair_rules():
    _, _, second, _, fourth, average, _ = (
        MacroSpace().blueprint("3x3x4|3x3x5/2x2|1x1x6|1x1x7(1,2)", Dimensions(10, CIFAR)).layers
    )
    assert second.inputs == (0,)  # no input: it reads the image
    assert (second.out_shape, fourth.in_shape) == ((5, 16, 16), (9, 32, 32))  # the smaller map is padded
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
    layers, inputs, _ = parse(genotype)
    assert str(Network(layers, inputs)) == genotype
    order = []
    while len(order) < len(layers):
        ready = [n for n in range(len(layers)) if n not in order and set(inputs[n]) <= set(order)]
        order.append(data.draw(st.sampled_from(ready)))
    reordered = str(Network([layers[n] for n in order], [tuple(order.index(s) for s in inputs[n]) for n in order]))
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


def test_the_published_network_has_its_published_size():
    sizes = [
        MacroSpace().blueprint(NAMED[name].genotype, Dimensions(10, Shape(3, 32, 32))).size()
        for name in ("nas-v1-no-skips", "nas-v1", "nas-v1-all-skips")
    ]
    assert [size["convolutions"] for size in sizes] == [15] * 3
    assert sizes[0]["conv_weights"] < sizes[1]["conv_weights"] == 4_199_868 < sizes[2]["conv_weights"]


@pytest.mark.parametrize(("preset", "filters"), [("nas-cifar10-v3", 6), ("nas-cifar10-v3-wide", 46)])
def test_v3_has_39_layers_in_dense_blocks_and_pools_after_13_and_24(preset, filters):
    space = load_spec(preset).space
    chain = space.decode([int(each.source == each.group - 1) for each in space.decisions(12_799)])
    layers = [layer for layer in space.blueprint(chain, Dimensions(10, Shape(3, 32, 32))).layers if layer.op == "conv"]
    assert [layer.out_shape.height for layer in layers] == [32] * 13 + [16] * 11 + [8] * 15
    assert [layer.in_shape.channels for layer in layers[3:]] == [3 * filters, 4 * filters, 5 * filters] * 12


def test_fixed_pooling_keeps_layers_in_their_order():
    first, second = "3x3x6|5x5x6", "5x5x6|3x3x6"
    assert MacroSpace().canonical(first) == MacroSpace().canonical(second)
    assert MacroSpace(pool_at=[1]).canonical(first) != MacroSpace(pool_at=[1]).canonical(second)


def test_the_optional_decisions_reach_the_genotype_and_the_network():
    space = MacroSpace(depth=2, rates=[0.1, 0.02], predict=["pooling", "batch_norm", "contrast_norm"])
    genotype = space.decode([1, 1, 1, 0, 1, 1, 1, 0, 0, 0, 0, 0, 0, 1])
    assert genotype == space.canonical(genotype) == "3x3x24+nobn+lcn+pool|1x1x24(1)@0.02"
    layers = space.blueprint(genotype, Dimensions(10, Shape(3, 8, 8))).layers[1:5]
    assert [(layer.op, layer.batch_norm) for layer in layers] == [
        ("conv", False), ("contrast", False), ("pool", False), ("conv", True),
    ]  # fmt: skip


@pytest.mark.parametrize("genotype", ["3x3x6@", "3x3x6@0", "3x3x6@nan", "3x3x6@-1", "3x3x6+max"])
def test_a_bad_rate_or_switch_is_refused(genotype):
    with pytest.raises(InputError, match="bad macro genotype"):
        MacroSpace().canonical(genotype)
