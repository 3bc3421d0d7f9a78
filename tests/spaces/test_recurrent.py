import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.plain_cell import PlainLayer
from nasflow.data.shapes import Dimensions
from nasflow.spaces.cell.network import LanguageModel
from nasflow.spaces.cell.recurrent import RecurrentLayer
from nasflow.spaces.cell.space import CellSpace
from nasflow.spaces.named import NAMED
from nasflow.tasks.text.settings import TextTraining
from tests.helpers import DEVICES

EVERYTHING = {"combiners": ["add", "mul", "max"], "activations": ["identity", "tanh", "sigmoid", "relu", "sin"]}


@st.composite
def genotypes(draw):
    space = CellSpace(base=draw(st.sampled_from([1, 2, 4, 8, 16])), **EVERYTHING)
    return space.decode([draw(st.integers(0, decision.options - 1)) for decision in space.decisions(0)])


def layer_of(genotype, inputs, units):
    return RecurrentLayer(CellSpace().blueprint(genotype, Dimensions(10)).cell, inputs, units)


def outputs_and_gradients(layer, masked, precision=None):
    """All that a layer of 3 inputs and 4 units gives for the same random arguments, as one vector."""
    torch.manual_seed(1)
    weights = next(layer.parameters())
    options = {"device": weights.device, "dtype": weights.dtype}
    inputs, state = torch.randn(3, 2, 3, requires_grad=True, **options), torch.randn(2, 2, 4, **options) / 2
    mask, from_above = torch.rand(2, 4, **options) if masked else None, torch.randn(3, 2, 4, **options)
    with torch.autocast(weights.device.type, precision, enabled=bool(precision)):
        outputs, last = layer(inputs, state, mask)
    gradients = torch.autograd.grad(outputs, [inputs, *layer.parameters()], from_above)
    # The plain layer lists an LSTM's biases between its weights.
    ordered = [gradients[0], *sorted(gradients[1:], key=lambda each: each.ndim)]
    return torch.cat([each.flatten() for each in (outputs, last, *ordered)])


def one_step(genotype, from_input, from_hidden, memory):
    """h and c of one unit whose leaves' products are given."""
    layer = layer_of(genotype, 1, 1)
    layer.load_state_dict(
        {"from_input.weight": torch.tensor([from_input]).T, "from_hidden.weight": torch.tensor([from_hidden]).T}
    )
    return layer(torch.ones(1, 1, 1), torch.tensor([[[1.0]], [[memory]]]))[1].flatten().tolist()


@pytest.mark.parametrize("spell", [CellSpace().format_genotype, CellSpace().canonical])
def test_nascell_gives_tensorflows_values(spell):
    layer = layer_of(spell(NAMED["nascell"].genotype), 4, 6)
    for weights in layer.parameters():
        torch.nn.init.constant_(weights, 0.5)
    inputs = torch.tensor([1.0, 2, 3])[None, :, None].expand(1, 3, 4)
    outputs, (hidden, memory) = layer(inputs, torch.full((2, 3, 6), 0.1))
    assert torch.equal(outputs[0], hidden)
    assert torch.allclose(memory, torch.tensor([[0.7157977], [0.7804162], [0.7945764]]), atol=1e-6, rtol=0)
    assert torch.allclose(hidden, torch.tensor([[0.5767508], [0.6189357], [0.6273934]]), atol=1e-6, rtol=0)


def test_nascell_has_its_leaves_in_order():
    from_input = [0.9, 0.4, -0.7, 0.8, -0.5, 0.3, 0.6, -0.2]
    from_hidden = [-0.3, 0.5, 0.1, 0.6, -0.4, 0.7, -0.1, -0.9]
    found = one_step(NAMED["nascell"].genotype, from_input, from_hidden, 0.25)
    assert found == pytest.approx([0.08312302, 0.44309415], abs=1e-6)


@given(st.lists(st.floats(-2, 2), min_size=5, max_size=5))
def test_the_base_2_example_gives_its_equations(numbers):
    w0, w1, u0, u1, previous = torch.tensor(numbers)
    a0, memory = torch.relu(torch.tanh(w0 + u0) + previous), w1 * u1
    expected = [torch.sigmoid(a0 * torch.relu(memory)).item(), memory.item()]
    found = one_step("add tanh mul relu mul sigmoid add relu 1 0", numbers[:2], numbers[2:4], numbers[4])
    assert found == pytest.approx(expected, abs=1e-5)


def test_the_lstm_is_torchs():
    layer, reference = layer_of("lstm", 3, 5), torch.nn.LSTM(3, 5)
    own = [layer.from_input.weight, layer.from_hidden.weight, layer.from_input.bias, torch.zeros(20)]
    reference.load_state_dict(dict(zip(reference.state_dict(), own, strict=True)))
    inputs, state = torch.randn(6, 2, 3), torch.randn(2, 2, 5)
    assert torch.allclose(layer(inputs, state)[0], reference(inputs, tuple(state[:, None]))[0], atol=1e-6)


@pytest.mark.parametrize("device", DEVICES)
@given(
    genotypes() | st.sampled_from([NAMED[name].genotype for name in ("nascell", "nascell-max", "lstm")]), st.booleans()
)
def test_outputs_and_gradients_are_those_of_a_plain_loop(device, genotype, masked):
    torch.manual_seed(0)
    layer = layer_of(genotype, 3, 4).to(device, torch.double)
    fast, plain = (outputs_and_gradients(each, masked) for each in (layer, PlainLayer(layer)))
    assert torch.allclose(fast, plain, rtol=1e-7, atol=1e-10)


@given(genotypes() | st.just("lstm"), st.booleans(), st.integers(1, 5))
def test_any_genotype_trains_and_has_the_size_of_its_blueprint(genotype, tied, units):
    space = CellSpace(hidden=units, tied=tied)
    blueprint, canonical = space.blueprint(genotype, Dimensions(11)), space.canonical(genotype)
    model = LanguageModel(blueprint, TextTraining(embedding_dropout=0.1, recurrent_dropout=0.1, layer_dropout=0.1))
    logits, state = model(torch.randint(11, (3, 2)), model.zero_state(2))
    logits.sum().backward()
    assert (logits.shape, state.shape, state.requires_grad) == ((3, 2, 11), (2, 2, 2, units), False)
    assert all(weights.grad is not None for weights in model.parameters())
    assert sum(weights.numel() for weights in model.parameters()) == blueprint.size()["params"]
    assert space.canonical(canonical) == canonical


@given(genotypes())
def test_the_canonical_form_is_the_same_cell(genotype):
    def with_equal_leaves(spelling):
        base = CellSpace().blueprint(spelling, Dimensions(10)).cell.leaves
        return one_step(spelling, [0.7] * base, [-0.4] * base, 0.3)

    assert with_equal_leaves(CellSpace().canonical(genotype)) == pytest.approx(with_equal_leaves(genotype), abs=1e-6)


@pytest.mark.parametrize("kind", ["embedding_dropout", "recurrent_dropout", "layer_dropout"])
def test_dropout_acts_only_in_training(kind):
    torch.manual_seed(0)
    model = LanguageModel(CellSpace(hidden=8).blueprint("lstm", Dimensions(11)), TextTraining(**{kind: 0.5}))
    arguments = (torch.randint(11, (5, 2)), model.zero_state(2))
    assert not torch.equal(model(*arguments)[0], model(*arguments)[0])
    assert torch.equal(model.eval()(*arguments)[0], model(*arguments)[0])


def test_dropout_takes_whole_words_and_the_same_units_at_every_step():
    torch.manual_seed(0)
    settings, seen = TextTraining(embedding_dropout=0.5, layer_dropout=0.3), []
    model = LanguageModel(CellSpace(hidden=32).blueprint("lstm", Dimensions(10)), settings)
    model.layers[0].register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0] != 0))
    model(torch.arange(10).repeat(2)[:, None], model.zero_state(1))
    words, units = seen[0][:, 0].any(1), seen[0][:, 0].any(0)
    assert torch.equal(seen[0][:, 0], words[:, None] & units)
    assert torch.equal(words[:10], words[10:])
    assert 0 < words.sum() < 20
    assert 0 < units.sum() < 32
