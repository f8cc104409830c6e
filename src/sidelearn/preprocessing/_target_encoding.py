"""Target encodings: the mean target of a category, or a ridge estimate of it from a text.

A row's own label must not reach its encoding. So the labelled rows of a fit get theirs from the
other folds (cross-fitting), and a held-out row gets its own from the training rows of its split.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from sidelearn._base.held_out import fold_groups
from sidelearn._base.rows import Rows
from sidelearn._splitting.splits import deal_folds, typical_weight
from sidelearn._storage import Part
from sidelearn._typing import Array
from sidelearn.preprocessing._columns import Reader

_N_FOLDS = 5  # as in scikit-learn's TargetEncoder

_LinearModel: TypeAlias = tuple[Array, Array]  # coefficients and intercepts


class SparseColumn(NamedTuple):
    """The sparse features of one target-encoded column, for some rows."""

    reader: Reader
    matrix: Any

    def take(self, rows: Array) -> "SparseColumn":
        return SparseColumn(self.reader, self.matrix[rows])


class _Labels(NamedTuple):
    """The rows that are learned from, with their coded targets and their weights."""

    positions: Array
    Y: Array
    weights: Array

    def take(self, mask: Array) -> "_Labels":
        return _Labels(self.positions[mask], self.Y[mask], self.weights[mask])


class TargetEncoding(Part):
    """Encodes some columns, once for each coded target. Without ``fill``, an empty row is NaN."""

    def __init__(self, fill: bool = True) -> None:
        self.fill = fill

    @property
    def n_targets(self) -> int:
        """The number of outputs for each encoded column."""
        _, intercepts = self.models_[0]
        return len(intercepts)

    def fit(self, columns: Sequence[SparseColumn], rows: Rows) -> Self:
        self.models_ = _fit_models(columns, _read_labels(rows))
        return self

    def append(self, X: Array, columns: Sequence[SparseColumn]) -> Array:
        """Return other rows' numbers, followed by their encodings."""
        if not columns:
            return X
        return np.hstack([X, self._apply(self.models_, columns)])

    def fit_append(self, X: Array, columns: Sequence[SparseColumn], rows: Rows) -> Array:
        """Fit, and return the same for these rows: cross-fitted where they have a label."""
        if not columns:
            return X

        labels = _read_labels(rows)
        self.models_ = _fit_models(columns, labels)
        encodings = self._apply(self.models_, columns)

        folds = deal_folds(
            strata=rows.strata[labels.positions],
            groups=fold_groups(rows[labels.positions], _N_FOLDS),
            n_folds=_N_FOLDS,
            rng=np.random.RandomState(0),
        )
        for fold in np.unique(folds):
            in_fold = folds == fold
            if in_fold.all():  # a single row or group has no other to learn from
                break

            models = _fit_models(columns, labels.take(~in_fold))
            held_out = labels.positions[in_fold]
            encodings[held_out] = self._apply(models, [part.take(held_out) for part in columns])

        return np.hstack([X, encodings])

    def _apply(self, models: list[_LinearModel], columns: Sequence[SparseColumn]) -> Array:
        blocks = []
        for (coef, intercept), column in zip(models, columns, strict=True):
            block = column.matrix @ coef + intercept
            if not self.fill:
                is_empty = np.diff(column.matrix.indptr) == 0
                block[is_empty] = np.nan
            blocks.append(block)
        return np.hstack(blocks)


def _read_labels(rows: Rows) -> _Labels:
    positions = np.flatnonzero(rows.labeled & (rows.weights > 0))
    y = rows.y[positions]

    weights = rows.weights[positions]
    weights = weights / typical_weight(weights)

    coding = rows.target.fit_coding(y, weights)
    return _Labels(positions, coding.encode(y), weights)


def _fit_models(columns: Sequence[SparseColumn], labels: _Labels) -> list[_LinearModel]:
    return [
        column.reader.fit_encoding(column.matrix[labels.positions], labels.Y, labels.weights)
        for column in columns
    ]
