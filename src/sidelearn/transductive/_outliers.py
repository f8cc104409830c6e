"""Unlabelled rows with a wild cell, which would flatten that column for all other rows."""

from dataclasses import replace

import numpy as np

from sidelearn._data.labels import or_ones
from sidelearn._data.rows import Rows
from sidelearn._runtime import row_blocks
from sidelearn._solvers.arrays import full_columns

_TAIL = 0.02  # the share of rows that may be wild, at either end of a column and in all
_MAX_WIDTHS = 5  # how far beyond the other rows a cell may lie, in widths of their range
_MAX_QUANTILE_ROWS = 20_000


def without_wild_rows(rows: Rows) -> Rows:
    """Give weight 0 to the unlabelled rows that lie far outside all others in some column."""
    used = rows.weights > 0
    candidates = used & ~rows.labeled
    if not candidates.any():
        return rows
    X = full_columns(rows.X)[1]
    sample = X[np.flatnonzero(used)[:: 1 + len(X) // _MAX_QUANTILE_ROWS]]
    labeled = X[used & rows.labeled]
    low = np.minimum(np.quantile(sample, _TAIL, 0, method="higher"), labeled.min(0), dtype=float)
    high = np.maximum(
        np.quantile(sample, 1 - _TAIL, 0, method="lower"), labeled.max(0), dtype=float
    )
    widths = np.where(high > low, high - low, np.inf)  # a rare flag is not wild
    distances = np.empty(len(X))
    for block in row_blocks(len(X), 32 * X.shape[1]):
        with np.errstate(over="ignore"):
            beyond = np.maximum(low - X[block], X[block] - high) / widths
        distances[block] = beyond.max(axis=1, initial=0)
    wild = np.flatnonzero(candidates & (distances > _MAX_WIDTHS))
    if not len(wild):
        return rows
    weights = or_ones(rows.sample_weight, len(rows)).copy()
    weights[wild[np.argsort(-distances[wild])[: 1 + int(_TAIL * len(X))]]] = 0
    return replace(rows, sample_weight=weights)
