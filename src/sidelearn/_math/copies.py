"""Telling the copies of a row, which must be held out together, from rows equal by nature."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from sidelearn._math.sparse import fullest_columns
from sidelearn._runtime.memory import row_blocks
from sidelearn._typing import Array, Data

_FEW_PATTERNS = 16  # so few distinct rows, met again and again, are all the rows there are
_COARSE_LEVELS = 10  # a column with no more values is a flag, a grade or a count
_CHANCE = 0.02  # a row that expects fewer equals than this by chance has copies
_MAX_COLUMNS = 2000  # of a sparse matrix, that are made dense to judge that
_ROUNDING_BITS = 20  # a product can give equal rows results that differ in their last bits


def find_copies(X: Data, y: Array) -> Array | None:
    """Return for each row the position of its first copy, or None if no row has a copy.

    Oversampling, bootstraps and doubled exports make copies. Equal rows are instead separate
    samples if their targets differ, or if coarse columns allow so few rows that some must meet.
    """
    X = _as_array(X)
    patterns = number_equal_rows(X)
    _, first, counts = np.unique(patterns, return_index=True, return_counts=True)
    if counts.max() == 1 or len(first) <= min(_FEW_PATTERNS, len(patterns) / 3):
        return None
    other_target = (y != y[first[patterns]]).reshape(len(y), -1).any(axis=1)
    copied = (counts > 1) & (np.bincount(patterns, other_target) == 0)
    if copied.any():
        copied &= _equals_by_chance(X[first]) < _CHANCE
    if not copied.any():
        return None
    return np.where(copied[patterns], first[patterns], np.arange(len(patterns)))


def number_equal_rows(X: Data) -> Array:
    """Number the distinct rows of a table or CSR matrix, in order of appearance."""
    X = _as_array(X)
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in row_keys(X)], dtype=np.intp)


def _as_array(X: Data) -> Data:
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and not all(t.is_numeric() for t in frame.schema.dtypes()):
        return np.array(frame.rows(), dtype=object)  # numpy finds no type for dates and numbers
    return X if sparse.issparse(X) else np.asarray(X)


def row_keys(X: Data) -> Iterator[bytes]:
    """Yield bytes that are the same for equal rows."""
    if sparse.issparse(X):
        X = X.sorted_indices()
        for start, stop in pairwise(X.indptr):
            yield X.indices[start:stop].tobytes() + _rounded_bits(X.data[start:stop]).tobytes()
    elif X.dtype.kind in "biuf":
        for block in row_blocks(len(X), 8 * X.shape[1]):
            yield from map(np.ndarray.tobytes, _rounded_bits(X[block]))
    else:
        yield from (repr(row).encode() for row in X.tolist())


def _rounded_bits(values: Array) -> Array:
    bits = np.add(values, 0.0, dtype=np.float64, order="C").view(np.int64)  # -0 is 0
    return (bits + 2 ** (_ROUNDING_BITS - 1)) >> _ROUNDING_BITS


def _equals_by_chance(distinct: Data) -> Array:
    """Return how many equals each distinct row would have if the columns were independent.

    Only coarse columns count. If they leave two rows alike, a fine column is a measurement of
    its own, and no function of the others; then no row meets its equal by chance.
    """
    n_rows = distinct.shape[0]
    if sparse.issparse(distinct):  # the fullest columns tell the rows apart, if any do
        distinct = distinct[:, fullest_columns(distinct, min(4 * n_rows, _MAX_COLUMNS))].toarray()
    distinct = distinct.reshape(n_rows, -1)
    expected = np.full(n_rows, float(n_rows))
    coarse = []
    for column in (distinct if distinct.dtype.kind in "biuf" else distinct.astype(str)).T:
        _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
        if len(counts) <= _COARSE_LEVELS:
            expected *= counts[codes] / n_rows
            coarse.append(codes.astype(np.int8))
    suffice = coarse and number_equal_rows(np.column_stack(coarse)).max() == n_rows - 1
    return expected if suffice else np.zeros(n_rows)
