"""The children of a strategy that never repeats an architecture, and the search for one that is new."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasflow.spaces.decisions import Decision, Space
from nasflow.strategies.base import Proposal, State

Values = NDArray[np.int16]
Floats = NDArray[np.float64]

ABSENT = -1  # the value of a decision that the space gained after the child was made
FAILED = -np.inf  # as a score; that of a child in flight is NaN
RANDOM_TRIES = 50
MAX_SWEPT = 20_000  # spellings; a larger space is taken as spent once so many random ones in a row are not new:
LAST_TRIES = 2000
PART_BYTES = 8192  # the smallest part of the state, and so about the most of a column that each step writes again


class History:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.values: Values = np.zeros(0, np.int16)  # of all the children, end to end
        self.ends = np.zeros(0, np.int64)
        self.scores: Floats = np.zeros(0)
        self.digests = np.zeros(0, np.int64)  # of the canonical forms, which are slow to work out again
        self.seen: set[int] = set()
        self.swept = 0  # every spelling with a lower number has been seen
        self.swept_width = 0  # the number of decisions that this holds for

    def propose(
        self, decisions: Sequence[Decision], wanted: Iterable[Values], rng: np.random.Generator
    ) -> Proposal | None:
        """Record the first new architecture of those wanted, or else any new one. None if the space has no more."""
        options = [decision.options for decision in decisions]
        if len(options) != self.swept_width:
            self.swept, self.swept_width = 0, len(options)
        if self.swept == prod(options):
            return None
        drawn = (rng.integers(options, dtype=np.int16) for _ in range(RANDOM_TRIES))
        for values in chain(wanted, drawn, self._sweep(options, rng)):
            genotype = self.space.decode(values.tolist())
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
        children = list(children)
        rows = np.full((len(children), width), ABSENT, np.int16)
        for row, child in zip(rows, children, strict=True):
            own = self.values[self.ends[child - 1] if child else 0 : self.ends[child]]
            row[: len(own)] = own
        return rows

    def state(self) -> State:
        state = State({"swept": self.swept, "swept_width": self.swept_width})
        _save_column(state, "values", self.values, len(self.values))
        _save_column(state, "ends", self.ends, len(self.ends))
        _save_column(state, "digests", self.digests, len(self.digests))
        _save_column(state, "scores", self.scores, int(np.append(np.isnan(self.scores), True).argmax()))
        return state

    def load_state(self, state: State) -> None:
        self.values, self.ends = _load_column(state, "values"), _load_column(state, "ends")
        self.scores, self.digests = _load_column(state, "scores"), _load_column(state, "digests")
        self.seen = set(self.digests.tolist())
        self.swept, self.swept_width = state.values["swept"], state.values["swept_width"]

    def _sweep(self, options: list[int], rng: np.random.Generator) -> Iterator[Values]:
        """Every spelling in turn. Only a nearly spent space gets here, and a search passes each spelling once."""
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
    """With the decisions that they lack drawn at random."""
    return np.where(rows == ABSENT, rng.integers(options, size=rows.shape, dtype=np.int16), rows)


def mutated(rows: Values, options: NDArray[Any], rng: np.random.Generator) -> Values:
    """Each with another option for one decision."""
    rows, open_decisions = rows.copy(), np.flatnonzero(options > 1)
    if len(open_decisions):
        each, changed = np.arange(len(rows)), rng.choice(open_decisions, len(rows))
        rows[each, changed] = (rows[each, changed] + rng.integers(1, options[changed])) % options[changed]
    return rows


def _save_column(state: State, name: str, column: NDArray[Any], settled: int) -> None:
    """The settled start goes into parts whose lengths are powers of two, so they are few and seldom replaced."""
    start = 0
    while (settled - start) * column.itemsize >= PART_BYTES:
        end = start + 2 ** ((settled - start).bit_length() - 1)
        state.parts[f"{name}-{start:012d}-{end}"] = {name: column[start:end]}
        start = end
    state.arrays[name] = column[start:].copy()


def _load_column(state: State, name: str) -> NDArray[Any]:
    parts = [part[name] for _, part in sorted(state.parts.items()) if name in part]
    return np.concatenate([*parts, state.arrays[name]])
