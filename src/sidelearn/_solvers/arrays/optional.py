"""Arrays that may be None, and targets that may be one column."""

import numpy as np

from sidelearn._typing import Array


def take(values: Array | None, rows: Array | slice) -> Array | None:
    """Index an optional array."""
    if values is None:
        return None
    return values[rows]


def or_ones(weights: Array | None, n_rows: int) -> Array:
    """Return the weights, or without any a 1 for each row."""
    if weights is None:
        return np.ones(n_rows)
    return weights


def as_columns(y: Array) -> Array:
    """Return a vector as a matrix of one column, and a matrix as it is."""
    if y.ndim == 1:
        return y[:, np.newaxis]
    return y
