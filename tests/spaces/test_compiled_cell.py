"""A compiled cell gives what an uncompiled one gives, and is compiled only when that pays."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.plain_cell import PlainLayer
from nasflow.data.shapes import Dimensions
from nasflow.spaces.cell import network
from nasflow.spaces.cell.compiled import Kernels
from nasflow.spaces.cell.space import CellSpace
from nasflow.spaces.named import NAMED
from nasflow.tasks.text.settings import TextTraining
from nasflow.training import loop
from tests.faults.test_preempted_child import Hoarder
from tests.helpers import DEVICES
from tests.spaces.test_recurrent import genotypes, layer_of, outputs_and_gradients
from tests.tasks.test_language import run


@pytest.fixture
def compilations(monkeypatch):
    """The functions given to torch.compile, which leaves them as they are. Every training is long enough."""
    functions = []
    monkeypatch.setattr(torch, "compile", lambda function, **_: functions.append(function) or function)
    monkeypatch.setattr(network, "MIN_WORK_TO_COMPILE", 0)
    return functions


@settings(max_examples=30)
@given(genotypes() | st.just("lstm"), st.booleans())
def test_the_kernels_give_the_outputs_and_gradients_of_a_plain_loop(genotype, masked):
    torch.manual_seed(0)
    layer = layer_of(genotype, 3, 4).double()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "compile", lambda function, **_: function)
        layer.kernels = Kernels.of(layer.cell)
    fast, plain = (outputs_and_gradients(each, masked) for each in (layer, PlainLayer(layer)))
    assert torch.allclose(fast, plain, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("name", ["nascell", "nascell-max", "lstm"])
def test_bfloat16_products_change_little_and_leave_the_state_in_float32(compilations, name, is_compiled):
    torch.manual_seed(0)
    layer = layer_of(NAMED[name].genotype, 3, 4)
    layer.kernels = Kernels.of(layer.cell) if is_compiled else None
    exact = outputs_and_gradients(layer, True)
    mixed = outputs_and_gradients(layer, True, torch.bfloat16)
    assert 0 < (mixed - exact).norm() < 0.03 * exact.norm()
    with torch.autocast("cpu"):
        assert [each.dtype for each in layer(torch.ones(2, 2, 3), torch.ones(2, 2, 4))] == [torch.float] * 2


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_a_really_compiled_cell_trains_as_an_uncompiled_one(monkeypatch, caplog, device):
    monkeypatch.setattr(loop, "mixed_precision", lambda trainable: torch.bfloat16)
    keys = {"genotype": NAMED["nascell-max"].genotype, "device": device, "epochs": 3, "recurrent_dropout": 0.1}
    plain = run(**keys)[0]
    monkeypatch.setattr(network, "MIN_WORK_TO_COMPILE", 0)
    graphs = torch._dynamo.utils.counters["stats"]["unique_graphs"]
    compiled = run(**keys)[0]
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == graphs + 2
    assert "slower" not in caplog.text
    assert [at.loss for at in compiled.curve] == pytest.approx([at.loss for at in plain.curve], rel=0.01)


def test_only_a_long_training_is_compiled(monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)

    def is_compiled(space, tokens):
        model = space.module(NAMED["nascell"].genotype, Dimensions(10), TextTraining())
        return model.compile_for(tokens, 2, None)

    assert (is_compiled(CellSpace(hidden=537), 35 * 929_589), is_compiled(CellSpace(), 929_589)) == (True, False)


def test_a_cell_that_explodes_is_not_compiled(compilations):
    assert run("add/identity|add/identity|add/identity|add/identity|2|0", epochs=9, unroll=35, init_range=1)[0].diverged
    assert compilations == []


def test_a_compiled_training_resumes_exactly_before_and_after_compiling(compilations):
    expected, weights = run(epochs=2, hooks=(hoarder := Hoarder()), layer_dropout=0.1)
    assert len(compilations) == 2
    for done in (loop.STEPS_BEFORE_COMPILING - 1, loop.STEPS_BEFORE_COMPILING + 5):
        result, own = run(epochs=2, hooks=Hoarder(hoarder.kept[done - 1]), layer_dropout=0.1)
        assert (result.curve, own) == (expected.curve, weights)


def test_without_a_compiler_the_cell_trains_uncompiled_with_a_warning(monkeypatch, caplog, tmp_path):
    expected = run(epochs=2)[0]
    monkeypatch.setattr(network, "MIN_WORK_TO_COMPILE", 0)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    with torch._inductor.config.patch({"cpp.cxx": (str(tmp_path / "no-compiler"),)}):
        assert run(epochs=2)[0].curve == expected.curve
    assert "training the cell uncompiled" in caplog.text
    assert "No working C++ compiler" in caplog.text
