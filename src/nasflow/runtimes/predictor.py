"""Predicting the latency of any network of a space from the timings of a few."""

from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np
from scipy.optimize import nnls

Terms = Callable[[str], Mapping[Hashable, float]]


def fit_predictor(terms_of: Terms, genotypes: Sequence[str], latencies: Sequence[float]) -> Callable[[str], float]:
    """Return a function that predicts a genotype's latency as a weighted sum of its terms.

    The weights are not negative, and they minimise the relative error on the given genotypes.
    """
    rows = [terms_of(genotype) for genotype in genotypes]
    names = list(dict.fromkeys(name for row in rows for name in row))
    relative = np.array([[row.get(name, 0) / ms for name in names] for row, ms in zip(rows, latencies, strict=True)])
    scales = relative.max(0).clip(min=1e-12)
    weights = dict(zip(names, nnls(relative / scales, np.ones(len(rows)), maxiter=10_000)[0] / scales, strict=True))
    least = min(latencies) / 10  # A prediction of 0 would fit any limit.
    return lambda genotype: max(least, float(sum(weights.get(name, 0) * n for name, n in terms_of(genotype).items())))
