"""Dask collections as delayed blocks of rows, and predictions and scores on those blocks."""

import copy
from collections.abc import Callable
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from sidelearn._runtime import import_extra
from sidelearn._solvers.arrays import as_columns, column_moments, merge_moments, or_ones
from sidelearn._typing import Array, Data
from sidelearn._validation import features, labels
from sidelearn._validation.features import check_length, count_rows, is_lazy

# The tasks by which a Dask array is indexed. Unlike a DataFrame's shuffles, they keep one order.
_INDEXING_TASKS = ("shuffle-split", "shuffle-taker", "shuffle-sorter")


def import_dask() -> ModuleType:
    return import_extra("dask", "dask")


def local_header(X: Data) -> Data:
    """Return a local table of one row, with the columns of a Dask table."""
    if X.ndim != 2:
        raise ValueError(f"X has {X.ndim} dimensions. Pass a Dask table of rows and columns.")
    if hasattr(X, "columns"):
        return X.dtypes.to_frame().T
    return np.empty((1, X.shape[-1]))


def split_arguments(X: Data, arguments: dict[str, Data]) -> list[tuple[Any, dict[str, Any]]]:
    """Return each non-empty block of ``X``, with its rows of the other arguments of ``fit``.

    Parts of Dask collections stay delayed, so that one graph computes them with their block.
    """
    blocks = {}
    lengths = {}
    for name, data in {"X": X, **arguments}.items():
        if is_lazy(data):
            pairs = _split(data)
            blocks[name] = [block for block, _ in pairs]
            lengths[name] = [block.shape[0] if np.isnan(n) else n for block, n in pairs]
    (lengths,) = import_dask().compute(lengths)

    edges = {name: np.cumsum([0, *values]) for name, values in lengths.items()}
    n_rows = edges["X"][-1]
    if not n_rows:
        raise ValueError("X has no rows. Pass at least one.")
    spans = list(pairwise(np.unique(edges["X"])))
    parts = [(blocks["X"][k], dict(arguments)) for k in np.flatnonzero(lengths["X"])]

    for name, values in arguments.items():
        if values is None or np.isscalar(values):
            continue
        _refuse_other_shuffles(name, blocks["X"], blocks.get(name, []))

        if name in blocks:
            check_length(name, edges[name][-1], n_rows)
            pieces = [_delayed_slice(blocks[name], edges[name], *span) for span in spans]
        else:
            check_length(name, count_rows(values), n_rows)
            pieces = [np.asarray(features.take_rows(values, np.arange(*span))) for span in spans]
        for (_, block_arguments), piece in zip(parts, pieces, strict=True):
            block_arguments[name] = piece
    return parts


def _split(data: Data) -> list[tuple[Any, float]]:
    """Return delayed blocks of whole rows, each with its length, or NaN if that is unknown.

    The graph is not optimised. That would give each collection a shuffle of its own, and two
    shuffles order the same rows differently.
    """
    if hasattr(data, "divisions"):
        return [(block, np.nan) for block in data.to_delayed(optimize_graph=False)]

    if data.ndim == 2:
        data = data.rechunk({1: -1})
    blocks = data.to_delayed(optimize_graph=False).ravel()
    return list(zip(blocks, data.chunks[0], strict=True))


def _delayed_slice(blocks: list[Any], edges: Array, start: int, stop: int) -> Any:
    """Return some rows of delayed blocks, which begin at ``edges``."""
    touched = np.flatnonzero((edges[1:] > start) & (edges[:-1] < stop))
    first = edges[touched[0]]
    join = import_dask().delayed(_join)
    return join([blocks[k] for k in touched], start - first, stop - first)


def _join(blocks: list[Data], start: int, stop: int) -> Array:
    return np.concatenate([np.asarray(block) for block in blocks])[start:stop]


def _refuse_other_shuffles(name: str, X_blocks: list[Any], blocks: list[Any]) -> None:
    if _shuffles(X_blocks) != _shuffles(blocks):
        raise ValueError(
            f"X and {name} do not come from the same Dask merge or shuffle, so their rows may "
            "be in different orders. Pass columns of one DataFrame, or first persist() it."
        )


def _shuffles(blocks: list[Any]) -> set[str]:
    """Return the names of the tasks that reorder rows anew each time some blocks are computed.

    Dask has no call that tells this, so it is read from the keys of the task graph.
    """
    if not blocks:
        return set()

    names = set()
    for key in blocks[0].__dask_graph__():
        name = str(key[0] if isinstance(key, tuple) else key)
        is_shuffle = "shuffle" in name or "hashjoin" in name
        # A disk shuffle also has helper steps with random names, which say nothing.
        is_helper = "partition" in name
        if is_shuffle and not is_helper and not name.startswith(_INDEXING_TASKS):
            names.add(name)
    return names


def lazy_predictions(
    estimator: Any,
    X: Data,
    predict: Callable[..., Array],
    convert: Callable[[Array], Array],
    empty: Array,
) -> Any:
    """Return a Dask array of ``predict(block, convert)``. ``empty`` is that of no rows."""
    dask = import_dask()
    dask_array = import_extra("dask.array", "dask")
    features.check_same_columns(estimator, local_header(X))
    sent = dask.delayed((predict, convert, estimator._formats_, empty), traverse=False)

    parts = []
    for block, length in _split(X):
        predictions = dask.delayed(_predict_block)(block, sent)
        parts.append(dask_array.from_delayed(predictions, (length, *empty.shape[1:]), meta=empty))
    return dask_array.concatenate(parts)


def _predict_block(X: Data, sent: tuple[Any, ...]) -> Array:
    predict, convert, formats, empty = sent
    if not X.shape[0]:
        return empty
    return predict(features.check_features(X, as_stored=True, formats=formats), convert)


def lazy_score(estimator: Any, X: Data, y: Data, sample_weight: Data) -> float:
    """Return an ELM's accuracy or R² on Dask data. Each block is scored beside its own labels."""
    dask = import_dask()
    check_is_fitted(estimator)
    features.check_same_columns(estimator, local_header(X))
    small = copy.copy(estimator)
    del small._summary_  # which is large, and needed only to go on learning
    model = dask.delayed(small, traverse=False)

    parts = split_arguments(X, {"y": y, "sample_weight": sample_weight})
    tasks = [dask.delayed(_score_block)(model, block, **arguments) for block, arguments in parts]
    results = [result for result in dask.compute(*tasks) if result]
    labels.require_weight(len(results))

    block_scores, *moments, totals = zip(*results, strict=True)
    score = np.average(block_scores, axis=0, weights=totals)
    if is_classifier(estimator):
        return float(score)

    _, spread = merge_moments(list(zip(*moments, totals, strict=True)))
    varies = spread > 0
    r2 = 1 - score / np.where(varies, spread**2, np.inf)
    return float(np.where(varies, r2, score == 0).mean())  # a constant y as in r2_score


def _score_block(model: Any, X: Data, y: Data, sample_weight: Data) -> tuple[Any, ...]:
    """Return the accuracy, or the mean squared errors and the moments of y; and the weight."""
    weights = or_ones(labels.check_sample_weight(sample_weight, len(y)), len(y))
    if not weights.any():
        return ()
    if is_classifier(model):
        return model.score(X, y, weights), weights.sum()

    Y = as_columns(labels.read_targets(y, count_rows(X), multi_output=True))
    squares = (Y - as_columns(model.predict(X))) ** 2
    errors = np.average(squares, axis=0, weights=weights)
    return errors, *column_moments(Y, weights), weights.sum()
