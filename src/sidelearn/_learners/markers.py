"""Refusing a ``y`` whose -1 the rows contradict, as a marker of unlabelled rows or as a class.

Unlabelled rows are a mixture of the other classes, in any shares, and a class is not. So the other
rows are weighted to the class shares that ``X`` predicts for the rows with -1. A kernel ridge
regression then tries to tell the two sides apart, and its held-out R² is their *separation*.
"""

from collections.abc import Callable

import numpy as np

from sidelearn._data import features, splits
from sidelearn._data.labels import IS_INNER_FIT, may_be_marker, take
from sidelearn._data.rows import Rows
from sidelearn._data.scaling import RobustScaler
from sidelearn._learners.base import Problem
from sidelearn._learners.kernels import MAX_CENTERS, KernelAverage
from sidelearn._typing import Array, Data

_MIN_EVIDENCE = 10  # R² times the effective number of rows; chance gives a few


def check_minus_one(rows: Rows, encode: Callable[[Data], Array] = lambda X: X) -> None:
    """Refuse a -1 that was read by default and looks otherwise. ``encode`` makes ``X`` numeric."""
    is_marker = rows.target.has_marked_rows and getattr(rows.target, "unlabeled", None) == "auto"
    if not (is_marker or _is_class_by_default(rows)):
        return
    marked = ~rows.labeled if is_marker else rows.labels == -1
    sides = [splits.subsample(rows.weights * side, MAX_CENTERS)[0] for side in (marked, ~marked)]
    if min(map(len, sides)) < 2:
        return
    sample = rows[np.concatenate(sides)]
    separation, of_classes, chance = _separations(sample, len(sides[0]), encode)
    # The more rows have -1, the likelier it is a marker.
    share = marked.mean()
    if is_marker and separation > max(chance * (1 + share), share / 3):
        raise ValueError(
            "y has -1 beside other labels, which marks unlabelled rows, but X tells those rows "
            "from the others as it would a class. If -1 is a class, pass unlabeled=None or rename "
            "it. If it marks unlabelled rows, pass unlabeled=-1 or make it NaN. (In a comparison "
            "or a two-stage model, unlabeled is a parameter of the estimator that you pass.)"
        )
    if not is_marker and of_classes > 2 * chance and separation < of_classes * share / 3:
        raise ValueError(
            "y has -1 in rows that look like a mixture of the other classes, as unlabelled rows "
            "do, but this estimator would learn it as a class. If it is one, rename it. If not, "
            "drop those rows, or learn from them by SynergyClassifier or TELMClassifier."
        )


def _is_class_by_default(rows: Rows) -> bool:
    """Tell whether an estimator without ``unlabeled`` got a -1 that others read as the marker."""
    has_no_choice = rows.n_classes > 2 and getattr(rows.target, "unlabeled", None) is np.nan
    is_suspect = has_no_choice and may_be_marker(rows.classes.tolist()) and rows.labeled.all()
    return bool(is_suspect) and not IS_INNER_FIT.get()


def _separations(rows: Rows, n_marked: int, encode: Callable[[Data], Array]) -> Array:
    """Return that of the first rows from the rest, that of the classes, and what chance gives."""
    X = encode(rows.X)
    X = features.densify(X[:, np.flatnonzero(abs(X).sum(axis=0))]).astype(np.float64)
    Z = np.nan_to_num(RobustScaler().fit(X).transform(X))
    marked, groups = np.arange(len(Z)) < n_marked, rows.with_features(Z).groups_or_copies()
    indicators = 1.0 * (rows.y[~marked, None] == np.unique(rows.y[~marked]))
    model = KernelAverage("rbf")

    def held_out_r2(used: Array, Y: Array, weights: Array) -> float:
        problem = Problem(Z[used], Y, weights / weights.mean(), take(groups, used))
        errors = weights @ (model.fit_held_out(problem) - Y) ** 2
        total = weights @ (Y - np.average(Y, axis=0, weights=weights)) ** 2
        return 1 - errors.sum() / (total.sum() or np.nan)

    of_classes = held_out_r2(~marked, indicators, np.ones(len(indicators)))
    # One more row for each class keeps every weight positive.
    counts = 1 + np.bincount(model.predict(Z[marked]).argmax(axis=1), minlength=indicators.shape[1])
    others = indicators @ (counts / counts.sum() / indicators.sum(axis=0))
    weights = np.append(np.full(n_marked, 1 / n_marked), others)
    separation = held_out_r2(weights > 0, 1.0 * marked[:, None], weights)
    return np.array([separation, of_classes, _MIN_EVIDENCE * (weights**2).sum() / 4])
