"""Holding out photos so that copies and groups stay in one split, and a photo keeps its split as the data grows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[Any]

# A class of up to EXACT_UP_TO photos gives a split its exact share. A larger class may stray from that share by up to
# MAX_STRAY of its size, which is what lets a photo's own place decide its split.
EXACT_UP_TO, MAX_STRAY = 20, 0.1


def clusters(count: int, pairs: Sequence[tuple[int, int]]) -> Numbers:
    """Return, for each row, the lowest row to which a chain of pairs joins it."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    firsts, seconds = np.array(pairs, np.int64).reshape(-1, 2).T
    _, components = connected_components(coo_array((np.ones(len(firsts)), (firsts, seconds)), (count, count)), False)
    return np.asarray(np.unique(components, return_index=True)[1][components])


def held_out(
    places: Numbers,
    labels: Numbers,
    groups: Numbers,
    share: float,
    is_exact: bool,
    is_barred: Numbers,
    rare_from: int | None = None,
) -> Numbers:
    """Choose a share of the photos, in whole groups, and return it as a mask.

    A photo's place is a number from 0 to 1 that its group's content fixes. The photos whose places are below the share
    are chosen, as far as that keeps the classes in proportion. With `is_exact`, only the proportions count.
    `is_barred` marks the photos of the groups that may not be chosen. A class of at least `rare_from` groups gives one
    of them, however small its share.
    """
    names, first, inverse, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    # A group of several classes counts for the rarest, which has the fewest other groups to give to each split.
    by_rarity = np.lexsort((labels, np.bincount(labels)[labels], inverse))
    classes = labels[by_rarity[np.cumsum(sizes) - sizes]]
    barred, places = is_barred[first], np.where(is_barred, np.inf, places)
    order = np.lexsort((places[first], classes))
    is_taken, passed = np.zeros(len(names), bool), 0
    for own in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
        count = int(sizes[own].sum())
        due, passed = int((passed + count) * share + 1e-9) - int(passed * share + 1e-9), passed + count
        stray = 0 if is_exact else min(MAX_STRAY * count, 1.5 * MAX_STRAY * max(0, count - EXACT_UP_TO))
        wanted = np.clip(sizes[own][places[first][own] < share].sum(), due - stray, due + stray)
        is_taken[own[:-1]] = (np.cumsum(sizes[own]) - sizes[own] / 2 < wanted)[:-1]  # A class keeps its last group.
        is_due = due > stray or (rare_from and len(own) >= rare_from)
        if is_due and len(own) > 1 and not is_taken[own].any():  # A class of few groups is scored too.
            is_taken[own[np.where(barred[own], np.inf, sizes[own]).argmin()]] = True
    is_taken &= ~barred
    if not is_taken.any() and len(own := order[classes[order] == np.bincount(classes).argmax()]) > 1:
        is_taken[own[0]] = True
    return np.asarray(is_taken[inverse] & ~is_barred)


def interleaved(places: Numbers, labels: Numbers) -> Numbers:
    """Return an order in which every prefix has the classes in proportion, and each class follows its places."""
    order, counts = np.lexsort((places, labels)), np.bincount(labels)
    ranks = np.arange(len(order)) - (np.cumsum(counts) - counts)[labels[order]]
    return np.asarray(order[np.argsort((ranks + 0.5) / counts[labels[order]], kind="stable")])
