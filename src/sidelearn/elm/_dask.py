"""Dask arrays and DataFrames as blocks of rows, which stay on the workers."""

import copy
import re
import warnings
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sidelearn._data.features import (
    check_features,
    check_length,
    check_same_columns,
    count_rows,
    is_lazy,
    take_rows,
)
from sidelearn._runtime import import_extra
from sidelearn._typing import Array, Data

_SHUFFLE = re.compile("shuffle|hashjoin")  # in the names of Dask's steps


def import_dask() -> Any:
    return import_extra("dask", "dask")


def split_rows(data: Data) -> tuple[list[Any], Array]:
    """Return delayed blocks of whole rows, and their lengths: NaN where unknown.

    The graph is not optimised. That would give each collection a shuffle of its own, and two
    shuffles order the same rows differently.
    """
    if hasattr(data, "divisions"):
        return data.to_delayed(optimize_graph=False), np.full(data.npartitions, np.nan)
    data = data.rechunk({1: -1}) if data.ndim == 2 else data
    return list(data.to_delayed(optimize_graph=False).ravel()), np.array(data.chunks[0], float)


def split_table(X: Data) -> tuple[list[Any], Array]:
    if X.ndim != 2:
        raise ValueError(f"X has {X.ndim} dimensions. Pass a Dask table of rows and columns.")
    return split_rows(X)


def table_header(X: Data) -> Data:
    """Return a local table of one row, with the columns of a Dask table."""
    return X.dtypes.to_frame().T if hasattr(X, "columns") else np.empty((1, X.shape[-1]))


def split_with_rows(X: Data, columns: dict[str, Data]) -> list[tuple[Any, dict[str, Any]]]:
    """Return each non-empty block of ``X``, with its part of the other arguments of ``fit``.

    Parts of Dask collections stay delayed, so that one graph computes them with their block.
    """
    split = {"X": split_table(X)} | {
        name: split_rows(v) for name, v in columns.items() if is_lazy(v)
    }
    unknown = {
        name: [block.shape[0] for block in blocks]
        for name, (blocks, lengths) in split.items()
        if np.isnan(lengths).any()
    }
    (computed,) = import_dask().compute(unknown)
    lengths = {name: known for name, (_, known) in split.items()} | computed
    edges = {name: np.cumsum([0, *values]).astype(int) for name, values in lengths.items()}
    if not edges["X"][-1]:
        raise ValueError("X has no rows. Pass at least one.")
    parts: dict[str, list[Any]] = {}
    for name, values in columns.items():
        if values is None or np.isscalar(values):
            parts[name] = [values] * len(lengths["X"])
            continue
        _check_shuffles(split["X"][0], split[name][0] if name in split else [], name)
        check_length(name, edges[name][-1] if name in split else count_rows(values), edges["X"][-1])
        parts[name] = [
            _delayed_slice(split[name][0], edges[name], start, stop)
            if name in split
            else np.asarray(take_rows(values, np.arange(start, stop)))
            for start, stop in pairwise(edges["X"])
        ]
    return [
        (split["X"][0][k], {name: pieces[k] for name, pieces in parts.items()})
        for k in np.flatnonzero(lengths["X"])
    ]


def _delayed_slice(blocks: list[Any], edges: Array, start: int, stop: int) -> Any:
    """Return some rows of delayed blocks, which begin at ``edges``."""
    touched = np.flatnonzero((edges[1:] > start) & (edges[:-1] < stop))
    if not len(touched):
        return None
    first = edges[touched[0]]
    return import_dask().delayed(_join)([blocks[k] for k in touched], start - first, stop - first)


def _join(blocks: list[Data], start: int, stop: int) -> Array:
    return np.concatenate([np.asarray(block) for block in blocks])[start:stop]


def _check_shuffles(table: list[Any], column: list[Any], name: str) -> None:
    """Warn of an argument that does not pass through the very shuffles that ``X`` does."""

    def shuffles(blocks: list[Any]) -> set[str]:
        keys = blocks[0].__dask_graph__() if blocks else []
        steps = {str(key[0] if isinstance(key, tuple) else key) for key in keys}
        # A disk shuffle also has helper steps with random names, which say nothing.
        return {step for step in steps if _SHUFFLE.search(step) and "partition" not in step}

    if shuffles(table) != shuffles(column):
        warnings.warn(
            f"X and {name} do not come from the same Dask merge or shuffle, so their "
            "rows may be in different orders. Pass columns of one DataFrame, or first "
            "persist() it.",
            UserWarning,
            stacklevel=2,
        )


def compute_scores(
    estimator: Any, X: Data, y: Data, sample_weight: Data, measure: Callable[..., Any]
) -> Array:
    """Return ``measure(model, X, y, sample_weight)`` for each block, from where it lies."""
    delayed = import_dask().delayed
    model = delayed(_for_prediction(estimator, X), traverse=False)
    parts = split_with_rows(X, {"y": y, "sample_weight": sample_weight})
    return np.array(
        import_dask().compute(*(delayed(measure)(model, block, **rest) for block, rest in parts))
    )


def _for_prediction(estimator: Any, X: Data) -> Any:
    """Check the columns of ``X``, and return a copy of the estimator that is light to send."""
    check_is_fitted(estimator)
    check_same_columns(estimator, table_header(X))
    model = copy.copy(estimator)
    vars(model).pop("_summary_", None)  # large, and needed only to go on learning
    return model


def predict_lazily(estimator: Any, X: Data, answer: Callable[[Any, Array], Array]) -> Any:
    """Return a Dask array of ``answer(estimator, block)`` for each block."""
    blocks, lengths = split_table(X)
    model = _for_prediction(estimator, X)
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
    formats = getattr(model, "_formats_", {})
    return (
        answer(model, check_features(X, as_stored=True, formats=formats)) if X.shape[0] else empty
    )
