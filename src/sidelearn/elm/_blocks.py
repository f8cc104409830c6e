"""An ELM's rows as blocks: a single local one, or those of a Dask array or DataFrame.

Dask blocks stay on their workers. Functions are sent to them through ``dask.delayed``, and only
small results come back: counts, moments, summaries and scores. Predictions stay lazy.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from sidelearn._base.rows import Rows, read_rows, without_blank_rows
from sidelearn._runtime import import_extra
from sidelearn._solvers.arrays import as_columns, column_moments, join_rows, merge_moments, or_ones
from sidelearn._targets.base import Target
from sidelearn._targets.classes import Classes
from sidelearn._targets.values import Values
from sidelearn._typing import Array, Data
from sidelearn._validation import class_labels, features, labels
from sidelearn._validation.features import (
    Formats,
    check_features,
    check_length,
    count_rows,
    is_lazy,
)
from sidelearn._validation.labels import check_sample_weight, read_groups
from sidelearn.elm._summary import RowSummary, Summarizer, Sums, add_by_fold


class RowBlocks:
    """Runs functions on each block of rows, where that block lies.

    It takes the arguments of ``fit``, and at once counts the rows and their classes. Call `read`
    next, when the classes and their weights are settled.

    Attributes
    ----------
    header : table
        A local table with the columns of ``X``.
    columns : tuple
        Their count, their names, and the formats of numbers that are written as text. Later calls
        of ``partial_fit`` pass the ``formats`` of the first.
    classes : ndarray
        The labels that occur. A regression has a single one, 0.
    totals : ndarray
        The sample weight of each class.
    n_used : int
        After `read`, the number of rows of positive weight.
    """

    def __init__(
        self,
        X: Data,
        y: Data,
        sample_weight: Data,
        groups: Data = None,
        *,
        classify: bool,
        formats: Formats | None = None,
        classes: Array | None = None,
    ) -> None:
        declared = labels.is_declared(y)
        self.is_lazy = is_lazy(X)
        known = formats or {}
        arguments = {"y": y, "sample_weight": sample_weight, "groups": groups}
        if self.is_lazy:
            self.header = _header(X)
            self._parts = _split_arguments(X, arguments)
        else:
            is_fit = formats is None
            values = check_features(X, as_stored=True, allow_nan=True, formats=known, is_fit=is_fit)
            labels.refuse_other_order(X, **arguments)
            values, arguments = without_blank_rows(values, features.column_labels(X), arguments)
            self.header = X if hasattr(X, "columns") else values
            self._parts = [(values, arguments)]
        self.n_columns = self.header.shape[1]
        self.columns = self.n_columns, features.feature_names(self.header), known
        n_rows = None if self.is_lazy else values.shape[0]
        read = None
        if classes is not None:
            read = partial(class_labels.read_known_labels, known=classes.tolist())
        elif classify:
            read = partial(class_labels.read_labels, declared=declared)
        counts = [self._delay(_count)(read, n_rows, **rest) for _, rest in self._parts]
        self._lengths, found, totals, names = zip(*self._compute(counts), strict=True)
        seen = np.concatenate(found)
        if self.is_lazy and read is not None:  # the blocks' types and spellings may differ
            seen = read(seen, len(seen))
        self.classes, codes = np.unique(seen, return_inverse=True)
        if classes is None and not declared:
            class_labels.refuse_doubtful_marks(self.classes)
        self.totals = np.bincount(codes, np.concatenate(totals))
        labels.require_weight(self.totals.sum())
        self._group_names = np.unique(np.concatenate(names))
        if groups is not None:
            labels.check_group_names(self._group_names)

    def _delay(self, value: Any) -> Any:
        """Return a function or object whose calls run on the workers. It is sent to each once."""
        return _dask().delayed(value, traverse=False) if self.is_lazy else value

    def _compute(self, results: list[Any]) -> Any:
        return _dask().compute(*results) if self.is_lazy else results

    def read(self, classes: Array | None = None, class_weights: Array | None = None) -> None:
        """Check the blocks, code their labels as positions in ``classes``, and take moments."""
        read = self._delay(_read_block)
        names = self._delay(self._group_names)
        target = Values(several=True) if classes is None else Classes(classes)
        self._blocks = [read(X, target, class_weights, names, **rest) for X, rest in self._parts]
        self._moments = self._compute([self._delay(_moments)(block) for block in self._blocks])
        self._edges = np.cumsum([0, *(count for _, _, count in self._moments)])
        self.n_used = int(self._edges[-1])

    def column_moments(self) -> tuple[Array, Array]:
        """Return each column's mean and standard deviation, over the rows of positive weight."""
        return merge_moments([(*columns, count) for columns, _, count in self._moments if count])

    def target_moments(self) -> tuple[Array, Array]:
        return merge_moments([(*targets, count) for _, targets, count in self._moments if count])

    def take(self, numbers: Array) -> tuple[Array, Array]:
        """Fetch ``X`` and ``y`` of some rows of positive weight, which are numbered from 0."""
        wanted, order = np.unique(numbers, return_inverse=True)
        pieces = []
        for block, (start, stop) in zip(self._blocks, pairwise(self._edges), strict=True):
            inside = wanted[(wanted >= start) & (wanted < stop)]
            if len(inside):
                pieces.append(self._delay(_take_used)(block, inside - start))
        X, y = zip(*self._compute(pieces), strict=True)
        return join_rows(X)[order], np.concatenate(y)[order]

    def take_features(self, numbers: Array) -> Array:
        return self.take(numbers)[0]

    def summarize(self, summarizer: Summarizer, first_row: int, verbose: int) -> RowSummary:
        """Summarise each block, and merge the summaries."""
        summarizer = self._delay(summarizer)
        starts = np.cumsum([first_row, *self._lengths[:-1]]).tolist()
        parts = [
            summarizer.summarize(block, start, 0 if self.is_lazy else verbose)
            for block, start in zip(self._blocks, starts, strict=True)
        ]
        return self._reduce(summarizer.merge, parts)

    def sum_by_fold(self, summarizer: Summarizer, single: bool) -> dict[int, Sums]:
        """Return the sums of these rows for each fold apart."""
        sum_block = self._delay(summarizer).sum_by_fold
        parts = [sum_block(rows, single) for rows in self._blocks]
        return self._reduce(self._delay(add_by_fold), parts)

    def _reduce(self, combine: Callable[[Any, Any], Any], parts: list[Any]) -> Any:
        """Combine the parts pair by pair, so that the workers can share the work."""
        while len(parts) > 1:
            parts = [*parts[2:], combine(parts[0], parts[1])]
        return self._compute(parts)[0]


def _count(
    read_labels: Callable[[Data, int], Array] | None,
    n_rows: int | None,
    y: Data,
    sample_weight: Data,
    groups: Data,
) -> tuple[int, Array, Array, Array]:
    """Return the number of rows, the labels that occur, the weight of each, and the groups."""
    n_rows = count_rows(labels.given_target(y)) if n_rows is None else n_rows
    given = np.zeros(n_rows)
    if read_labels is not None:
        given = class_labels.check_labels(read_labels(y, n_rows))
    classes, codes = np.unique(given, return_inverse=True)
    names = np.empty(0) if groups is None else read_groups(groups, n_rows)[0]
    return n_rows, classes, np.bincount(codes, check_sample_weight(sample_weight, n_rows)), names


def _read_block(
    X: Data, target: Target, class_weights: Any, group_names: Array, groups: Data, **rest: Data
) -> Rows:
    """Check a block. Its groups are numbered among the ``group_names`` of all blocks."""
    rows = read_rows(X, target=target, form="stored", is_part=True, **rest)
    if groups is not None:
        names, positions = read_groups(groups, len(rows))
        groups = np.searchsorted(group_names, names)[positions]
    return replace(rows, class_weights=class_weights, groups=groups).written_out()


def _moments(rows: Rows) -> tuple[Any, Any, Any]:
    """Return the moments of X and of y over the rows of positive weight, and their count."""
    used = rows.weights > 0
    if not used.any():
        return None, None, 0
    return column_moments(rows.X, used), column_moments(as_columns(rows.y), used), used.sum()


def _take_used(rows: Rows, numbers: Array) -> tuple[Array, Array]:
    positions = np.flatnonzero(rows.weights)[numbers]
    return rows.X[positions], rows.y[positions]


def lazy_predictions(estimator: Any, X: Data, convert: Callable[[Array], Array]) -> Any:
    """Return a Dask array of ``convert`` of the predictions for each block."""
    model = _for_workers(estimator, X)
    empty = estimator._predict(np.zeros((1, estimator.n_features_in_)), convert)[:0]
    arrays = import_extra("dask.array", "dask")
    parts = []
    for block, length in _split(X):
        predictions = _dask().delayed(_predict_block)(model, block, convert, empty)
        parts.append(arrays.from_delayed(predictions, (length, *empty.shape[1:]), meta=empty))
    return arrays.concatenate(parts)


def _predict_block(model: Any, X: Data, convert: Callable[[Array], Array], empty: Array) -> Array:
    if not X.shape[0]:
        return empty
    return model._predict(check_features(X, as_stored=True, formats=model._formats_), convert)


def lazy_score(estimator: Any, X: Data, y: Data, sample_weight: Data) -> float:
    """Return the accuracy or R² on Dask data. Each block is scored beside its own labels."""
    model = _for_workers(estimator, X)
    parts = _split_arguments(X, {"y": y, "sample_weight": sample_weight})
    tasks = [_dask().delayed(_score_block)(model, block, **rest) for block, rest in parts]
    results = [result for result in _dask().compute(*tasks) if result]
    labels.require_weight(len(results))
    means, *moments, totals = zip(*results, strict=True)
    mean = np.average(means, axis=0, weights=totals)
    if is_classifier(estimator):
        return float(mean)
    _, spread = merge_moments(list(zip(*moments, totals, strict=True)))
    scores = 1 - mean / np.where(spread > 0, spread**2, np.inf)
    return float(np.where(spread > 0, scores, mean == 0).mean())  # a constant y as in r2_score


def _score_block(model: Any, X: Data, y: Data, sample_weight: Data) -> tuple[Any, ...]:
    """Return the accuracy, or the mean squared errors and the moments of y; and the weight."""
    weights = or_ones(check_sample_weight(sample_weight, len(y)), len(y))
    if not weights.any():
        return ()
    if is_classifier(model):
        return model.score(X, y, weights), weights.sum()
    Y = as_columns(labels.read_targets(y, count_rows(X), multi_output=True))
    errors = np.average((Y - as_columns(model.predict(X))) ** 2, axis=0, weights=weights)
    return errors, *column_moments(Y, weights), weights.sum()


def _for_workers(estimator: Any, X: Data) -> Any:
    """Check the columns of ``X``, and return a delayed copy of the estimator that is small."""
    check_is_fitted(estimator)
    features.check_same_columns(estimator, _header(X))
    model = copy.copy(estimator)
    vars(model).pop("_summary_", None)  # large, and needed only to go on learning
    return _dask().delayed(model, traverse=False)


def _dask() -> Any:
    return import_extra("dask", "dask")


def _header(X: Data) -> Data:
    """Return a local table of one row, with the columns of a Dask table."""
    if X.ndim != 2:
        raise ValueError(f"X has {X.ndim} dimensions. Pass a Dask table of rows and columns.")
    return X.dtypes.to_frame().T if hasattr(X, "columns") else np.empty((1, X.shape[-1]))


def _split(data: Data) -> list[tuple[Any, float]]:
    """Return delayed blocks of whole rows, each with its length, or NaN if that is unknown.

    The graph is not optimised. That would give each collection a shuffle of its own, and two
    shuffles order the same rows differently.
    """
    if hasattr(data, "divisions"):
        return [(block, np.nan) for block in data.to_delayed(optimize_graph=False)]
    data = data.rechunk({1: -1}) if data.ndim == 2 else data
    return list(zip(data.to_delayed(optimize_graph=False).ravel(), data.chunks[0], strict=True))


def _split_arguments(X: Data, arguments: dict[str, Data]) -> list[tuple[Any, dict[str, Any]]]:
    """Return each non-empty block of ``X``, with its rows of the other arguments of ``fit``.

    Parts of Dask collections stay delayed, so that one graph computes them with their block.
    """
    split = {name: _split(data) for name, data in {"X": X, **arguments}.items() if is_lazy(data)}
    blocks = {name: [block for block, _ in pairs] for name, pairs in split.items()}
    delayed = {name: [b.shape[0] if np.isnan(n) else n for b, n in split[name]] for name in split}
    (lengths,) = _dask().compute(delayed)
    edges = {name: np.cumsum([0, *values]) for name, values in lengths.items()}
    if not edges["X"][-1]:
        raise ValueError("X has no rows. Pass at least one.")
    parts = [(blocks["X"][k], dict(arguments)) for k in np.flatnonzero(lengths["X"])]
    for name, values in arguments.items():
        if values is None or np.isscalar(values):
            continue
        if _shuffles(blocks["X"]) != _shuffles(blocks.get(name, [])):
            raise ValueError(
                f"X and {name} do not come from the same Dask merge or shuffle, so their rows may "
                "be in different orders. Pass columns of one DataFrame, or first persist() it."
            )
        check_length(name, edges[name][-1] if name in split else count_rows(values), edges["X"][-1])
        for (_, part), (start, stop) in zip(parts, pairwise(np.unique(edges["X"])), strict=True):
            if name in split:
                part[name] = _delayed_slice(blocks[name], edges[name], start, stop)
            else:
                part[name] = np.asarray(features.take_rows(values, np.arange(start, stop)))
    return parts


def _delayed_slice(blocks: list[Any], edges: Array, start: int, stop: int) -> Any:
    """Return some rows of delayed blocks, which begin at ``edges``."""
    touched = np.flatnonzero((edges[1:] > start) & (edges[:-1] < stop))
    first = edges[touched[0]]
    return _dask().delayed(_join)([blocks[k] for k in touched], start - first, stop - first)


def _join(blocks: list[Data], start: int, stop: int) -> Array:
    return np.concatenate([np.asarray(block) for block in blocks])[start:stop]


def _shuffles(blocks: list[Any]) -> set[str]:
    """Return the names of the tasks that reorder rows on the way to some delayed blocks.

    Dask has no call that tells this, so it is read from the keys of the task graph.
    """
    keys = blocks[0].__dask_graph__() if blocks else []
    steps = {str(key[0] if isinstance(key, tuple) else key) for key in keys}
    # A disk shuffle also has helper steps with random names, which say nothing.
    return {s for s in steps if ("shuffle" in s or "hashjoin" in s) and "partition" not in s}
