from unittest.mock import Mock

import pytest
import torch

from benchmarks.children import SPACES, random_genotype, train_child
from nasflow.data.settings import Data
from nasflow.data.sources.opening import read_source
from nasflow.spaces.cell.space import CellSpace
from nasflow.spaces.named import NAMED
from nasflow.tasks.images.settings import ImageTraining
from nasflow.tasks.images.splits import image_splits
from nasflow.tasks.text.settings import TextTraining
from nasflow.tasks.text.task import text_splits
from nasflow.training import loop
from nasflow.training.checkpoints import Position
from nasflow.training.hooks import CheckpointHooks
from nasflow.worker.trainer import Trainer

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.filterwarnings("error:training with"),  # no test passes on a fallback unless it asks for one
]
INFO, SPLITS = image_splits(read_source("digits"), None, None)
CUDA = torch.device("cuda", 0)
PRECISIONS = [torch.bfloat16, torch.float16]


@pytest.fixture(autouse=True)
def deterministic(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)


def trainer(kind):
    return Trainer(SPACES[kind], INFO, SPLITS.get, CUDA)


def trained(kind="genetic", number=0, **settings):
    """Every loss, accuracy and weight of a short training with dropout and augmentation."""
    own = trainer(kind)
    torch.manual_seed(0)
    settings = ImageTraining(epochs=3, limit=400, flip=True, shift=1, **settings)
    task = own.trainable(random_genotype(own.space, number), settings)
    unsaved = Mock(restore=lambda step: Position(), hooks=CheckpointHooks())
    curve = [(epoch.loss, task.score("validation")) for epoch in loop.train(task, unsaved)]
    return curve, {name: tensor.tolist() for name, tensor in task.model.state_dict().items()}


def without_graphs(monkeypatch):
    monkeypatch.setattr(loop, "GraphedStep", lambda step, *_: step)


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


def test_the_fine_tuning_recipe_is_replayed_exactly(monkeypatch):
    recipe = {"optimiser": "adamw", "crop": 0.6, "rotate": 9, "colour": 0.2, "label_smoothing": 0.1, "average": 0.25}
    graphed = trained(**recipe)
    without_graphs(monkeypatch)
    assert (graphed == trained(**recipe)) is True


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("kind", SPACES)
def test_a_child_is_as_accurate_as_in_plain_float32(monkeypatch, kind, precision):
    child = (trainer(kind), random_genotype(SPACES[kind], 0), ImageTraining(epochs=10))
    monkeypatch.setattr(loop, "mixed_precision", lambda device: precision)
    fast = train_child(*child).score
    without_graphs(monkeypatch)
    monkeypatch.setattr(loop, "mixed_precision", lambda device: None)
    assert fast > train_child(*child).score - 0.03 > 0.9


@pytest.mark.parametrize(
    "settings", [{"optimiser": "adam", "lr": 0.001, "clip": 1}, {"whiten": True, "upsample": 1.25}]
)
def test_the_papers_options_are_replayed_exactly(monkeypatch, settings):
    graphed = trained(**settings)
    without_graphs(monkeypatch)
    assert (graphed == trained(**settings)) is True


@pytest.mark.parametrize("name", ["nascell", "nascell-max", "lstm"])
def test_a_replayed_cell_scores_as_an_eager_one_and_one_on_the_cpu(monkeypatch, name):
    info, splits = text_splits(read_source("python-docs"), Data(source="-", limit=7000, validation=700))
    settings = TextTraining(epochs=1)

    def score(device):
        return train_child(
            Trainer(CellSpace(hidden=32), info, splits.get, device), NAMED[name].genotype, settings
        ).score

    graphed = score(CUDA)
    without_graphs(monkeypatch)
    assert graphed == pytest.approx(score(CUDA), rel=1e-3)
    assert graphed == pytest.approx(score(torch.device("cpu")), rel=0.05)


def test_each_replay_draws_new_random_numbers():
    drawn, seen = torch.zeros(8, device=CUDA), set()
    advance = loop.GraphedStep(drawn.uniform_, Mock(), CUDA)
    for _ in range(5):
        advance()
        seen.add(tuple(drawn.tolist()))
    assert len(seen) == 5


def run_out_of_memory():
    raise torch.OutOfMemoryError("no room")


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("fault", [run_out_of_memory, lambda: torch.ones(1, device=CUDA).item()], ids=["raise", "wait"])
@pytest.mark.parametrize(
    ("owner", "name"),
    [(torch.nn.functional, "cross_entropy"), (torch, "_fused_sgd_"), (torch.amp.GradScaler, "update")],
)
def test_a_failed_capture_warns_and_changes_nothing(monkeypatch, owner, name, fault, precision, caplog):
    monkeypatch.setattr(loop, "mixed_precision", lambda device: precision)
    expected, original = trained(), getattr(owner, name)
    torch.cuda.empty_cache()
    reserved = torch.cuda.memory_reserved()

    def faulty(*arguments, **options):
        if torch.cuda.is_current_stream_capturing():
            fault()
        return original(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, faulty)
        assert (trained() == expected) is True
    assert sum("without a CUDA graph" in message for message in caplog.messages) == 1
    assert (trained() == expected) is True  # the next child is captured again
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= reserved + 2**22


def test_divergence_is_noticed():
    with pytest.raises(RuntimeError, match="diverged: the loss was nan in epoch 1"):
        train_child(trainer("genetic"), "1|1", ImageTraining(lr=1e30))


@pytest.mark.parametrize("kind", SPACES)
def test_memory_stays_flat_from_child_to_child(kind):
    own, sizes = trainer(kind), []
    for _ in range(6):
        for number in range(3):
            train_child(own, random_genotype(own.space, number), ImageTraining(epochs=1, limit=256))
        sizes.append((torch.cuda.memory_allocated(), torch.cuda.memory_reserved()))
    assert sizes[-1] == sizes[1]
