"""Real numbers as a target."""

from typing import Any, Self

import numpy as np

from sidelearn._checks.parameters import check_regressor
from sidelearn._checks.suspects import warn_of_suspect_values
from sidelearn._checks.targets import as_columns, read_targets
from sidelearn._checks.unlabeled import has_target
from sidelearn._core.base import Estimator
from sidelearn._core.scaling import Standardizer
from sidelearn._core.targets.base import Coding, Metric, Target
from sidelearn._typing import Array, Data


class ValueCoding(Estimator):
    """Standardises the values."""

    def fit(self, y: Array, weights: Array) -> Self:
        self.scaler_ = Standardizer().fit(as_columns(y), weights)
        return self

    def encode(self, y: Array) -> Array:
        return self.scaler_.transform(as_columns(y))

    def decode(self, Y: Array) -> Array:
        return self.scaler_.inverse_transform(Y)


def _neg_squared_error(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    return -((np.ravel(model.predict(X)) - y) ** 2)


def _neg_absolute_error(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    return -np.abs(np.ravel(model.predict(X)) - y)


def _neg_root_squared_error(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    """Return the root's tangent at the mean, which has the root's mean and standard error."""
    values = _neg_squared_error(model, X, y, weights)
    root = np.sqrt(-np.average(values, weights=weights))
    return values / (2 * root or 1.0) - root / 2


def _r2(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    values = _neg_squared_error(model, X, y, weights)
    if not np.ptp(y):  # as scikit-learn has it
        return np.full(len(y), np.nan if len(y) < 2 else float(not values.any()))
    return 1 + values / np.cov(y, aweights=weights, bias=True)


class Values(Target):
    """A number for each row, or with ``several`` a line of them. The loss is the squared error."""

    is_unbounded = True
    own_metric = "r2"
    loss_metric = "neg_mean_squared_error"

    def __init__(self, *, several: bool = False, allow_unlabeled: bool = False) -> None:
        self.several = several
        self.allow_unlabeled = allow_unlabeled

    def read(self, y: Data, n_rows: int) -> Array:
        values = read_targets(
            y, n_rows, multi_output=self.several, allow_missing=self.allow_unlabeled
        )
        has_target(values)
        for column in as_columns(values).T:
            warn_of_suspect_values(column)
        return values

    def fit_coding(self, y: Array, weights: Array) -> Coding:
        return ValueCoding().fit(y, weights)

    def residuals(self, answers: Array, y: Array) -> Array:
        return answers - as_columns(y)

    def constant(self, y: Array, weights: Array) -> Array:
        return np.average(as_columns(y), axis=0, weights=weights)

    @property
    def row_metrics(self) -> dict[str, Metric]:
        return {
            "neg_mean_absolute_error": _neg_absolute_error,
            "neg_mean_squared_error": _neg_squared_error,
            "neg_root_mean_squared_error": _neg_root_squared_error,
            "r2": _r2,
        }

    def check_estimator(self, estimator: Any, name: str) -> None:
        check_regressor(estimator, name)

    def answer(self, model: Any, X: Data) -> Array:
        return as_columns(np.asarray(model.predict(X), dtype=np.float64))
