"""The rows of an ELM's fit, wherever they lie: one local block, or the blocks of a Dask table."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from sidelearn._checks.features import check_features, count_rows, is_lazy
from sidelearn._checks.targets import check_labels, given_target, read_labels
from sidelearn._checks.weights import check_sample_weight, require_weight
from sidelearn._core.reader import read_rows
from sidelearn._core.rows import Rows
from sidelearn._math.moments import column_moments, merge_moments
from sidelearn._typing import Array, Data
from sidelearn.elm._dask import import_dask, split_with_rows, table_header
from sidelearn.elm._summary import Encoder, Summary, merge, stack_rows, summarize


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
    totals : ndarray
        The sample weight of each class.
    """

    def __init__(self, X: Data, y: Data, sample_weight: Data, *, classify: bool) -> None:
        self.is_lazy = is_lazy(X)
        self._target = "labels" if classify else "values"
        columns = {"y": y, "sample_weight": sample_weight}
        if self.is_lazy:
            self._parts = split_with_rows(X, columns)
            self.header = table_header(X)
        else:
            values = check_features(X, as_stored=True)
            self._parts = [(values, columns)]
            self.header = X if hasattr(X, "columns") else values
        n_rows = None if self.is_lazy else values.shape[0]
        counts = self._compute(
            self._defer(_count)(classify, n_rows, **columns) for _, columns in self._parts
        )
        self._lengths, labels, totals = zip(*counts, strict=True)
        classes, codes = np.unique(np.concatenate(labels), return_inverse=True)
        self.classes = classes
        self.totals = np.bincount(codes, np.concatenate(totals))
        require_weight(self.totals.sum())

    def _defer(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return import_dask().delayed(function) if self.is_lazy else function

    def _compute(self, results: Iterable[Any]) -> tuple[Any, ...]:
        return import_dask().compute(*results) if self.is_lazy else tuple(results)

    def open(self, classes: Array | None = None, class_weights: Array | None = None) -> None:
        """Prepare to read the blocks, with their labels as positions in ``classes``."""
        read = self._defer(_read_block)
        self._blocks = [
            read(X, self._target, classes, class_weights, **columns) for X, columns in self._parts
        ]

    def column_moments(self) -> tuple[Array, Array]:
        """Return each column's mean and standard deviation, over the rows of positive weight."""
        return merge_moments([part for part in self._moments if part[2]])

    @cached_property
    def _moments(self) -> tuple[tuple[Array, Array, float], ...]:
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
        return stack_rows(*X)[order], np.concatenate(y)[order]

    def summarize(
        self, layer: Any, encode: Encoder, seed: int, first_row: int, verbose: int
    ) -> Summary:
        """Summarise each block, and merge the summaries pair by pair."""
        if self.is_lazy:
            layer = import_dask().delayed(layer, traverse=False)
            verbose = 0
        starts = np.cumsum([first_row, *self._lengths[:-1]]).tolist()
        parts = [
            self._defer(summarize)(layer, encode, block, seed, start, verbose)
            for block, start in zip(self._blocks, starts, strict=True)
        ]
        while len(parts) > 1:
            first, second, *rest = parts
            parts = [*rest, self._defer(merge)(layer, encode, first, second)]
        return self._compute(parts)[0]


def _count(
    classify: bool, n_rows: int | None, y: Data, sample_weight: Data
) -> tuple[int, Array, Array]:
    """Return the number of rows, the labels that occur, and the sample weight of each."""
    n_rows = count_rows(given_target(y)) if n_rows is None else n_rows
    labels = check_labels(read_labels(y, n_rows)) if classify else np.zeros(n_rows)
    classes, codes = np.unique(labels, return_inverse=True)
    return n_rows, classes, np.bincount(codes, check_sample_weight(sample_weight, n_rows))


def _read_block(
    X: Data, target: Any, classes: Array | None, class_weights: Array | None, **columns: Data
) -> Rows:
    rows = read_rows(X, target=target, form="stored", classes=classes, is_part=True, **columns)
    return replace(rows, class_weights=class_weights)


def _used_moments(rows: Rows) -> tuple[Array, Array, float]:
    used = rows.weights > 0
    if not used.any():
        return np.empty(0), np.empty(0), 0
    return *column_moments(rows.X, used), used.sum()


def _take_used(rows: Rows, numbers: Array) -> tuple[Array, Array]:
    positions = np.flatnonzero(rows.weights)[numbers]
    return rows.X[positions], rows.y[positions]
