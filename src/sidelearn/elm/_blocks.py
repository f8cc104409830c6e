"""An ELM's rows as blocks: a single local one, or those of a Dask array or DataFrame.

Dask blocks stay on their workers. Functions are sent to them through ``dask.delayed``, and only
small results come back: counts, moments, summaries and scores.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from sidelearn._base.rows import Rows, read_rows, without_blank_rows
from sidelearn._solvers.arrays import as_columns, column_moments, join_rows, merge_moments
from sidelearn._targets.base import Target
from sidelearn._targets.classes import Classes
from sidelearn._targets.values import Values
from sidelearn._typing import Array, Data
from sidelearn._validation import class_labels, features, labels
from sidelearn._validation.features import (
    Formats,
    check_features,
    count_rows,
    is_lazy,
)
from sidelearn._validation.labels import check_sample_weight, read_groups
from sidelearn.elm._dask import import_dask, local_header, split_arguments
from sidelearn.elm._summary import RowSummary, Summarizer, Sums, add_by_fold


class RowBlocks:
    """Runs functions on each block of rows, where that block lies.

    It is made in two passes. The constructor takes the arguments of ``fit``, and counts the rows
    and their classes. Call `read` before any other method, once the classes and their weights are
    determined.

    Attributes
    ----------
    is_lazy : bool
        Whether ``X`` is a Dask collection. If not, every call runs at once, in this process.
    header : table
        A local table with the columns of ``X``.
    columns : tuple
        Their count, their names, and the formats of numbers that are written as text. Later calls
        of ``partial_fit`` pass the ``formats`` of the first.
    classes : ndarray
        The labels that occur. A regression has a single one, 0.
    class_totals : ndarray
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
        self.is_lazy = is_lazy(X)
        is_fit = formats is None
        formats = formats or {}
        arguments = {"y": y, "sample_weight": sample_weight, "groups": groups}

        n_rows = None
        if self.is_lazy:
            self.header = local_header(X)
            self._parts = split_arguments(X, arguments)
        else:
            values = check_features(
                X,
                as_stored=True,
                allow_nan=True,
                formats=formats,
                is_fit=is_fit,
            )
            labels.refuse_other_order(X, **arguments)
            values, arguments = without_blank_rows(values, features.column_labels(X), arguments)
            self.header = X if hasattr(X, "columns") else values
            self._parts = [(values, arguments)]
            n_rows = values.shape[0]
        self.n_columns = self.header.shape[1]
        self.columns = (self.n_columns, features.feature_names(self.header), formats)

        self._count(n_rows, classify=classify, classes=classes, declared=labels.is_declared(y))
        if groups is not None:
            labels.check_group_names(self._group_names)

    def _count(
        self,
        n_rows: int | None,
        *,
        classify: bool,
        classes: Array | None,
        declared: bool,
    ) -> None:
        """Find the blocks' lengths, the labels with their total weights, and the groups."""
        read = None
        if classes is not None:
            read = partial(class_labels.read_known_labels, known=classes.tolist())
        elif classify:
            read = partial(class_labels.read_labels, declared=declared)
        count = self._delay(_count_block)
        counts = [count(read, n_rows, **arguments) for _, arguments in self._parts]
        self._lengths, found, totals, names = zip(*self._compute(counts), strict=True)

        seen = np.concatenate(found)
        if self.is_lazy and read is not None:  # the blocks' types and spellings may differ
            seen = read(seen, len(seen))
        self.classes, codes = np.unique(seen, return_inverse=True)
        if classes is None and not declared:
            class_labels.refuse_doubtful_marks(self.classes)

        self.class_totals = np.bincount(codes, np.concatenate(totals))
        labels.require_weight(self.class_totals.sum())
        self._group_names = np.unique(np.concatenate(names))

    def _delay(self, value: Any) -> Any:
        """Return a function or object whose calls run on the workers. It is sent to each once."""
        if self.is_lazy:
            return import_dask().delayed(value, traverse=False)
        return value

    def _compute(self, results: list[Any]) -> Any:
        if self.is_lazy:
            return import_dask().compute(*results)
        return results

    def read(self, classes: Array | None = None, class_weights: Array | None = None) -> None:
        """Check the blocks, code their labels as positions in ``classes``, and take moments."""
        read = self._delay(_read_block)
        names = self._delay(self._group_names)
        target = Values(several=True) if classes is None else Classes(classes)
        self._blocks = [read(X, target, class_weights, names, **rest) for X, rest in self._parts]

        # Block k holds the rows of positive weight from number _edges[k] up to _edges[k + 1].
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
        """Summarise each block, and merge. ``first_row`` counts the rows of earlier calls."""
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


def _count_block(
    read_labels: Callable[[Data, int], Array] | None,
    n_rows: int | None,
    y: Data,
    sample_weight: Data,
    groups: Data,
) -> tuple[int, Array, Array, Array]:
    """Return the number of rows, the labels that occur, the weight of each, and the groups."""
    if n_rows is None:
        n_rows = count_rows(labels.given_target(y))

    given = np.zeros(n_rows)
    if read_labels is not None:
        given = class_labels.check_labels(read_labels(y, n_rows))
    classes, codes = np.unique(given, return_inverse=True)
    totals = np.bincount(codes, check_sample_weight(sample_weight, n_rows))

    names = np.empty(0)
    if groups is not None:
        names, _ = read_groups(groups, n_rows)
    return n_rows, classes, totals, names


def _read_block(
    X: Data, target: Target, class_weights: Any, group_names: Array, groups: Data, **rest: Data
) -> Rows:
    """Check a block. Its groups are numbered among the ``group_names`` of all blocks.

    The rows of a frequency table are repeated by their counts, so that one can be left out.
    """
    rows = read_rows(X, target=target, form="stored", is_part=True, **rest)
    if groups is not None:
        names, positions = read_groups(groups, len(rows))
        groups = np.searchsorted(group_names, names)[positions]
    return replace(rows, class_weights=class_weights, groups=groups).repeated_by_counts()


def _moments(rows: Rows) -> tuple[Any, Any, Any]:
    """Return the moments of X and of y over the rows of positive weight, and their count."""
    used = rows.weights > 0
    if not used.any():
        return None, None, 0
    return column_moments(rows.X, used), column_moments(as_columns(rows.y), used), used.sum()


def _take_used(rows: Rows, numbers: Array) -> tuple[Array, Array]:
    positions = np.flatnonzero(rows.weights)[numbers]
    return rows.X[positions], rows.y[positions]
