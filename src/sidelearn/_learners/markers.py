"""Telling whether the rows that -1 marks as unlabelled are a class of their own."""

import warnings

import numpy as np

from sidelearn._checks.features import densify
from sidelearn._core.rows import Rows
from sidelearn._core.sampling import subsample
from sidelearn._core.scaling import RobustScaler
from sidelearn._learners.base import Problem
from sidelearn._learners.kernel_average import KernelAverage

_MAX_ROWS = 160
_MAX_COLUMNS = 2000
_MIN_R2 = 0.25
_MIN_EXPLAINED_ROWS = 12  # R² times the rows; chance gives a few
_MAX_SHARE = 0.6  # a commoner class than that is rarely called -1, and unlabelled rows often are


def warn_if_marker_is_a_class(rows: Rows, unlabeled: object) -> None:
    """Warn if ``X`` predicts which rows ``unlabeled="auto"`` took for unlabelled."""
    if unlabeled != "auto" or not rows.target.has_marked_rows or rows.X.shape[1] > _MAX_COLUMNS:
        return
    if not 0 < np.mean(~rows.labeled) < _MAX_SHARE:
        return
    rows = rows[subsample(1.0 * (rows.weights > 0), _MAX_ROWS)[0]]
    X = densify(rows.X).astype(np.float64)
    marked = 1.0 * ~rows.labeled[:, None]
    groups = rows.units()
    if not marked.var() or (groups is not None and not np.ptp(groups)):
        return
    problem = Problem(RobustScaler().fit(X).transform(X), marked, np.ones(len(X)), groups)
    r2 = 1 - np.mean((KernelAverage("rbf").fit_held_out(problem) - marked) ** 2) / marked.var()
    if r2 > max(_MIN_R2, _MIN_EXPLAINED_ROWS / len(X)):
        warnings.warn(
            "The rows where y is -1 are read as unlabelled, but X tells them from the others as it "
            "would a class. If -1 is a class, pass unlabeled=None; if not, unlabeled=-1.",
            UserWarning,
            stacklevel=4,
        )
