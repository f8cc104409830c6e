"""The rows of an ELM's fit, wherever they lie: one local block, or the blocks of a Dask table."""

import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from sidelearn._data.copies import row_keys
from sidelearn._data.features import Formats, check_features, count_rows, feature_names, is_lazy
from sidelearn._data.labels import (
    as_columns,
    check_group_names,
    check_labels,
    check_sample_weight,
    given_target,
    read_groups,
    read_labels,
    refuse_other_order,
    require_weight,
)
from sidelearn._data.rows import Rows, read_rows
from sidelearn._data.splits import DEFAULT_FOLDS
from sidelearn._data.targets import Classes, Target, Values
from sidelearn._runtime import row_blocks
from sidelearn._solvers.arrays import join_rows
from sidelearn._solvers.moments import column_moments, merge_moments
from sidelearn._typing import Array, Data
from sidelearn.elm._dask import import_dask, split_with_rows, table_header
from sidelearn.elm._summary import Encoder, Summary, merge, sum_products, summarize


class RowSource:
    """Runs functions on each block of rows, where that block lies.

    It takes the arguments of ``fit``, and at once counts the rows and their classes. The blocks
    exist after `open`, when the classes and their weights are known.

    Attributes
    ----------
    header : table
        Has the columns of ``X``.
    classes : ndarray
        The labels that occur. A regression has a single one, 0.
    columns : tuple
        Their count, their names, and how those of text wrote their numbers. A stream passes the
        ``formats`` of its first rows.
    totals : ndarray
        The sample weight of each class.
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
    ) -> None:
        self.is_lazy = is_lazy(X)
        known = formats or {}
        self.has_groups = groups is not None
        columns = {"y": y, "sample_weight": sample_weight, "groups": groups}
        if self.is_lazy:
            self._parts = split_with_rows(X, columns)
            self.header = table_header(X)
        else:
            values = check_features(X, as_stored=True, formats=known, is_fit=formats is None)
            refuse_other_order(X, **columns)
            self._parts = [(values, columns)]
            self.header = X if hasattr(X, "columns") else values
        self.columns = self.header.shape[1], feature_names(self.header), known
        n_rows = None if self.is_lazy else values.shape[0]
        counts = self._compute(
            self._defer(_count)(classify, n_rows, **columns) for _, columns in self._parts
        )
        self._lengths, labels, totals, names = zip(*counts, strict=True)
        seen = np.concatenate(labels)
        seen = read_labels(seen, len(seen)) if self.is_lazy else seen  # blocks may spell them apart
        classes, codes = np.unique(seen, return_inverse=True)
        self.classes = classes
        self.totals = np.bincount(codes, np.concatenate(totals))
        require_weight(self.totals.sum())
        self._group_names = np.unique(np.concatenate(names))
        if self.has_groups:
            check_group_names(self._group_names)

    def _defer(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return import_dask().delayed(function) if self.is_lazy else function

    def _compute(self, results: Iterable[Any]) -> tuple[Any, ...]:
        return import_dask().compute(*results) if self.is_lazy else tuple(results)

    def open(self, classes: Array | None = None, class_weights: Array | None = None) -> None:
        """Prepare to read the blocks, with their labels as positions in ``classes``."""
        read = self._defer(_read_block)
        names = self._shared(self._group_names)
        target = Values(several=True) if classes is None else Classes(classes)
        self._blocks = [
            read(X, target, class_weights, names, **columns) for X, columns in self._parts
        ]

    def column_moments(self) -> tuple[Array, Array]:
        """Return each column's mean and standard deviation, over the rows of positive weight."""
        return merge_moments([(*columns, count) for columns, _, count in self._moments if count])

    def target_moments(self) -> tuple[Array, Array]:
        return merge_moments([(*targets, count) for _, targets, count in self._moments if count])

    @cached_property
    def _moments(self) -> tuple[tuple[Any, Any, int], ...]:
        return self._compute(map(self._defer(_used_moments), self._blocks))

    @property
    def n_used(self) -> int:
        """The number of rows of positive weight."""
        return int(sum(count for _, _, count in self._moments))

    def take(self, numbers: Array) -> tuple[Array, Array]:
        """Fetch ``X`` and ``y`` of some rows of positive weight, which are numbered from 0."""
        wanted, order = np.unique(numbers, return_inverse=True)
        edges = np.cumsum([0, *(int(count) for _, _, count in self._moments)])
        pieces = []
        for block, (start, stop) in zip(self._blocks, pairwise(edges), strict=True):
            inside = wanted[(wanted >= start) & (wanted < stop)]
            if len(inside):
                pieces.append(self._defer(_take_used)(block, inside - start))
        X, y = zip(*self._compute(pieces), strict=True)
        return join_rows(X)[order], np.concatenate(y)[order]

    def summarize(
        self, layer: Any, encode: Encoder, seed: int, first_row: int, verbose: int
    ) -> Summary:
        """Summarise each block, and merge the summaries."""
        layer = self._shared(layer)
        verbose = 0 if self.is_lazy else verbose
        starts = np.cumsum([first_row, *self._lengths[:-1]]).tolist()
        parts = [
            self._defer(summarize)(layer, encode, block, seed, start, verbose)
            for block, start in zip(self._blocks, starts, strict=True)
        ]
        return self._reduce(merge, parts, layer, encode)

    def sum_by_fold(self, layer: Any, encode: Encoder, width: int, single: bool) -> Array:
        """Return the sums of products of each fold that `fold_of` gives."""
        layer = self._shared(layer)
        parts = [
            self._defer(_sum_by_fold)(block, layer, encode, width, single) for block in self._blocks
        ]
        return self._reduce(np.add, parts)

    def _shared(self, value: Any) -> Any:
        """Return a value in a form that travels to each worker once."""
        return import_dask().delayed(value, traverse=False) if self.is_lazy else value

    def _reduce(self, combine: Callable[..., Any], parts: list[Any], *leading: Any) -> Any:
        """Combine the parts pair by pair."""
        while len(parts) > 1:
            first, second, *rest = parts
            parts = [*rest, self._defer(combine)(*leading, first, second)]
        return self._compute(parts)[0]


def _count(
    classify: bool, n_rows: int | None, y: Data, sample_weight: Data, groups: Data
) -> tuple[int, Array, Array, Array]:
    """Return the number of rows, the labels that occur, the weight of each, and the groups."""
    n_rows = count_rows(given_target(y)) if n_rows is None else n_rows
    labels = check_labels(read_labels(y, n_rows)) if classify else np.zeros(n_rows)
    classes, codes = np.unique(labels, return_inverse=True)
    names = np.empty(0) if groups is None else read_groups(groups, n_rows)[0]
    return n_rows, classes, np.bincount(codes, check_sample_weight(sample_weight, n_rows)), names


def _read_block(
    X: Data,
    target: Target,
    class_weights: Array | None,
    group_names: Array,
    groups: Data,
    **columns: Data,
) -> Rows:
    rows = read_rows(X, target=target, form="stored", is_part=True, **columns)
    codes = None
    if groups is not None:
        names, positions = read_groups(groups, len(rows))
        codes = np.searchsorted(group_names, names)[positions]
    return replace(rows, class_weights=class_weights, groups=codes).written_out()


def _sum_by_fold(rows: Rows, layer: Any, encode: Encoder, width: int, single: bool) -> Array:
    """Return the sums of products of each fold of a block."""
    size = width + encode(rows.y[:1]).shape[1] + 1
    sums = np.zeros((DEFAULT_FOLDS, size, size))
    for block in row_blocks(len(rows), 8 * rows.X.shape[1] * (not sparse.issparse(rows.X))):
        part = rows[np.arange(len(rows))[block]]
        folds = fold_of(part.X, part.groups)
        for k in np.unique(folds):
            fold = part[folds == k]
            sums[k] += sum_products(layer, encode, fold.X, fold.y, fold.weights, width, single)
    return sums


def fold_of(X: Data, groups: Array | None) -> Array:
    """Return folds that need no view of other rows: by group, or else by a hash of the row."""
    codes = np.array([zlib.crc32(key) for key in row_keys(X)]) if groups is None else groups
    return codes % DEFAULT_FOLDS


def _used_moments(rows: Rows) -> tuple[Any, Any, int]:
    """Return the moments of X and of y over the rows of positive weight, and their count."""
    used = rows.weights > 0
    if not used.any():
        return None, None, 0
    return column_moments(rows.X, used), column_moments(as_columns(rows.y), used), used.sum()


def _take_used(rows: Rows, numbers: Array) -> tuple[Array, Array]:
    positions = np.flatnonzero(rows.weights)[numbers]
    return rows.X[positions], rows.y[positions]
