from itertools import permutations, product

import pytest

from nasflow.data.shapes import Dimensions, Shape
from nasflow.errors import InputError
from nasflow.spaces.genetic import GeneticSpace
from nasflow.spaces.named import NAMED
from nasflow.spec.loading import load_spec

CIFAR = Shape(3, 32, 32)


def wiring(genotype):
    layers = GeneticSpace().blueprint(genotype, Dimensions(10, CIFAR)).layers
    return {layer.name: [layers[i].name for i in layer.inputs] for layer in layers if layer.op == "conv"}


def test_bits_are_grouped_by_target():
    assert GeneticSpace(nodes=[4, 2]).decode([1, 0, 1, 1, 0, 1, 0]) == "1-01-101|0"
    assert wiring("1-01-101") == {
        "1.in": ["image"],
        "1.1": ["1.in"],
        "1.2": ["1.1"],
        "1.3": ["1.2"],
        "1.4": ["1.1", "1.3"],
        "1.out": ["1.4"],
    }


def test_default_nodes_serve_every_source_and_sink_and_an_isolated_node_is_dropped():
    assert wiring("0-10-010-0000") == {
        "1.in": ["image"],
        "1.1": ["1.in"],
        "1.2": ["1.in"],
        "1.3": ["1.1"],
        "1.4": ["1.2"],
        "1.out": ["1.3", "1.4"],
    }


def test_an_empty_stage_is_one_convolution_and_a_full_one_is_not_empty():
    assert list(wiring("0-00-000")) == ["1.in"]
    assert len(wiring("1-11-111")) == 6


@pytest.mark.parametrize(("nodes", "strings"), [([3, 5], 8_192), ([3, 4, 5], 524_288)])
def test_the_papers_space_sizes(nodes, strings):
    assert 2 ** len(GeneticSpace(nodes=nodes).decisions(0)) == strings


def test_the_default_network_is_the_papers_for_cifar():
    conv_weights = 25 * (3 * 8 + 8 * 16 + 16 * 32)
    head = (32 * 4 * 4 + 1) * 128 + (128 + 1) * 10
    assert GeneticSpace().blueprint("0-00|0-00-000|0-00-000-0000", Dimensions(10, CIFAR)).size() == {
        "params": conv_weights + 2 * (8 + 16 + 32) + head,
        "convolutions": 3,
        "conv_weights": conv_weights,
        "multiply_adds": 25 * (3 * 8 * 1024 + 8 * 16 * 256 + 16 * 32 * 64) + 512 * 128 + 128 * 10,
    }


@pytest.mark.parametrize(("nodes", "graphs"), [(2, 2), (3, 6), (4, 31), (5, 302), (6, 5984)])
def test_there_is_one_canonical_form_for_each_unlabelled_dag(nodes, graphs):
    space = GeneticSpace(nodes=[nodes])
    strings = (space.decode(bits) for bits in product([0, 1], repeat=len(space.decisions(0))))
    assert len({space.canonical(string) for string in strings}) == graphs


def test_the_canonical_form_is_the_same_graph():
    def edges(stage):
        return {(s, t + 1) for t, group in enumerate(stage.split("-")) for s, bit in enumerate(group) if bit == "1"}

    space = GeneticSpace(nodes=[5])
    for bits in product([0, 1], repeat=10):
        before, after = edges(space.decode(bits)), edges(space.canonical(space.decode(bits)))
        assert any({(order[s], order[t]) for s, t in before} == after for order in permutations(range(5)))


@pytest.mark.parametrize("genotype", ["", "1-0", "1-012", "2", "1|", "1-01||1", "3x3x36", "1|" * 9 + "1"])
def test_a_bad_genotype_is_refused(genotype):
    with pytest.raises(InputError, match="genetic genotype"):
        GeneticSpace().canonical(genotype)


def test_a_genotype_overrides_the_stages_if_the_widths_allow():
    assert GeneticSpace().blueprint("1 | 1 | 1 | 1", Dimensions(10, CIFAR)).size()["convolutions"] == 16
    with pytest.raises(InputError, match=r"4 stages but space\.widths has 3"):
        GeneticSpace(widths=[4, 4, 4]).blueprint("1|1|1|1", Dimensions(10, CIFAR))


def test_on_mnist_the_all_zero_network_is_lenet():
    network = load_spec("genetic-mnist").space.blueprint("0-00|0-00-000-0000", Dimensions(10, Shape(1, 28, 28)))
    outputs = [str(layer.out_shape) for layer in network.layers[1:]]
    assert outputs == ["24x24x20", "12x12x20", "8x8x50", "4x4x50", "1x1x500", "1x1x10"]


def test_the_ilsvrc_network_begins_and_ends_as_vgg():
    layers = (
        load_spec("genet-ilsvrc")
        .space.blueprint(NAMED["genet-1"].genotype, Dimensions(1000, Shape(3, 224, 224)))
        .layers
    )
    pooled = [str(layer.out_shape) for layer in layers if layer.op == "pool"]
    assert pooled == ["112x112x64", "56x56x128", "28x28x256", "14x14x512", "7x7x512"]
    assert [layer.params for layer in layers[-3:]] == [102_764_544, 16_781_312, 4_097_000]
