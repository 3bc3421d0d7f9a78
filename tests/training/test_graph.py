import warnings

import pytest
import torch

from benchmarks.children import SPACES, random_genotype, train_child
from nasflow.data.prepared import make_splits
from nasflow.data.sources import read_source
from nasflow.models.convnet import ConvNet
from nasflow.spec import Training
from nasflow.training import loop, step
from nasflow.training.trainer import Trainer

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"),
    pytest.mark.filterwarnings("error:training with"),  # no test passes on a fallback unless it asks for one
]
INFO, SPLITS = make_splits(read_source("digits"), None, None)
CUDA = torch.device("cuda", 0)
PRECISIONS = [torch.bfloat16, torch.float16]


@pytest.fixture(autouse=True)
def deterministic(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)


def trainer(kind):
    return Trainer(SPACES[kind], INFO, SPLITS.get, CUDA)


def trained(kind="genetic", number=0):
    """Every loss, accuracy and weight of a short training with dropout and augmentation."""
    own = trainer(kind)
    torch.manual_seed(0)
    model = ConvNet(own.space.blueprint(random_genotype(own.space, number), INFO.shape, 10))
    model.to(CUDA, memory_format=torch.channels_last)
    epochs = loop.train(model, own.train_images, Training(epochs=3, limit=400, flip=True, shift=1))
    curve = [(epoch.loss, loop.accuracy(model, own.validation_images, 64)) for epoch in epochs]
    return curve, {name: tensor.tolist() for name, tensor in model.state_dict().items()}


def without_graphs(monkeypatch):
    monkeypatch.setattr(loop, "Replayed", lambda step, *_: step)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("number", range(3))
@pytest.mark.parametrize("kind", SPACES)
def test_replaying_gives_exactly_what_eager_steps_give(monkeypatch, kind, number, precision):
    monkeypatch.setattr(loop, "mixed_precision", lambda device: precision)
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    graphed = trained(kind, number)
    without_graphs(monkeypatch)
    assert (graphed == trained(kind, number)) is True  # pytest would take minutes to spell out a difference
    assert len(replays) == 3 * 6 - 1


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("kind", SPACES)
def test_a_child_is_as_accurate_as_in_plain_float32(monkeypatch, kind, precision):
    child = (trainer(kind), random_genotype(SPACES[kind], 0), Training(epochs=10))
    monkeypatch.setattr(loop, "mixed_precision", lambda device: precision)
    fast = train_child(*child).score
    without_graphs(monkeypatch)
    monkeypatch.setattr(loop, "mixed_precision", lambda device: None)
    assert fast > train_child(*child).score - 0.03 > 0.9


def run_out_of_memory():
    raise torch.OutOfMemoryError("no room")


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("fault", [run_out_of_memory, lambda: torch.ones(1, device=CUDA).item()], ids=["raise", "wait"])
@pytest.mark.parametrize(
    ("owner", "name"), [(step.functional, "cross_entropy"), (torch, "_fused_sgd_"), (torch.amp.GradScaler, "update")]
)
def test_a_failed_capture_warns_and_changes_nothing(monkeypatch, owner, name, fault, precision):
    monkeypatch.setattr(loop, "mixed_precision", lambda device: precision)
    expected, original = trained(), getattr(owner, name)
    torch.cuda.empty_cache()
    reserved = torch.cuda.memory_reserved()

    def faulty(*arguments, **options):
        if torch.cuda.is_current_stream_capturing():
            fault()
        return original(*arguments, **options)

    with monkeypatch.context() as patch, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        patch.setattr(owner, name, faulty)
        assert (trained() == expected) is True
    assert sum("without a CUDA graph" in str(warning.message) for warning in caught) == 1
    assert (trained() == expected) is True  # the next child is captured again
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= reserved + 2**22


def test_divergence_is_noticed():
    with pytest.raises(RuntimeError, match="diverged: the loss was nan in epoch 1"):
        train_child(trainer("genetic"), "1|1", Training(lr=1e30))


@pytest.mark.parametrize("kind", SPACES)
def test_memory_stays_flat_from_child_to_child(kind):
    own, sizes = trainer(kind), []
    for _ in range(6):
        for number in range(3):
            train_child(own, random_genotype(own.space, number), Training(epochs=1, limit=256))
        sizes.append((torch.cuda.memory_allocated(), torch.cuda.memory_reserved()))
    assert sizes[-1] == sizes[1]
