"""Telling the copies of a row, which must be held out together, from rows that are only alike.

Oversampling, bootstraps and doubled exports make copies. Two rows are copies if their targets agree
and their features differ by no more than rounding or a row number. Equal rows are still separate
samples where coarse columns allow so few rows that some must meet.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from sidelearn._runtime import row_blocks
from sidelearn._solvers.arrays import densify, fullest_columns
from sidelearn._typing import Array, Data

_FEW_PATTERNS = 16  # so few distinct rows, met again and again, are all the rows there are
_COARSE_LEVELS = 10  # a column with no more values is a flag, a grade or a count
_CHANCE = 0.02  # a row that expects fewer equals than this by chance has copies
_MAX_COLUMNS = 2000  # of a sparse matrix, that are made dense to judge that
_ROUNDING_BITS = 20  # a product can give equal rows results that differ in their last bits
_TARGET_TOLERANCE = 0.01  # in standard deviations, which covers a rounded export
_SAMPLE_ROWS = 300  # that describe the columns, and show whether there are rounded copies
_SAMPLE_CELLS = 10**6
_DIMENSIONS = 8  # of the random projection in which neighbours are found

_MAX_DECIMALS = 9
_MIN_LOST_DIGITS = 5  # in all cells of a row; so many last digits are seldom 0 by chance
# Once rounded rows are scaled, their digits tell nothing. They then count as copies within this
# share of each column's spread, which is that of about four significant digits.
_SCALED_ROUNDING = 5e-4

_MIN_SHARING = 1 / 3  # of a frequency table's rows have the features of another


def find_copies(X: Data, y: Array) -> Array | None:
    """Return for each row the position of its first copy, or None if no row has a copy."""
    X = _without_serial_columns(_as_numbers(X))
    patterns = number_equal_rows(X)
    _, first, counts = np.unique(patterns, return_index=True, return_counts=True)
    if len(first) <= min(_FEW_PATTERNS, len(patterns) / 3):
        return None

    is_copied = counts > 1
    if is_copied.any():
        disagrees = ~_targets_agree(y, np.arange(len(y)), first[patterns])
        is_copied &= np.bincount(patterns, disagrees) == 0
    if is_copied.any():
        is_copied &= _equals_by_chance(X[first]) < _CHANCE

    rounded, exact = _rounded_pairs(X[first])
    agree = _targets_agree(y, first[rounded], first[exact])
    clusters = _connect(rounded[agree], exact[agree], len(first))
    is_copied |= np.bincount(clusters)[clusters] > 1
    if not is_copied.any():
        return None

    _, first_patterns = np.unique(clusters, return_index=True)
    leaders = first[first_patterns][clusters]
    return np.where(is_copied[patterns], leaders[patterns], np.arange(len(patterns)))


def number_alike_rows(*tables: Data) -> Array:
    """Give one number to rows that are equal but for rounding in all tables, whatever ``y`` is."""
    X = _side_by_side([_without_serial_columns(_as_numbers(table)) for table in tables])
    patterns = number_equal_rows(X)
    _, first = np.unique(patterns, return_index=True)

    rounded, exact = _rounded_pairs(X[first])
    return _connect(rounded, exact, len(first))[patterns]


def is_aggregated(X: Data, X_priv: Data, y: Array) -> bool:
    """Tell whether rows are plainly those of a frequency table.

    Many share their features, ``y`` takes few values, and yet no two rows are equal. Single
    samples that are so alike would have equals among them.
    """
    outcomes = number_equal_rows(_as_numbers(y))
    if outcomes.max() + 1 > len(y) / 2:
        return False

    tables = [X]
    if X_priv.shape[1]:
        tables.append(X_priv)
    patterns = number_equal_rows(_side_by_side([_as_numbers(table) for table in tables]))
    is_shared = np.bincount(patterns)[patterns] > 1
    n_distinct = len(np.unique(np.column_stack([patterns, outcomes]), axis=0))
    return bool(is_shared.mean() >= _MIN_SHARING and n_distinct == len(y))


def _side_by_side(tables: list[Data]) -> Data:
    if sparse.issparse(tables[0]):
        return sparse.hstack(tables, "csr")
    return np.hstack(tables)


def _targets_agree(y: Array, rows: Array, others: Array) -> Array:
    """Tell for pairs of rows whether their classes are equal, or their numbers but for rounding."""
    Y = y.reshape(len(y), -1).astype(float)
    tolerance = 0.0
    if y.dtype.kind == "f" and len(rows):
        tolerance = _TARGET_TOLERANCE * np.ma.masked_invalid(Y).std(axis=0).filled(0)
    return (np.abs(Y[rows] - Y[others]) <= tolerance).all(axis=1)


def _connect(rows: Array, others: Array, n_rows: int) -> Array:
    """Number the sets of rows that some pairs join."""
    links = sparse.coo_matrix((np.ones(len(rows)), (rows, others)), (n_rows, n_rows))
    return connected_components(links, directed=False)[1]


def _rounded_pairs(X: Data) -> tuple[Array, Array]:
    """Return some of the distinct rows, and for each a neighbour that differs only by rounding."""
    n_rows = X.shape[0]
    sample = _sample(X)
    is_fine = _count_levels(sample) > _COARSE_LEVELS
    nothing = np.empty(0, dtype=np.intp)
    if not is_fine.any():
        return nothing, nothing

    low, high = np.quantile(sample[:, is_fine] / 2, [0.1, 0.9], axis=0)
    half_spreads = np.where(high > low, high - low, np.ptp(sample[:, is_fine] / 2, axis=0))
    axes = np.linalg.qr(np.random.RandomState(0).normal(size=(is_fine.sum(), _DIMENSIONS))).Q
    with np.errstate(over="ignore", invalid="ignore"):
        points = X[:, is_fine] @ (axes / half_spreads[:, None])
    points = np.nan_to_num(points).clip(-1e100, 1e100)  # so that squared distances stay finite
    tree = KDTree(points)

    # Among many rows of few columns, some are that close by chance, so the tolerance shrinks.
    by_chance = (1e-3 / n_rows**2) ** (1 / is_fine.sum())
    tolerances = np.zeros(X.shape[1])
    tolerances[is_fine] = 2 * min(_SCALED_ROUNDING, by_chance) * half_spreads

    def pairs_of(rows: Array) -> tuple[Array, Array]:
        nearest = tree.query(points[rows], 2)[1]
        neighbors = np.where(nearest[:, 0] == rows, nearest[:, 1], nearest[:, 0])
        are_copies = np.zeros(len(rows), dtype=bool)
        for block in row_blocks(len(rows), 64 * X.shape[1]):
            are_copies[block] = _differ_by_rounding(X[rows[block]], X[neighbors[block]], tolerances)
        return rows[are_copies], neighbors[are_copies]

    # All rows are searched only if a sample shows that some are rounded.
    sampled = np.arange(0, n_rows, math.ceil(n_rows / len(sample)))
    rounded, exact = pairs_of(sampled)
    if len(rounded) and len(sampled) < n_rows:
        return pairs_of(np.arange(n_rows))
    return rounded, exact


def _differ_by_rounding(A: Data, B: Data, tolerances: Array) -> Array:
    """Tell for pairs of rows whether one is the other, rounded."""
    if sparse.issparse(A):
        A, B = A.toarray(), B.toarray()
    with np.errstate(over="ignore"):
        distances = np.abs(A - B)
    result = (distances <= tolerances).all(axis=1)

    near = np.flatnonzero(distances.max(axis=1) <= 0.5)  # the most that rounding moves a number
    distances = distances[near]
    decimals = _count_decimals(A[near]), _count_decimals(B[near])
    for coarse, fine in (decimals, decimals[::-1]):
        is_rounded = (coarse < fine) & (distances <= 0.5 * 10.0**-coarse)
        all_agree = (is_rounded | (distances == 0)).all(axis=1)
        n_lost = np.where(is_rounded, fine - coarse, 0).sum(axis=1)
        result[near] |= all_agree & (n_lost >= _MIN_LOST_DIGITS)
    return result


def _count_decimals(values: Array) -> Array:
    """Return how many decimals each value has, or one more than `_MAX_DECIMALS`."""
    decimals = np.full(values.shape, _MAX_DECIMALS + 1)
    for count in range(_MAX_DECIMALS, -1, -1):
        with np.errstate(over="ignore", invalid="ignore"):
            decimals[np.round(values, count) == values] = count
    return decimals


def _without_serial_columns(X: Data) -> Data:
    """Drop row numbers and time stamps: columns that always rise, or hold distinct integers."""
    if sparse.issparse(X):
        return X

    sample = _sample(X)
    is_integer_id = (sample == sample.round()).all(axis=0) & (_count_levels(sample) == len(sample))
    is_serial = is_integer_id | (sample[1:] > sample[:-1]).all(axis=0)
    if is_serial.all() or not is_serial.any():
        return X
    return X[:, ~is_serial]


def _sample(X: Data) -> Array:
    """Return evenly spaced rows as a dense array; of a very wide matrix, only a few."""
    size = np.clip(_SAMPLE_CELLS // max(X.shape[1], 1), 1, _SAMPLE_ROWS)
    step = math.ceil(X.shape[0] / size)
    return densify(X[::step])


def _count_levels(X: Array) -> Array:
    X = np.sort(X, axis=0)
    return 1 + (X[1:] > X[:-1]).sum(axis=0)


def number_equal_rows(X: Data) -> Array:
    """Number the distinct rows of an array or CSR matrix, in order of appearance."""
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in row_keys(X)], dtype=np.intp)


def _as_numbers(X: Data) -> Data:
    """Return finite floats. Text, dates and the like are numbered by their first rows."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and not all(t.is_numeric() for t in frame.schema.dtypes()):
        X = np.array(frame.rows(), dtype=object)  # numpy finds no type for dates and numbers
    if sparse.issparse(X):
        return sparse.csr_matrix(X)

    X = np.asarray(X).reshape(len(X), -1)
    if X.dtype.kind not in "biuf":
        X = np.transpose([_column_as_numbers(cells) for cells in X.T.tolist()])
    X = X.astype(float, copy=False)

    if np.isfinite(X).all():
        return X
    return np.nan_to_num(X, nan=-np.pi, posinf=np.pi, neginf=np.pi)  # which no real cell equals


def _column_as_numbers(cells: list[Any]) -> list[Any]:
    if all(isinstance(cell, Real | None) for cell in cells):
        return np.array(cells, dtype=float).tolist()  # None becomes NaN

    numbers: dict[str, int] = {}
    return [numbers.setdefault(repr(cell), len(numbers)) for cell in cells]


def row_keys(X: Data) -> Iterator[bytes]:
    """Yield bytes that are the same for equal rows."""
    if sparse.issparse(X):
        X = X.sorted_indices()
        for start, stop in pairwise(X.indptr):
            yield X.indices[start:stop].tobytes() + _rounded_bits(X.data[start:stop]).tobytes()
    else:
        for block in row_blocks(len(X), 8 * X.shape[1]):
            yield from map(np.ndarray.tobytes, _rounded_bits(X[block]))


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

    expected = np.full(n_rows, float(n_rows))
    coarse = []
    for column in distinct.T:
        _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
        if len(counts) <= _COARSE_LEVELS:
            expected *= counts[codes] / n_rows
            coarse.append(codes.astype(np.int8))

    if coarse and number_equal_rows(np.column_stack(coarse)).max() == n_rows - 1:
        return expected
    return np.zeros(n_rows)
