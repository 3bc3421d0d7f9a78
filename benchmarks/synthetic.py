"""Synthetic tables with other shapes than the NAS benchmarks, to check that the defaults work on those shapes too."""

from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray

from nasflow.bench.table import Entry, Table
from nasflow.common.seeding import random_stream
from nasflow.spaces.decisions import Decision

NOISE = 0.2  # the noise of a single training, in standard deviations of the table


def synthetic_tables(seed: int = 0) -> dict[str, Table]:
    rng = random_stream("tables", seed)
    bits, wide, mixed, sizes, fragile = [2] * 14, [30, 12, 20], [2, 3, 8, 4, 2, 6, 5], [6, 6, 4, 6, 3, 6], [4] * 7
    fails = _interacting(fragile, 0.3, rng)
    return {
        "14 bits": _table(bits, _interacting(bits, 1.0, rng), rng),
        "3 wide": _table(wide, _interacting(wide, 0.4, rng), rng),
        "7 mixed": _table(mixed, _interacting(mixed, 0.6, rng), rng),
        "6 ordered": _table(sizes, _bowl(sizes, rng), rng),
        "7, 70% fail": _table(
            fragile, np.where(fails < np.quantile(fails, 0.7), np.nan, _interacting(fragile, 0.5, rng)), rng
        ),
    }


def _rows(options: list[int]) -> NDArray[np.int64]:
    return np.array(list(product(*map(range, options))))


def _interacting(options: list[int], pairs: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """Return scores that add an effect of unequal size per decision, and `pairs` times as much from pairs of them."""
    columns = list(zip(options, _rows(options).T, strict=True))
    alone = np.sum([rng.lognormal(0, 0.7) * rng.normal(size=count)[values] for count, values in columns], 0)
    joint = np.sum([rng.lognormal() * rng.normal(size=(m, n))[a, b] for (m, a), (n, b) in combinations(columns, 2)], 0)
    return np.asarray(alone / alone.std() + pairs * joint / joint.std())


def _bowl(options: list[int], rng: np.random.Generator) -> NDArray[np.float64]:
    """Return scores that are smooth in the options' order, as for rates and widths, with skewed axes."""
    offsets = _rows(options) / (np.array(options) - 1) - rng.random(len(options))
    skew = np.eye(len(options)) + 0.4 * rng.normal(size=(len(options), len(options)))
    return np.asarray(-np.linalg.norm(offsets @ skew, axis=1))


def _table(options: list[int], scores: NDArray[np.float64], rng: np.random.Generator) -> Table:
    table = Table(
        columns=[Decision(f"decision{group}", count, group) for group, count in enumerate(options)], entries={}
    )
    scores = scores / np.nanstd(scores)
    samples = scores[:, None] + NOISE * rng.normal(size=(len(scores), 3))
    for row, score, own in zip(_rows(options).tolist(), scores.tolist(), samples.tolist(), strict=True):
        if not np.isnan(score):
            table.entries[table.decode(row)] = Entry(score, tuple(own), 1.0)
    return table
