"""Numbers as a target: their reading, coding and metrics, and amounts that cannot be negative."""

from typing import Any, Self

import numpy as np
from scipy.stats import skew

from sidelearn._solvers.arrays import as_columns
from sidelearn._solvers.scaling import Standardizer
from sidelearn._storage import Part
from sidelearn._targets.base import Calibration, Coding, Metric, Source, Target
from sidelearn._typing import Array, Data
from sidelearn._validation import labels, parameters
from sidelearn._validation.suspect_values import warn_of_suspect_values

_MIN_SKEW = 0.5  # that of a log-normal target whose standard deviation is a sixth of its mean
_MAX_LEAST_COUNT = 100  # whole numbers that are all larger, as prices are, have no counting noise
# That of a Poisson distribution, and one midway between that and a gamma distribution's.
_VARIANCE_POWERS = {"real": 0.0, "count": 1.0, "positive": 1.5}


class ValueCoding(Part):
    """Standardises the values."""

    def fit(self, y: Array, weights: Array) -> Self:
        self.scaler_ = Standardizer().fit(as_columns(y), weights)
        return self

    def encode(self, y: Array) -> Array:
        return self.scaler_.transform(as_columns(y))

    def decode(self, Y: Array) -> Array:
        return self.scaler_.inverse_transform(Y)


def _errors(model: Any, X: Data, y: Array) -> Array:
    return np.ravel(model.predict(X)) - y


def _neg_squared_error(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    return -(_errors(model, X, y) ** 2)


def _neg_absolute_error(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    return -np.abs(_errors(model, X, y))


def _neg_root_squared_error(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    """Return the root's tangent at the mean, which has the root's mean and standard error."""
    squares = _errors(model, X, y) ** 2
    root = np.sqrt(np.average(squares, weights=weights))
    tangent = squares / (2 * root or 1.0) + root / 2
    return -tangent


def _r2(model: Any, X: Data, y: Array, weights: Array | None) -> Array:
    squares = _errors(model, X, y) ** 2
    if np.ptp(y) > 0:
        variance = np.cov(y, aweights=weights, bias=True)
        return 1 - squares / variance

    # A constant target is scored as in scikit-learn.
    if len(y) < 2:
        return np.full(len(y), np.nan)
    if squares.any():
        return np.zeros(len(y))
    return np.ones(len(y))


class Values(Target):
    """A number for each row, or with ``several`` a line of them. The loss is the squared error."""

    is_unbounded = True
    own_metric = "r2"
    loss_metric = "neg_mean_squared_error"

    def __init__(self, *, several: bool = False, allow_unlabeled: bool = False) -> None:
        self.several = several
        self.allow_unlabeled = allow_unlabeled

    def read(self, y: Data, n_rows: int) -> Array:
        options = {"multi_output": self.several, "allow_missing": self.allow_unlabeled}
        values = labels.read_targets(y, n_rows, **options)
        labels.has_target(values)
        if not isinstance(y, labels.CheckedTarget):
            for column in as_columns(values).T:
                warn_of_suspect_values(column)
        return values

    def fit_coding(self, y: Array, weights: Array) -> Coding:
        return ValueCoding().fit(y, weights)

    def residuals(self, predictions: Array, y: Array) -> Array:
        return predictions - as_columns(y)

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
        parameters.check_regressor(estimator, name)

    def predictions_of(self, model: Any, X: Data) -> Array:
        predictions = np.asarray(model.predict(X), dtype=np.float64)
        return as_columns(predictions)


class NoTarget(Target):
    """For a fit that needs no ``y``. Every row counts as labelled, and its parts get ``y=None``."""

    def read(self, y: Data, n_rows: int) -> Array:
        return np.zeros(n_rows)

    def as_given(self, y: Array) -> Any:
        return None


class NotNegative(Calibration):
    """Raises negative predictions to 0."""

    def transform(self, predictions: Array) -> Array:
        return np.maximum(predictions, 0)


class Amounts(Values):
    """Values of the ``kind`` "real", "positive" or "count". `adapt_to` resolves "auto"."""

    def __init__(self, kind: str = "auto") -> None:
        super().__init__(allow_unlabeled=True)
        self.kind = kind

    def adapt_to(self, y: Array, weights: Array) -> None:
        if self.kind == "auto":
            self.kind = _recognize(y)
        elif self.kind != "real" and y.min() < 0:
            raise ValueError(
                f"target is {self.kind!r}, but y has the negative value {y.min():g}. Correct it, "
                "write NaN if it marks a missing one, or pass target='real'."
            )

        self.variance_power = 0.0
        if y.any():  # zeros alone have no log scale
            self.variance_power = _VARIANCE_POWERS[self.kind]

    def calibration(self, source: Source) -> Calibration:
        if self.kind == "real":
            return Calibration()
        return NotNegative()


def _recognize(y: Array) -> str:
    """Return the kind of amounts that some values are."""
    if y.min() < 0 or len(np.unique(y)) <= 2:
        return "real"

    skewness = skew((y - y.min()) / np.ptp(y))  # scaled, so that the cubes cannot overflow
    are_whole = not (y % 1).any()
    if are_whole and skewness > 0 and y.min() < _MAX_LEAST_COUNT:
        return "count"
    if skewness > _MIN_SKEW:
        return "positive"
    return "real"
