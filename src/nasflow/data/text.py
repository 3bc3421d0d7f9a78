"""Text in memory, as tokens."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from nasflow.errors import InputError

Unit = Literal["word", "character"]
Tokens = NDArray[np.int32]

# This token ends each line. It is always number 0, so padding with a zero puts a line end before a split's first token.
END = "<eos>"
UNKNOWN = "<unk>"
HELD_OUT_SHARE = 0.1  # the fraction of the training text that is cut off for each split that the corpus lacks
MAX_DEFAULT_HELD_OUT = 100_000
MIN_TOKENS = 20
# For scoring, a text is cut into this many parts, or streams, which are read as one batch. Each stream starts with no
# context, so the number affects the perplexity.
SCORED_STREAMS = 20
PIECE = re.compile(r".{1,65536}\S*", re.DOTALL)  # A long line is split into words a piece at a time, to save memory.


@dataclass(frozen=True)
class Corpus:
    """The text of each split, as lines without their line ends."""

    train: list[str]
    validation: list[str] | None = None
    test: list[str] | None = None
    warnings: tuple[str, ...] = field(default=(), compare=False)
    left_out: Mapping[str, str] = field(default_factory=dict, compare=False)  # the reason for each unused file

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for lines in (self.train, self.validation, self.test):
            digest.update("\n".join(lines or []).encode())
            digest.update(b"\xff")
        return digest.hexdigest()


@dataclass(frozen=True)
class Tokenised:
    """A corpus as token numbers, with the vocabulary that they index."""

    vocabulary: list[str]
    train: Tokens
    validation: Tokens
    test: Tokens


def tokenise(corpus: Corpus, unit: Unit, max_vocabulary: int, validation: int | None) -> Tokenised:
    """Build a vocabulary of at most `max_vocabulary` tokens, and convert each split to token numbers.

    Splits that the corpus lacks are cut from the end of the training text, since shuffling would break up the text.
    """
    seen = {END: 0}
    train = _numbered(corpus.train, unit, seen)
    if len(train) < MIN_TOKENS:
        raise InputError(f"the training text has {len(train)} {unit}s and line ends, but needs at least {MIN_TOKENS}")
    default_held_out = min(MAX_DEFAULT_HELD_OUT, int(len(train) * HELD_OUT_SHARE))
    if corpus.test is None:
        train, test = train[:-default_held_out], train[-default_held_out:]
    else:
        test = _numbered(corpus.test, unit, seen)
    if corpus.validation is None:
        count = validation or default_held_out
        if count > len(train) - 2:
            raise InputError(f"data.validation is {count:,} but there are {len(train):,} training tokens; lower it")
        train, held_out = train[:-count], train[-count:]
    else:
        held_out = _numbered(corpus.validation, unit, seen)[:validation]
    names = list(seen)
    np.add.at(counts := np.zeros(len(names), np.int64), train, 1)
    train_counts = +Counter(dict(zip(names, counts.tolist(), strict=True)))
    vocabulary = _vocabulary(train_counts, unit, max_vocabulary)
    if len(vocabulary) < len(names) and UNKNOWN not in vocabulary:
        vocabulary = [*vocabulary[: max_vocabulary - 1], UNKNOWN]
    numbers = {name: number for number, name in enumerate(vocabulary)}
    renumbered = np.array([numbers.get(name, numbers.get(UNKNOWN)) for name in names], np.int32)
    return Tokenised(vocabulary, renumbered[train], renumbered[held_out], renumbered[test])


def tokens_of(lines: list[str], unit: Unit) -> Iterator[str]:
    """Yield the words or characters of each line, followed by the end-of-line token."""
    for line in lines:
        if unit == "character":
            yield from line
        elif not line or line.isspace():  # word models skip blank lines
            continue
        else:
            for piece in PIECE.finditer(line):
                yield from piece[0].split()
        yield END


def _numbered(lines: list[str], unit: Unit, seen: dict[str, int]) -> Tokens:
    """Convert the lines to token numbers, adding each new token to `seen` with the next free number."""
    return np.fromiter((seen.setdefault(token, len(seen)) for token in tokens_of(lines, unit)), np.int32)


def _vocabulary(counts: Counter[str], unit: Unit, max_vocabulary: int) -> list[str]:
    # Words seen only once become <unk>, so that the model learns to expect it, unless the text already has <unk>.
    min_count = 2 if unit == "word" and not counts[UNKNOWN] else 1
    frequent = [name for name, count in counts.most_common() if count >= min_count and name != END]
    vocabulary = [END, *frequent][:max_vocabulary]
    if len(vocabulary) < 2:
        raise InputError(f"no {unit} of the training text occurs twice; give more text, or set data.unit: character")
    return vocabulary
