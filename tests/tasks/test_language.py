import math

import pytest
import torch
from safetensors.torch import load

from nasflow.data.settings import Data
from nasflow.data.shapes import Dimensions
from nasflow.data.text import Corpus
from nasflow.records.metric import Metric
from nasflow.records.trial import Trial
from nasflow.spaces.cell.network import INIT_GAIN, LanguageModel
from nasflow.spaces.cell.space import CellSpace
from nasflow.spaces.named import NAMED
from nasflow.tasks.text.modelling import LanguageModelling, token_loss
from nasflow.tasks.text.settings import TextTraining
from nasflow.tasks.text.task import text_splits
from nasflow.training import loop
from nasflow.worker.trainer import NO_HOOKS, Trainer
from tests.faults.test_preempted_child import Hoarder

# After "x" comes the letter from two tokens back, which a model with no memory cannot know.
LINES = [
    f"{letter} x {letter}" for letter in torch.randint(4, (1500,), generator=torch.Generator().manual_seed(0)).tolist()
]
INFO, SPLITS = text_splits(Corpus(LINES), Data(source="-", validation=413))
SPACE = CellSpace(hidden=16)
METRIC = Metric("perplexity", len(INFO.vocabulary))


def run(genotype="lstm", stage="search", device="cpu", hooks=NO_HOOKS, **training):
    settings = TextTraining(**{"epochs": 1, "unroll": 8} | training)
    names = {"genotype": genotype, "canonical": genotype, "strategy": "test", "stage": stage}
    trial = Trial(id=0, child=0, repeat=0, seed=0, training=settings.model_dump(), **names)
    return Trainer(SPACE, INFO, SPLITS.get, torch.device(device), METRIC).run(trial, lambda point: None, hooks)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["nascell", "nascell-max", "lstm"])
def test_a_cell_learns_to_remember(name):
    # The least possible is 4 ** (1 / 4) = 1.41, and 4 ** (2 / 4) = 2 without memory.
    assert 1.35 < run(NAMED[name].genotype, epochs=8)[0].score < 1.85


def test_the_state_is_carried_from_one_batch_to_the_next():
    settings = TextTraining(epochs=1, unroll=5, batch_size=3, limit=30)
    task = Trainer(SPACE, INFO, SPLITS.get, torch.device("cpu")).trainable("lstm", settings)
    in_two = sum(task.loss(torch.tensor([position])) for position in range(2)) / 2
    targets = torch.tensor(SPLITS["train"][:30]).long()
    logits, _ = task.model(torch.cat([torch.tensor([0]), targets[:-1]]).view(3, 10).T, task.model.zero_state(3))
    assert in_two.item() == pytest.approx(
        torch.nn.functional.cross_entropy(logits.permute(1, 2, 0), targets.view(3, 10)).item()
    )


def test_the_saved_weights_give_the_reported_perplexities_over_every_token():
    result, weights = run(stage="final", layer_dropout=0.3)
    model = LanguageModel(SPACE.blueprint("lstm", Dimensions(len(INFO.vocabulary))), TextTraining()).eval()
    model.load_state_dict(load(weights))
    for split, reported in [("test", result.test), ("validation", result.score)]:
        tokens = torch.tensor([0, *SPLITS[split]])
        length, total = math.ceil((len(tokens) - 1) / 20), 0
        for inputs, targets in zip(tokens[:-1].split(length), tokens[1:].split(length), strict=True):
            logits, _ = model(inputs[:, None], model.zero_state(1))
            total += torch.nn.functional.cross_entropy(logits[:, 0], targets, reduction="sum").item()
        assert reported == pytest.approx(math.exp(total / (len(tokens) - 1)), rel=1e-5)


def test_an_exploding_cell_is_stopped_within_a_few_steps():
    result, _ = run("add/identity|add/identity|add/identity|add/identity|2|0", epochs=50, unroll=35, init_range=1)
    assert result.diverged
    assert result.error.endswith("in epoch 1, by step 1")


@pytest.mark.parametrize("stage", ["search", "final"])
def test_a_cell_that_never_leaves_zero_ends_after_a_few_steps_with_the_score_of_a_whole_training(monkeypatch, stage):
    stuck, hoarder = "mul/tanh|add/tanh|mul/tanh|add/tanh|1|1", Hoarder()
    result, _ = run(stuck, stage, hooks=hoarder, epochs=3)
    assert (result.state, len(result.curve), len(hoarder.kept)) == ("succeeded", 1, loop.STEPS_BEFORE_STUCK - 1)
    assert "no gradient" in result.log
    monkeypatch.setattr(LanguageModelling, "is_stuck", lambda _: False)
    assert result.score == pytest.approx(run(stuck, stage, epochs=3)[0].score, rel=0.01)


def test_a_product_leaf_beside_a_live_one_is_trained_to_the_end():
    assert len(run("mul/tanh|add/tanh|add/tanh|add/tanh|1|1", epochs=2)[0].curve) == 2


def test_the_default_weights_carry_the_input_through_both_layers_of_nascell():
    def signal(**settings):
        torch.manual_seed(0)
        model = CellSpace().module(NAMED["nascell"].genotype, Dimensions(100), TextTraining(**settings))
        return model(torch.randint(100, (10, 20)), model.zero_state(20))[1][-1, 0].std(0).mean()

    assert signal() > 10 * signal(init_range=INIT_GAIN / 128**0.5)


@pytest.mark.parametrize(("kind", "error"), [(torch.float, 1e-5), (torch.bfloat16, 0.02), (torch.float16, 0.02)])
def test_the_loss_and_its_gradient_are_torchs_even_for_a_token_that_is_nearly_certain(kind, error):
    torch.manual_seed(0)
    logits, targets = torch.randn(3, 2, 9), torch.randint(9, (3, 2))
    logits[0, 0, targets[0, 0]] = 10
    logits = logits.to(kind).requires_grad_()
    own = token_loss(logits, targets)
    exact = torch.nn.functional.cross_entropy(logits.double().flatten(0, 1), targets.flatten())
    assert own.item() == pytest.approx(exact.item(), rel=error)
    torch.testing.assert_close(
        *(torch.autograd.grad(35 * loss, logits) for loss in (own, exact)), rtol=error, atol=1e-7
    )


def test_the_score_is_the_lowest_of_the_last_epochs(monkeypatch):
    perplexities = iter([5, 3, 4])
    monkeypatch.setattr(LanguageModelling, "score", lambda *_: next(perplexities))
    assert run(epochs=3, best_of_last=3, limit=160)[0].score == 3


@pytest.mark.parametrize("limit", [2, 21, 701])
def test_any_number_of_tokens_fits_the_batches(limit):
    assert run(limit=limit)[0].state == "succeeded"


def test_mixed_precision_hardly_changes_the_score(monkeypatch):
    plain = run()[0].score
    monkeypatch.setattr(loop, "mixed_precision", lambda device: torch.bfloat16)
    assert run()[0].score == pytest.approx(plain, rel=0.05)
