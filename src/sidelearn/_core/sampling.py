"""Samples that stand for all rows: they follow the weights, and keep rare classes."""

import numpy as np
from sklearn.utils import check_random_state

from sidelearn._typing import Array, Seed

_RARE_SHARE = 0.1  # of a sample is set aside for the classes in equal parts


def sampling_keys(uniform: Array, weights: Array) -> Array:
    """Return keys of which the smallest make a sample in proportion to the positive weights.

    After Duffield, Lund and Thorup, "Priority Sampling for Estimation of Arbitrary Subset Sums".
    """
    with np.errstate(over="ignore"):
        return uniform / weights


def represented_weights(keys: Array, weights: Array, strata: Array, totals: Array) -> Array:
    """Return the weight that each sampled row stands for, given the total of each stratum."""
    represented = np.empty(len(keys))
    for stratum in np.unique(strata):
        rows = strata == stratum
        # Rows above this weight are sure to be drawn; lighter ones stand for others like them.
        shares = np.maximum(weights[rows], 1 / keys[rows].max())
        represented[rows] = totals[stratum] * shares / shares.sum()
    return represented


def subsample(
    weights: Array, size: int, strata: Array | None = None, seed: Seed = None
) -> tuple[Array, Array]:
    """Return about ``size`` sorted rows of positive weight, and their new weights.

    A rare class keeps more than its share of rows, at a lower weight, so it is still measured.
    """
    rows = np.flatnonzero(weights)
    if len(rows) <= size:
        return rows, weights[rows]
    strata = np.zeros(len(weights), dtype=int) if strata is None else strata
    weights = weights[rows]
    _, strata, counts = np.unique(strata[rows], return_inverse=True, return_counts=True)
    rng = check_random_state(0 if seed is None else seed)
    keys = sampling_keys(rng.random_sample(len(rows)), weights)
    order = np.argsort(keys)
    quotas = np.maximum(counts * size // len(rows), int(_RARE_SHARE * size) // len(counts) + 1)
    kept = np.sort(np.concatenate([order[strata[order] == k][:n] for k, n in enumerate(quotas)]))
    totals = np.bincount(strata, weights)
    represented = represented_weights(keys[kept], weights[kept], strata[kept], totals)
    return rows[kept], represented * weights[kept].sum() / totals.sum()


def typical_weight(weights: Array, strata: Array | None = None) -> float:
    """Return the weight of a row that matters, which is the natural unit of 1 / C.

    It is the total over Kish's effective number of rows. Counting that within each class makes
    it the plain mean where only classes are weighted.
    """
    used = weights > 0
    shares = weights[used] / weights.max()
    codes = np.zeros(len(shares), int) if strata is None else strata[used] - strata.min()
    sums = np.bincount(codes, shares)
    squares = np.bincount(codes, shares**2)
    return float(weights.sum() / (sums[squares > 0] ** 2 / squares[squares > 0]).sum())
