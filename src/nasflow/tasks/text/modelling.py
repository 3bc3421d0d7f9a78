"""Training and scoring a language model, by truncated backpropagation through time.

The text is cut into consecutive parts, called streams, which are read in parallel as the rows of a batch.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from nasflow.data.images import Split
from nasflow.data.text import SCORED_STREAMS, Tokens
from nasflow.records.trial import Result
from nasflow.tasks.text.settings import TextTraining
from nasflow.tasks.text.stream_loss import perplexity_interval
from nasflow.training.trainable import DivergedError

LEAST_PROBABILITY = 1e-37  # A smaller one would round to zero, and one token would make the mean loss infinite.
DIVERGENCE_MARGIN = 10.0  # training has diverged when the loss is this many nats above that of a uniform guess
SCORED_STEPS = 35  # the number of time steps in each forward pass during scoring
LARGE_STEP = 1e8  # A step is large from this many tokens times parameters.
# Adam, whose epsilon is 1e-8, would need billions of steps to move a weight that has a smaller gradient than this.
LEAST_GRADIENT = 1e-20
PADDING = -100  # the target that cross_entropy ignores


def token_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the mean cross-entropy of logits of (step, stream, vocabulary) and targets of (step, stream)."""
    if logits.dtype == torch.float16:  # It cannot hold small probabilities.
        logits = logits.float()
    with torch.autocast(logits.device.type, enabled=False):
        loss: Tensor = _CrossEntropy.apply(logits.flatten(0, 1), targets.reshape(-1, 1))
    return loss


class _CrossEntropy(torch.autograd.Function):
    """Cross-entropy whose gradient is made in place from the softmax, in the logits' own type."""

    @staticmethod
    def forward(context: Any, logits: Tensor, targets: Tensor) -> Tensor:
        gradient = logits.softmax(1)
        probability = gradient.gather(1, targets).float()
        # The target's gradient is its probability less 1. In bfloat16 the sum of the others gives that more exactly.
        gradient.scatter_(1, targets, 0)
        context.gradient = gradient.scatter_(1, targets, -gradient.sum(1, keepdim=True))
        return -probability.clamp(min=LEAST_PROBABILITY).log().mean()

    @staticmethod
    def backward(context: Any, grad_loss: Tensor) -> tuple[Tensor, None]:
        return context.gradient.mul_(grad_loss / len(context.gradient)), None


class LanguageNetwork(nn.Module, ABC):
    """The base class of recurrent language models.

    A network maps tokens of (step, stream) and a state to the next tokens' logits and a new state.
    """

    bias: nn.Parameter  # the output layer's bias, with one entry for each token of the vocabulary

    @abstractmethod
    def zero_state(self, streams: int) -> Tensor:
        """Return the state before the first token, with the stream as its third dimension."""

    def compile_for(self, tokens: int, streams: int, precision: torch.dtype | None) -> bool:
        """Compile the network if a training on this many tokens repays that, and return whether it was compiled."""
        return False


class LanguageModelling:
    """The `Trainable` for a language model. The text is read as parallel streams, with state kept between batches."""

    def __init__(self, model: LanguageNetwork, splits: Callable[[Split], Tensor], settings: TextTraining) -> None:
        self.splits, self.settings = splits, settings
        tokens = splits("train")[: settings.limit]
        self.device = tokens.device
        self.model = model.to(self.device)
        # Initialise the output bias to the tokens' log frequencies, or a short trial would be spent learning them.
        with torch.no_grad():
            counts = torch.bincount(tokens, minlength=len(model.bias)) + 0.5
            self.model.bias.copy_((counts / counts.sum()).log())
        streams = min(settings.batch_size, len(tokens))
        steps = min(settings.unroll, len(tokens) // streams)
        self.per_step = streams * steps
        self.per_epoch = len(tokens) // self.per_step
        whole = tokens[: self.per_epoch * self.per_step]
        self.inputs, self.targets = (
            tensor.reshape(self.per_epoch, steps, streams) for tensor in _streams(whole, streams)
        )
        self.state = self.model.zero_state(streams)
        # The published learning rates and clipping thresholds assume a loss that is summed over the time steps.
        self.loss_weight = float(steps)
        self.divergence_loss = math.log(len(model.bias)) + DIVERGENCE_MARGIN
        self.suits_cpu_bfloat16 = self.per_step * sum(weights.numel() for weights in model.parameters()) >= LARGE_STEP

    @property
    def carried(self) -> Tensor:
        return self.state

    def compile(self, precision: torch.dtype | None) -> bool:
        tokens = self.settings.epochs * self.per_epoch * self.per_step
        return self.model.compile_for(tokens, self.inputs.shape[2], precision)

    def begin_epoch(self) -> None:
        self.state.zero_()

    def feed(self, position: int) -> None:
        pass

    def loss(self, position: Tensor) -> Tensor:
        inputs, targets = (batches.index_select(0, position)[0] for batches in (self.inputs, self.targets))
        logits, state = self.model(inputs, self.state)
        self.state.copy_(state)
        return token_loss(logits, targets)

    def is_stuck(self) -> bool:
        # A cell that multiplies by its own state may never leave zero. The output bias still has a gradient, but it
        # started at the best value that such a network can reach.
        weights = [each for each in self.model.parameters() if each.requires_grad and each is not self.model.bias]
        with torch.backends.cudnn.flags(enabled=False):  # cuDNN's RNNs have no gradient in evaluation mode.
            logits, _ = self.model.eval()(self.inputs[0], self.state)
        self.model.train()
        gradients = torch.autograd.grad(token_loss(logits, self.targets[0]), weights, materialize_grads=True)
        return all(gradient.abs().max() < LEAST_GRADIENT for gradient in gradients)

    def score(self, split: Split) -> float:
        return math.exp(self._token_losses(split).mean())

    def test(self, result: Result) -> None:
        losses = self._token_losses("test")
        result.test, result.test_interval = math.exp(losses.mean()), perplexity_interval(losses.numpy())

    @torch.inference_mode()
    def _token_losses(self, split: Split) -> Tensor:
        """Return the loss of each of the split's tokens, in the order of the text."""
        self.model.eval()
        tokens = self.splits(split)
        state, chunks = self.model.zero_state(SCORED_STREAMS), []
        inputs, targets = _streams(tokens, SCORED_STREAMS)
        for chunk, expected in zip(inputs.split(SCORED_STEPS), targets.split(SCORED_STEPS), strict=True):
            logits, state = self.model(chunk, state)
            chunks.append(functional.cross_entropy(logits.flatten(0, 1), expected.flatten(), reduction="none"))
        losses = torch.cat(chunks).view_as(targets).T.flatten()[: len(tokens)].cpu().double()
        if not (loss := losses.mean().item()) < self.divergence_loss:
            raise DivergedError(f"the {split} loss was {loss:.4g}")
        return losses


class ServedLanguageModel(nn.Module):
    """A trained language model that takes one step at a time, with the batch first, as an exported model does."""

    def __init__(self, network: LanguageNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, token: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        logits, next_state = self.network(token[None], state.movedim(0, 2))
        return logits[0], next_state.movedim(2, 0)

    def inputs_from(self, examples: Tokens) -> tuple[Tensor, Tensor]:
        """Return the tokens as a batch, with a realistic state for each, made by reading all the examples first."""
        tokens = torch.from_numpy(examples).long()
        context = torch.stack([tokens.roll(shift) for shift in range(len(tokens), 0, -1)])
        _, state = self.network(context, self.network.zero_state(len(tokens)))
        return tokens, state.movedim(2, 0).contiguous()


def _streams(tokens: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Cut the text into `count` consecutive streams, and return the inputs and the targets as (step, stream).

    The input before the text's first token is the end-of-line token.
    """
    tokens, padding = tokens.long(), -len(tokens) % count
    inputs, targets = functional.pad(tokens[:-1], (1, padding)), functional.pad(tokens, (0, padding), value=PADDING)
    return inputs.view(count, -1).T, targets.view(count, -1).T
