"""95% intervals that need no resampling, and the noise in a difference between two scores."""

from math import hypot, sqrt

Interval = tuple[float, float]

Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations of its mean.


def wilson_interval(share: float, count: int) -> Interval:
    """Return Wilson's interval for a share of `count` examples, which holds near 0 and 1 too."""
    pull = Z**2 / count
    centre, reach = share + pull / 2, sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max(0.0, min(share, (centre - reach) / (1 + pull))), min(1.0, max(share, (centre + reach) / (1 + pull)))


def noise_between(first: Interval, second: Interval) -> float:
    """Return the difference that two scores with these intervals must exceed to be told apart."""
    return hypot(first[1] - first[0], second[1] - second[0]) / 2
