"""Dask arrays and DataFrames as blocks of rows, which stay on the workers."""

import copy
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sidelearn._checks.features import (
    check_features,
    check_length,
    check_same_columns,
    count_rows,
    gather,
    take_rows,
)
from sidelearn._runtime.extras import import_extra
from sidelearn._typing import Array, Data


def import_dask() -> Any:
    return import_extra("dask", "dask")


def split_table(X: Data) -> tuple[list[Any], Array]:
    """Return delayed blocks of whole rows, and their lengths: NaN where unknown."""
    if X.ndim != 2:
        raise ValueError(f"X has {X.ndim} dimensions. Pass a Dask table of rows and columns.")
    if hasattr(X, "columns"):
        return X.to_delayed(), np.full(X.npartitions, np.nan)
    X = X.rechunk({1: -1})
    return list(X.to_delayed().ravel()), np.array(X.chunks[0], dtype=float)


def table_header(X: Data) -> Data:
    """Return a local table of one row, with the columns of a Dask table."""
    return X.dtypes.to_frame().T if hasattr(X, "columns") else np.empty((1, X.shape[-1]))


def split_with_rows(X: Data, columns: dict[str, Data]) -> list[tuple[Any, dict[str, Any]]]:
    """Return each non-empty block of ``X``, with its part of the other arguments of ``fit``."""
    blocks, lengths = split_table(X)
    if np.isnan(lengths).any():
        lengths = np.array(import_dask().compute(*(block.shape[0] for block in blocks)))
    if not lengths.any():
        raise ValueError("X has no rows. Pass at least one.")
    edges = np.append(0, lengths.cumsum()).astype(int)
    parts = {name: _cut(values, name, edges) for name, values in columns.items()}
    return [
        (blocks[k], {name: pieces[k] for name, pieces in parts.items()})
        for k in np.flatnonzero(lengths)
    ]


def _cut(values: Data, name: str, edges: Array) -> list[Any]:
    if values is None or np.isscalar(values):
        return [values] * (len(edges) - 1)
    values = gather(values)
    check_length(name, count_rows(values), edges[-1])
    return [take_rows(values, np.arange(start, stop)) for start, stop in pairwise(edges)]


def predict_lazily(estimator: Any, X: Data, answer: Callable[[Any, Array], Array]) -> Any:
    """Return a Dask array of ``answer(estimator, block)`` for each block."""
    check_is_fitted(estimator)
    blocks, lengths = split_table(X)
    check_same_columns(estimator, table_header(X))
    model = copy.copy(estimator)
    vars(model).pop("_summary_", None)  # large, and needed only to go on learning
    empty = answer(model, np.zeros((1, estimator.n_features_in_)))[:0]
    delayed = import_dask().delayed
    arrays = import_extra("dask.array", "dask")
    shipped = delayed(model, traverse=False)
    parts = [
        arrays.from_delayed(
            delayed(_answer_block)(answer, shipped, block, empty),
            (length if np.isnan(length) else int(length), *empty.shape[1:]),
            meta=empty,
        )
        for block, length in zip(blocks, lengths, strict=True)
    ]
    return arrays.concatenate(parts)


def _answer_block(
    answer: Callable[[Any, Array], Array], model: Any, X: Array, empty: Array
) -> Array:
    return answer(model, check_features(X, as_stored=True)) if X.shape[0] else empty
