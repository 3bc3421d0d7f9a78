"""The record of children for strategies that never repeat an architecture, and the search for a new architecture."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasflow.spaces.decisions import MAX_SWEPT, Decision, Space, nudged
from nasflow.strategies.base import Proposal, State

Values = NDArray[np.int16]  # An array of this type holds the option that was chosen for each decision.
Floats = NDArray[np.float64]

ABSENT = -1  # A child has this value for a decision that the space added after the child was proposed.
FAILED = -np.inf  # A failed child has this score. A child that awaits its result has NaN.
RANDOM_TRIES = 50  # This many random architectures are tried before the space is enumerated.
# A space of over MAX_SWEPT genotypes counts as exhausted after LAST_TRIES duplicate draws in a row.
LAST_TRIES = 2000
# A saved array is split into immutable parts of at least this size. Only the remainder is rewritten at each step.
PART_BYTES = 8192


class History:
    """The values and scores of every child proposed so far, used to avoid repeating an architecture."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.values: Values = np.zeros(0, np.int16)  # All the children's values are concatenated here.
        self.ends = np.zeros(0, np.int64)  # Each child's values end at this offset in `values`.
        self.scores: Floats = np.zeros(0)
        self.digests = np.zeros(0, np.int64)  # Canonical genotypes are slow to compute, so their hashes are stored.
        self.seen: set[int] = set()
        self.swept = 0  # `_sweep` has enumerated this many combinations of values.
        self.swept_width = 0  # The space had this many decisions during that enumeration.

    def propose(
        self, decisions: Sequence[Decision], wanted: Iterable[Values], rng: np.random.Generator
    ) -> Proposal | None:
        """Record and return the first new architecture in `wanted`, or else any new architecture.

        Return None if the space is exhausted.
        """
        options = [decision.options for decision in decisions]
        if len(options) != self.swept_width:
            self.swept, self.swept_width = 0, len(options)
        if self.swept == prod(options):
            return None
        drawn = (rng.integers(options, dtype=np.int16) for _ in range(RANDOM_TRIES))
        for values in chain(wanted, drawn, self._sweep(options, rng)):
            genotype = self.space.decode(values.tolist())
            # Seven bytes fit a signed 64-bit integer.
            digest = int.from_bytes(hashlib.sha256(self.space.canonical(genotype).encode()).digest()[:7])
            if digest not in self.seen:
                self.seen.add(digest)
                self.digests = np.append(self.digests, digest)
                self.values = np.append(self.values, values)
                self.ends = np.append(self.ends, len(self.values))
                self.scores = np.append(self.scores, np.nan)
                return Proposal(genotype)
        return None

    def tell(self, child: int, score: float | None) -> None:
        self.scores[child] = FAILED if score is None else score

    def rows(self, children: Iterable[int], width: int) -> Values:
        """Return the children's values as rows of `width` decisions, padded with `ABSENT`."""
        children = list(children)
        rows = np.full((len(children), width), ABSENT, np.int16)
        for row, child in zip(rows, children, strict=True):
            values = self.values[self.ends[child - 1] if child else 0 : self.ends[child]]
            row[: len(values)] = values
        return rows

    def state(self) -> State:
        state = State({"swept": self.swept, "swept_width": self.swept_width})
        _save_column(state, "values", self.values, len(self.values))
        _save_column(state, "ends", self.ends, len(self.ends))
        _save_column(state, "digests", self.digests, len(self.digests))
        # Scores are final up to the first child that awaits its result. The appended True covers the case of none.
        first_in_flight = int(np.append(np.isnan(self.scores), True).argmax())
        _save_column(state, "scores", self.scores, first_in_flight)
        return state

    def load_state(self, state: State) -> None:
        self.values, self.ends = _load_column(state, "values"), _load_column(state, "ends")
        self.scores, self.digests = _load_column(state, "scores"), _load_column(state, "digests")
        self.seen = set(self.digests.tolist())
        self.swept, self.swept_width = state.values["swept"], state.values["swept_width"]

    def _sweep(self, options: list[int], rng: np.random.Generator) -> Iterator[Values]:
        """Yield every combination of values in turn, resuming where the last sweep stopped.

        A sweep is needed only when the space is nearly exhausted. A space too large to enumerate gets `LAST_TRIES`
        random draws instead.
        """
        if prod(options) > MAX_SWEPT:
            yield from rng.integers(options, size=(LAST_TRIES, len(options)), dtype=np.int16)
            self.swept = prod(options)
        while self.swept < prod(options):
            values, rest = [], self.swept
            for count in options:
                rest, value = divmod(rest, count)
                values.append(value)
            self.swept += 1
            yield np.array(values, np.int16)


def completed(rows: Values, options: NDArray[Any], rng: np.random.Generator) -> Values:
    """Return the rows with each `ABSENT` value replaced by a random option."""
    return np.where(rows == ABSENT, rng.integers(options, size=rows.shape, dtype=np.int16), rows)


def mutated(rows: Values, decisions: Sequence[Decision], rng: np.random.Generator) -> Values:
    """Return a copy of the rows, each with one random decision changed to another option."""
    mutants, options = rows.copy(), np.array([decision.options for decision in decisions])
    if len(open_decisions := np.flatnonzero(options > 1)):
        all_rows, changed = np.arange(len(rows)), rng.choice(open_decisions, len(rows))
        mutants[all_rows, changed] = (rows[all_rows, changed] + rng.integers(1, options[changed])) % options[changed]
        for row, at in enumerate(changed):
            if decisions[at].is_ordered:
                mutants[row, at] = nudged(int(rows[row, at]), decisions[at].options, rng)
    return mutants


def _save_column(state: State, name: str, column: NDArray[Any], final_count: int) -> None:
    """Add an array to the state, with most of its first `final_count` entries in parts that are stored only once.

    Those entries must never change again. The parts' lengths are powers of two, so there are few parts and they are
    seldom replaced.
    """
    start = 0
    while (final_count - start) * column.itemsize >= PART_BYTES:
        end = start + 2 ** ((final_count - start).bit_length() - 1)
        state.parts[f"{name}-{start:012d}-{end}"] = {name: column[start:end]}
        start = end
    state.arrays[name] = column[start:].copy()


def _load_column(state: State, name: str) -> NDArray[Any]:
    parts = [part[name] for _, part in sorted(state.parts.items()) if name in part]
    return np.concatenate([*parts, state.arrays[name]])
