"""Safe extrapolation of a regression beyond the range of its training rows.

Outside that range a kernel model can swing anywhere, and a tree stays flat. So inputs and
predictions are clipped near their training ranges. A column with a clear linear effect is then
extrapolated linearly: ``clip(f(clip(x))) + sum_j slope_j * (x_j - clip(x_j))``.
"""

from typing import Self

import numpy as np
from scipy.linalg import eigh

from sidelearn._base.estimators import Estimator
from sidelearn._solvers.scaling import Standardizer
from sidelearn._typing import Array

# All in widths of a training range.
_COLUMN_MARGIN = 1.0  # by which an input may pass its range
_PREDICTION_MARGIN = 0.25  # by which a prediction may pass the range of the targets
_NEAR = 0.2  # up to here the model itself extrapolates; from twice as far, the linear term alone
_FAR = 5.0  # a cell further out is probably mistyped; from twice as far, it counts as at the edge
_MAX_LINES = 50  # the columns that are tested for a linear effect, by their correlation with y
_TWIN_CORRELATION = 0.99  # as of neighbours in a spectrum, whose differences carry the signal
_RIDGE = 0.01  # of a column's variance, so that near copies of a column share its slope


class Guard(Estimator):
    """The ranges and linear effects of some training rows.

    Attributes
    ----------
    low_, high_ : ndarray
        The limits to which each column is clipped.
    lines_ : ndarray of int
        The columns that are extrapolated linearly.
    slopes_ : ndarray of shape (2, n_lines)
        Their change in the prediction over one width of their range, below it and above it.
    reaches_ : ndarray
        For how many widths: until a curvature too slight to detect could have cancelled the slope.
    bounds_ : ndarray of shape (2,)
        The limits of a prediction, before the linear terms are added.
    """

    def fit(self, X: Array, y: Array, weights: Array) -> Self:
        low, high = X.min(axis=0), X.max(axis=0)
        self.widths_ = high - low
        scaler = Standardizer().fit(X, weights)
        target = Standardizer().fit(y[:, None], weights)
        b = target.transform(y[:, None])[:, 0]
        self.lines_, slopes, reaches = _find_lines(scaler.transform(X), b, weights)
        deviations = (self.widths_ / scaler.scale_)[self.lines_]  # in one width
        self.slopes_ = slopes * deviations * target.scale_
        self.reaches_ = np.maximum(reaches / deviations, _NEAR)
        margins = _COLUMN_MARGIN * self.widths_
        margins[self.lines_] = 0
        self.low_, self.high_ = low - margins, high + margins
        margin = _PREDICTION_MARGIN * np.ptp(y)
        self.bounds_ = np.array([y.min() - margin, y.max() + margin])
        return self

    def clip_inputs(self, X: Array) -> tuple[Array, Array]:
        """Return the clipped rows, and as a column their linear extrapolation term."""
        clipped = np.minimum(np.maximum(X, self.low_), self.high_)
        if (clipped == X).all():
            return clipped, np.zeros((len(X), 1))
        widths = self.widths_[self.lines_]
        with np.errstate(over="ignore"):
            beyond = (X - clipped)[:, self.lines_] / widths
        left_to_learner = _tent(beyond, _NEAR)
        clipped[:, self.lines_] += left_to_learner * widths
        steps = _tent(beyond, _FAR).clip(-self.reaches_, self.reaches_) - left_to_learner
        return clipped, (steps * np.where(beyond < 0, *self.slopes_)).sum(axis=1, keepdims=True)

    def clip_predictions(self, predictions: Array, extrapolation: Array | float = 0.0) -> Array:
        """Clip to the bounds, widened by the ``extrapolation`` that the predictions may contain."""
        low, high = self.bounds_
        low, high = low + np.minimum(extrapolation, 0), high + np.maximum(extrapolation, 0)
        return np.minimum(np.maximum(predictions, low), high)


def _tent(values: Array, peak: float) -> Array:
    """Return the values while their size is under ``peak``. From there they fall back to 0."""
    return np.sign(values) * np.maximum(peak - np.abs(np.abs(values) - peak), 0)


def _find_lines(Z: Array, y: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return the standardised columns with a clear slope, the slopes at their ends, and reaches.

    A column's square shows whether the line flattens towards an end. It may not steepen there.
    """
    root = np.sqrt(weights / weights.mean())
    A, b = root[:, None] * Z, root * y
    varied = np.flatnonzero(((Z.min(axis=0) < Z) & (Z.max(axis=0) > Z)).any(axis=0))
    tried = varied[np.argsort(-np.abs(b @ A[:, varied]))[: min(len(Z) // 6, _MAX_LINES)]]
    if not len(tried):
        return tried, np.zeros((2, 0)), np.zeros(0)
    A, squares = A[:, tried], root[:, None] * (Z[:, tried] ** 2 - 1)
    slopes, errors = _ridge(A, b)
    # So many standard errors are beyond what the best of all columns shows by chance.
    is_clear = np.abs(slopes) > (1.5 + np.sqrt(2 * np.log(len(varied) + 1))) * errors
    is_clear &= ~_has_twin(Z, tried, tried[is_clear])
    quadratic = _ridge(np.hstack([A, squares]), b)
    (linear, bends), (_, bend_errors) = (np.split(part, 2) for part in quadratic)
    ends = np.array([Z[:, tried].min(axis=0), Z[:, tried].max(axis=0)])
    at_ends = np.where(np.abs(bends) > 2 * bend_errors, linear + 2 * bends * ends, slopes)
    kept = slopes[is_clear] * np.clip(at_ends[:, is_clear] / slopes[is_clear], 0, 1)
    reaches = np.abs(slopes) / np.maximum(2 * bend_errors, 1e-12)
    return tried[is_clear], kept, reaches[is_clear]


def _has_twin(Z: Array, columns: Array, lines: Array) -> Array:
    """Mark the columns that move with one that has no line, and so must not be clipped alone."""
    others = np.delete(Z, lines, axis=1)
    norms = np.outer(np.linalg.norm(Z[:, columns], axis=0), np.linalg.norm(others, axis=0))
    return (np.abs(Z[:, columns].T @ others) > _TWIN_CORRELATION * norms).any(axis=1)


def _ridge(A: Array, b: Array) -> tuple[Array, Array]:
    """Return the coefficients of a ridge regression, and their standard errors."""
    values, vectors = eigh(A.T @ A)
    gains = 1 / (values + _RIDGE * len(A))
    coef = vectors @ (gains * (vectors.T @ (A.T @ b)))
    noise = ((b - A @ coef) ** 2).sum() / (len(A) - 1 - values @ gains)
    return coef, np.sqrt(noise * (vectors**2 @ (np.maximum(values, 0) * gains**2)))
