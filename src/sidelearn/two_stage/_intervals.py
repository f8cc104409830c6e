"""A 95% interval for the weighted mean of values that lie between two bounds.

A t interval has no width where no event was seen, and is too narrow where few were. Here, each
limit is found as if one more row had been seen at that side's bound. It is a quantile of the beta
distribution that has the mean and the variance of those rows' Bayesian bootstrap:

    mean = sum(w x),    variance = D sum(w^2 (x - mean)^2) / (1 + 1 / n),

where the weights w sum to 1, D is the design effect of the groups, and n = 1 / (D sum(w^2)) is the
effective number of rows. For independent zeros and ones of equal weight, this is the interval of
Clopper and Pearson.
"""

import numpy as np
from scipy import stats

from sidelearn._typing import Array

_TAIL = 0.025


def mean_with_interval(
    values: Array,
    *,
    weights: Array,
    groups: Array,
    bounds: tuple[float, float],
) -> Array:
    """Return the mean and its lower and upper limits, or NaN without rows. Weights are positive."""
    if not len(values):
        return np.full(3, np.nan)

    # Where there is no bound, as for a squared error, the largest size that was seen stands in.
    largest = np.abs(values).max()
    lowest, highest = np.nan_to_num(bounds, neginf=-largest, posinf=largest)
    span = highest - lowest
    if span == 0:
        return np.full(3, float(lowest))

    weights = weights / weights.sum()
    effect = _design_effect(values, weights, groups)
    above = _upper_limit((values - lowest) / span, weights, effect)
    below = _upper_limit((highest - values) / span, weights, effect)

    mean = np.clip(weights @ values, lowest, highest)
    low = np.clip(highest - span * below, lowest, mean)
    high = np.clip(lowest + span * above, mean, highest)
    return np.array([mean, low, high])


def _upper_limit(shares: Array, weights: Array, effect: float) -> float:
    """Return the upper limit for the mean of values between 0 and 1."""
    if shares.min() >= 1:
        return 1.0

    # The added row has the value 1, and the weight of one effective row.
    added = effect * (weights @ weights)
    total = 1 + added
    mean = (weights @ shares + added) / total

    spread = effect * (weights**2 @ (shares - mean) ** 2) + (added * (1 - mean)) ** 2
    variance = spread / total**2 / (1 + added / total)

    # Under very unequal weights, the variance can exceed that of any beta distribution.
    size = max(mean * (1 - mean) / variance - 1, 1.0)
    return float(stats.beta.isf(_TAIL, size * mean, size * (1 - mean)))


def _design_effect(values: Array, weights: Array, groups: Array) -> float:
    """Return the factor, at least 1, by which the groups raise the variance of the mean."""
    group_weights = np.bincount(groups, weights)
    if np.count_nonzero(group_weights) == len(values):
        return 1.0

    n_rows = 1 / (weights @ weights)
    n_groups = 1 / (group_weights @ group_weights)
    if np.ptp(values) == 0 or n_groups < 2:
        # Nothing shows how alike a group's rows are, so each group counts as one row.
        return float(n_rows / n_groups)

    residuals = weights * (values - weights @ values)
    sums = np.bincount(groups, residuals)
    between_groups = sums @ sums * n_groups / (n_groups - 1)
    between_rows = residuals @ residuals * n_rows / (n_rows - 1)
    effect = max(between_groups / between_rows, 1.0)

    # Few groups estimate that variance badly.
    widening = stats.t.isf(_TAIL, n_groups - 1) / stats.t.isf(_TAIL, n_rows - 1)
    return float(min(effect * widening**2, n_rows))
