"""Scoring tokens with a language model that takes one token at a time, as an exported model does."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasflow.data.text import SCORED_STREAMS
from nasflow.records.metric import Interval

# A runner takes a model's inputs by name, and returns its outputs.
Runner = Callable[[dict[str, NDArray[Any]]], Sequence[NDArray[Any]]]
MAX_LOSS = 700  # exp overflows a little above this


def token_losses(
    run: Runner, tokens: NDArray[Any], streams: int, state_shape: Sequence[int], line_end: int
) -> NDArray[np.float64]:
    """Return each token's loss, scored as in training: in parallel streams, after the token `line_end`."""
    from scipy.special import log_softmax  # The agent imports this module on a device without SciPy.

    tokens, padding = tokens.astype(np.int64), -len(tokens) % streams
    inputs = np.pad(tokens[:-1], (1, padding), constant_values=line_end).reshape(streams, -1).T.copy()
    targets = np.pad(tokens, (0, padding)).reshape(streams, -1).T
    state, losses = np.zeros((streams, *state_shape), np.float32), np.empty(targets.shape)
    for step, (token, target) in enumerate(zip(inputs, targets, strict=True)):
        logits, state = run({"token": token, "state": state})
        losses[step] = -log_softmax(logits, 1)[np.arange(streams), target]
    return losses.T.flatten()[: len(tokens)]


def perplexity(loss: float) -> float:
    return float(np.exp(np.minimum(loss, MAX_LOSS)))


def perplexity_interval(losses: NDArray[Any]) -> Interval | None:
    """Return the perplexity's 95% interval, from the spread of the loss over consecutive parts of the text.

    Neighbouring tokens are too alike to count as separate examples.
    """
    from scipy.special import stdtrit

    if len(losses) < 2:
        return None
    means = [part.mean() for part in np.array_split(losses, min(SCORED_STREAMS, len(losses)))]
    reach = stdtrit(len(means) - 1, 0.975) * np.std(means, ddof=1) / np.sqrt(len(means))
    return perplexity(max(0, losses.mean() - reach)), perplexity(losses.mean() + reach)
