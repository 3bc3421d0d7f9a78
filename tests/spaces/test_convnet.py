import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nasflow.data.shapes import Dimensions, Shape
from nasflow.spaces.convolutional.network import ContrastNorm, ConvNet, merge
from nasflow.spaces.genetic import GeneticSpace
from nasflow.spaces.macro.space import MacroSpace

SPACES = [
    GeneticSpace(),
    GeneticSpace(nodes=[3, 5], widths=[6, 4], pool=2, first_kernel=3),
    MacroSpace(depth=5, filters=[2, 5]),
    MacroSpace(depth=4, filters=[3], strides=[1, 2, 3]),
    GeneticSpace(nodes=[2, 3], widths=[4, 4], stem=[[2, 3]], first_padded=False, pool=2, dense=4, dense_layers=2),
    MacroSpace(depth=4, filters=[2, 3], rates=[0.1, 1e-5], predict=["batch_norm", "contrast_norm", "pooling"]),
    MacroSpace(depth=3, filters=[2, 3], strides=[1, 2], block=3, pool_at=[4, 6, 9], added_filters=1),
]


@settings(max_examples=120)
@given(st.data(), st.sampled_from(SPACES), st.sampled_from([1, 3]), st.integers(1, 13), st.integers(1, 13))
def test_any_genotype_trains_and_has_the_size_of_its_blueprint(data, space, channels, height, width):
    genotype = space.decode([data.draw(st.integers(0, d.options - 1)) for d in space.decisions(0)])
    shape, canonical = Shape(channels, height, width), space.canonical(genotype)
    blueprint = space.blueprint(genotype, Dimensions(7, shape))
    model = ConvNet(blueprint)
    logits = model(torch.randn(2, *shape))
    logits.sum().backward()
    maps = [torch.randn(2, *shape)]
    for module, layer in zip(model.layers, blueprint.layers[1:], strict=True):
        maps.append(module(merge([maps[index] for index in layer.inputs], layer.merge)))
        assert maps[-1].shape[1:] in (layer.out_shape, layer.out_shape[:1])

    assert logits.shape == (2, 7)
    assert all(weights.grad is not None for weights in model.parameters())
    assert sum(weights.numel() for weights in model.parameters()) == blueprint.size()["params"]
    assert sum(w.numel() for w in model.parameters() if w.ndim == 4) == blueprint.size()["conv_weights"]
    assert space.canonical(canonical) == canonical
    assert space.blueprint(canonical, Dimensions(7, shape)).size() == blueprint.size()


def test_maps_are_summed_or_padded_with_zeros_and_concatenated():
    large, small = torch.full((1, 1, 3, 3), 2.0), torch.ones(1, 1, 1, 2)
    assert merge([large, large, large], "sum").unique().tolist() == [6]
    assert merge([large, small], "concat")[0].tolist() == [[[2] * 3] * 3, [[0, 0, 0], [1, 1, 0], [0, 0, 0]]]


def test_parallel_nodes_start_near_the_identity_but_not_as_twins():
    model = ConvNet(GeneticSpace().blueprint("0-11", Dimensions(10, Shape(3, 8, 8))))
    first, second = (model.layers[index][0].weight for index in (1, 2))
    assert torch.allclose(first[:, :, 1, 1], torch.eye(8), atol=0.1)
    assert not torch.equal(first, second)


def test_contrast_normalisation_removes_brightness_and_contrast():
    maps = torch.randn(2, 3, 9, 9, generator=torch.Generator().manual_seed(0))
    assert torch.allclose(ContrastNorm()(maps), ContrastNorm()(5 * maps + 3), atol=1e-3)
    assert ContrastNorm()(maps).std().item() == pytest.approx(1, abs=0.1)
    assert not ContrastNorm()(torch.ones(1, 2, 4, 4)).any()
