"""Target encodings: the mean target of a category, or a ridge estimate of it from a text.

A row's own label must not reach its encoding. So the labelled rows of a fit get theirs from the
other folds (cross-fitting), and a held-out row gets its own from the training rows of its split.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from sidelearn._base import held_out
from sidelearn._base.rows import Rows
from sidelearn._splitting import splits
from sidelearn._storage import Part
from sidelearn._typing import Array
from sidelearn.preprocessing._columns import Reader

_N_FOLDS = 5


class SparseColumn(NamedTuple):
    """The sparse features of one target-encoded column, for some rows."""

    reader: Reader
    matrix: Any

    def take(self, rows: Array) -> "SparseColumn":
        return SparseColumn(self.reader, self.matrix[rows])


class TargetEncoding(Part):
    """Encodes some columns, once for each coded target. Without ``fill``, an empty row is NaN."""

    def __init__(self, fill: bool = True) -> None:
        self.fill = fill

    def fit(self, columns: Sequence[SparseColumn], rows: Rows) -> Self:
        known, Y, weights = _labeled(rows)
        self.models_ = [reader.fit_encoding(X[known], Y, weights) for reader, X in columns]
        return self

    def append(self, X: Array, columns: Sequence[SparseColumn]) -> Array:
        """Return other rows' numbers, followed by their encodings."""
        return np.hstack([X, self._apply(self.models_, columns)]) if columns else X

    def fit_append(self, X: Array, columns: Sequence[SparseColumn], rows: Rows) -> Array:
        """Fit, and return the same for these rows: cross-fitted where they have a label."""
        if not columns:
            return X
        encoded = self._apply(self.fit(columns, rows).models_, columns)
        known, Y, weights = _labeled(rows)
        groups = held_out.fold_groups(rows[known], _N_FOLDS)
        folds = splits.deal_folds(rows.strata[known], groups, _N_FOLDS, np.random.RandomState(0))
        for fold in np.unique(folds):
            rest = folds != fold
            rest = rest if rest.any() else ~rest  # a single row or group has no other to learn from
            models = [r.fit_encoding(M[known[rest]], Y[rest], weights[rest]) for r, M in columns]
            tested = known[folds == fold]
            encoded[tested] = self._apply(models, [column.take(tested) for column in columns])
        return np.hstack([X, encoded])

    def _apply(self, models: list[tuple[Array, Array]], columns: Sequence[SparseColumn]) -> Array:
        blocks = []
        for (coef, intercept), (_, matrix) in zip(models, columns, strict=True):
            is_gap = (np.diff(matrix.indptr) == 0) & (not self.fill)
            blocks.append(np.where(is_gap[:, None], np.nan, matrix @ coef + intercept))
        return np.hstack(blocks)


def _labeled(rows: Rows) -> tuple[Array, Array, Array]:
    """Return the rows that are learned from, with their coded targets and their weights."""
    known = np.flatnonzero(rows.labeled & (rows.weights > 0))
    weights = rows.weights[known] / splits.typical_weight(rows.weights[known])
    return known, rows.target.fit_coding(rows.y[known], weights).encode(rows.y[known]), weights
