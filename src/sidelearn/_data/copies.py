"""Telling the copies of a row, which must be held out together, from rows equal by nature."""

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
from sidelearn._solvers.arrays import fullest_columns
from sidelearn._typing import Array, Data

_FEW_PATTERNS = 16  # so few distinct rows, met again and again, are all the rows there are
_COARSE_LEVELS = 10  # a column with no more values is a flag, a grade or a count
_CHANCE = 0.02  # a row that expects fewer equals than this by chance has copies
_MAX_COLUMNS = 2000  # of a sparse matrix, that are made dense to judge that
_ROUNDING_BITS = 20  # a product can give equal rows results that differ in their last bits
_TARGET_TOLERANCE = 0.01  # in standard deviations, which covers a rounded export
_SAMPLE_ROWS = 300  # that describe the columns, and show whether there are near copies
_SAMPLE_CELLS = 10**6
_DIMENSIONS = 8  # of the random projection in which neighbours are found
_MAX_NEAR_COPIES = 10  # of one row
_DISTANCE_RATIOS = (0.2, 0.02, 0.002)


def find_copies(X: Data, y: Array) -> Array | None:
    """Return for each row the position of its first copy, or None if no row has a copy.

    Oversampling, bootstraps and doubled exports make copies. Equal rows are instead separate
    samples if their targets differ, or if coarse columns allow so few rows that some must meet.
    A row number does not tell copies apart, and nor does rounding or a little noise.
    """
    X = _without_serial_columns(_as_numbers(X))
    patterns = number_equal_rows(X)
    _, first, counts = np.unique(patterns, return_index=True, return_counts=True)
    if len(first) <= min(_FEW_PATTERNS, len(patterns) / 3):
        return None
    copied = counts > 1
    if copied.any():
        Y = y.reshape(len(y), -1).astype(float)
        tolerance = _TARGET_TOLERANCE * np.ma.masked_invalid(Y).std(axis=0).filled(0)
        other_target = ~(np.abs(Y - Y[first[patterns]]) <= tolerance).all(axis=1)
        copied &= np.bincount(patterns, other_target) == 0
    if copied.any():
        copied &= _equals_by_chance(X[first]) < _CHANCE
    clusters = _cluster_near_rows(X[first])
    copied |= np.bincount(clusters)[clusters] > 1
    if not copied.any():
        return None
    leaders = first[np.unique(clusters, return_index=True)[1]][clusters]
    return np.where(copied[patterns], leaders[patterns], np.arange(len(patterns)))


def number_alike_rows(*tables: Data) -> Array:
    """Give one number to rows that are equal or nearly so in all the tables, whatever ``y`` is."""
    parts = [_without_serial_columns(_as_numbers(table)) for table in tables]
    X = sparse.hstack(parts, "csr") if sparse.issparse(parts[0]) else np.hstack(parts)
    patterns = number_equal_rows(X)
    return _cluster_near_rows(X[np.unique(patterns, return_index=True)[1]])[patterns]


def _cluster_near_rows(X: Data) -> Array:
    """Number the clusters of distinct rows that lie far closer than chance allows.

    Let d_k be a row's distance to its k-th neighbour, in the fine columns. Under any density,
    d_k < r d_(k+1) for some k has a chance of at most about r. If over twice as many rows meet
    that, each is joined to those of its k neighbours that have the same coarse columns.
    """
    rows = np.arange(X.shape[0])
    sample = _sample(X)
    is_fine = _count_levels(sample) > _COARSE_LEVELS
    if not is_fine.any():
        return rows
    axes = np.linalg.qr(np.random.RandomState(0).normal(size=(is_fine.sum(), _DIMENSIONS))).Q
    points = X[:, is_fine] @ (axes / np.ptp(sample[:, is_fine], axis=0)[:, None])
    points, cells = np.unique(points, axis=0, return_inverse=True)
    tree = KDTree(points)
    ranks = np.arange(2, min(_MAX_NEAR_COPIES + 2, len(points)) + 1)  # the first is the row itself
    distances = tree.query(_sample(points), ranks)[0]
    for ratio in _DISTANCE_RATIOS:
        n_near = (distances[:, :-1] < ratio * distances[:, 1:]).any(axis=1).sum()
        if n_near > 2 * ratio * len(distances) + 4:
            break
    else:
        return rows
    distances, neighbors = tree.query(points, ranks)
    is_cut = distances[:, :-1] < ratio * distances[:, 1:]
    near, rank = np.nonzero(is_cut[:, ::-1].cumsum(axis=1)[:, ::-1])
    pairs = (near, neighbors[near, rank])
    links = sparse.coo_matrix((np.ones(len(near)), pairs), (len(points), len(points)))
    count, clusters = connected_components(links, directed=False)
    if count <= _FEW_PATTERNS:  # these are the classes, or the points of a design
        return rows
    return number_equal_rows(np.c_[clusters[cells.ravel()], number_equal_rows(X[:, ~is_fine])])


def _without_serial_columns(X: Data) -> Data:
    """Drop row numbers and time stamps: columns that always rise, or hold distinct integers."""
    if sparse.issparse(X):
        return X
    sample = _sample(X)
    is_integer_id = (sample == sample.round()).all(axis=0) & (_count_levels(sample) == len(sample))
    is_serial = is_integer_id | (sample[1:] > sample[:-1]).all(axis=0)
    return X[:, ~is_serial] if is_serial.any() and not is_serial.all() else X


def _sample(X: Data) -> Array:
    """Return evenly spaced rows as a dense array; of a very wide matrix, only a few."""
    size = np.clip(_SAMPLE_CELLS // max(X.shape[1], 1), 1, _SAMPLE_ROWS)
    sample = X[:: -(-X.shape[0] // size)]
    return sample.toarray() if sparse.issparse(X) else sample


def _count_levels(X: Array) -> Array:
    X = np.sort(X, axis=0)
    return 1 + (X[1:] > X[:-1]).sum(axis=0)


def number_equal_rows(X: Data) -> Array:
    """Number the distinct rows of an array or CSR matrix, in order of appearance."""
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in row_keys(X)], dtype=np.intp)


def _as_numbers(X: Data) -> Data:
    """Return floats without gaps. Text, dates and the like are numbered by their first rows."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and not all(t.is_numeric() for t in frame.schema.dtypes()):
        X = np.array(frame.rows(), dtype=object)  # numpy finds no type for dates and numbers
    if sparse.issparse(X):
        return sparse.csr_matrix(X)
    X = np.asarray(X).reshape(len(X), -1)
    if X.dtype.kind not in "biuf":
        X = np.transpose([_column_as_numbers(cells) for cells in X.T.tolist()])
    X = X.astype(float, copy=False)
    return X if np.isfinite(X).all() else np.nan_to_num(X, nan=-np.pi, posinf=np.pi, neginf=np.pi)


def _column_as_numbers(cells: list[Any]) -> list[Any]:
    if all(isinstance(cell, Real | None) for cell in cells):
        return [np.nan if cell is None else cell for cell in cells]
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
    suffice = coarse and number_equal_rows(np.column_stack(coarse)).max() == n_rows - 1
    return expected if suffice else np.zeros(n_rows)
