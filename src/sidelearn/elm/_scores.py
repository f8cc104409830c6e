"""The ELM's scores on Dask data. Each block is scored where it lies, beside its own labels."""

from typing import Any

import numpy as np

from sidelearn._data.features import count_rows
from sidelearn._data.labels import as_columns, check_sample_weight, or_ones, read_targets
from sidelearn._solvers.moments import column_moments, merge_moments
from sidelearn._typing import Array, Data
from sidelearn.elm._dask import compute_scores


def lazy_accuracy(model: Any, X: Data, y: Data, sample_weight: Data) -> float:
    right, total = compute_scores(model, X, y, sample_weight, _count_right).sum(axis=0)
    return float(right / total)


def _count_right(model: Any, X: Data, y: Data, sample_weight: Data) -> tuple[float, float]:
    weights = or_ones(check_sample_weight(sample_weight, len(y)), len(y))
    if not weights.any():
        return 0.0, 0.0
    return model.score(X, y, weights) * weights.sum(), weights.sum()


def lazy_r2(model: Any, X: Data, y: Data, sample_weight: Data) -> float:
    blocks = compute_scores(model, X, y, sample_weight, _sum_errors)
    _, spread = merge_moments(
        [(mean, spread, total[0]) for _, mean, spread, total in blocks if total[0]]
    )
    errors, _, _, total = blocks.sum(axis=0)
    scores = 1 - errors / total / np.where(spread > 0, spread**2, np.inf)
    return float(np.where(spread > 0, scores, errors == 0).mean())  # as r2_score has a constant


def _sum_errors(model: Any, X: Data, y: Data, sample_weight: Data) -> Array:
    """Return by target the squared error, the mean, the standard deviation and the weight."""
    Y = as_columns(read_targets(y, count_rows(X), multi_output=True))
    weights = or_ones(check_sample_weight(sample_weight, len(Y)), len(Y))
    if not weights.any():
        return np.zeros((4, Y.shape[1]))
    errors = weights @ (Y - as_columns(model.predict(X))) ** 2
    return np.array([errors, *column_moments(Y, weights), np.full(Y.shape[1], weights.sum())])
