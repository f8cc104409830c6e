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

_ROWS_PER_LINE = 6  # with fewer, a slope's standard error is itself too uncertain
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
        low = X.min(axis=0)
        high = X.max(axis=0)
        self.widths_ = high - low

        scaler = Standardizer().fit(X, weights)
        target_scaler = Standardizer().fit(y[:, None], weights)
        Z = scaler.transform(X)
        target = target_scaler.transform(y[:, None])[:, 0]
        self.lines_, slopes, reaches = _find_lines(Z, target, weights)

        deviations_per_width = (self.widths_ / scaler.scale_)[self.lines_]
        self.slopes_ = slopes * deviations_per_width * target_scaler.scale_
        self.reaches_ = np.maximum(reaches / deviations_per_width, _NEAR)

        margins = _COLUMN_MARGIN * self.widths_
        margins[self.lines_] = 0
        self.low_ = low - margins
        self.high_ = high + margins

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

        believed = _tent(beyond, _FAR).clip(-self.reaches_, self.reaches_)
        slope_below, slope_above = self.slopes_
        slopes = np.where(beyond < 0, slope_below, slope_above)
        terms = (believed - left_to_learner) * slopes
        return clipped, terms.sum(axis=1, keepdims=True)

    def clip_predictions(self, predictions: Array, extrapolation: Array | float = 0.0) -> Array:
        """Clip to the bounds, widened by the ``extrapolation`` that the predictions may contain."""
        low = self.bounds_[0] + np.minimum(extrapolation, 0)
        high = self.bounds_[1] + np.maximum(extrapolation, 0)
        return np.minimum(np.maximum(predictions, low), high)


def _tent(values: Array, peak: float) -> Array:
    """Return the values while their size is under ``peak``. From there they fall back to 0."""
    from_peak = np.abs(np.abs(values) - peak)
    return np.sign(values) * np.maximum(peak - from_peak, 0)


def _find_lines(Z: Array, y: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return the standardised columns with a clear slope, the slopes at their ends, and reaches.

    A column's square shows whether the line flattens towards an end. It may not steepen there.
    """
    root = np.sqrt(weights / weights.mean())
    A = root[:, None] * Z
    b = root * y

    # A column of two values has no slope to extend.
    is_inside = (Z.min(axis=0) < Z) & (Z.max(axis=0) > Z)
    varied = np.flatnonzero(is_inside.any(axis=0))
    by_correlation = np.argsort(-np.abs(b @ A[:, varied]))
    n_tried = min(len(Z) // _ROWS_PER_LINE, _MAX_LINES)
    tried = varied[by_correlation[:n_tried]]
    if not len(tried):
        return tried, np.zeros((2, 0)), np.zeros(0)

    # So many standard errors are beyond what the best of all columns shows by chance.
    critical = 1.5 + np.sqrt(2 * np.log(len(varied) + 1))
    slopes, errors = _ridge(A[:, tried], b)
    is_clear = np.abs(slopes) > critical * errors
    is_clear &= ~_has_twin(Z, tried, tried[is_clear])

    columns = Z[:, tried]
    squares = root[:, None] * (columns**2 - 1)
    coef, errors = _ridge(np.hstack([A[:, tried], squares]), b)
    linear, bends = np.split(coef, 2)
    _, bend_errors = np.split(errors, 2)

    ends = np.array([columns.min(axis=0), columns.max(axis=0)])
    is_bent = np.abs(bends) > 2 * bend_errors
    at_ends = np.where(is_bent, linear + 2 * bends * ends, slopes)
    flattening = np.clip(at_ends[:, is_clear] / slopes[is_clear], 0, 1)

    reaches = np.abs(slopes) / np.maximum(2 * bend_errors, 1e-12)
    return tried[is_clear], slopes[is_clear] * flattening, reaches[is_clear]


def _has_twin(Z: Array, columns: Array, lines: Array) -> Array:
    """Mark the columns that move with one that has no line, and so must not be clipped alone."""
    own = Z[:, columns]
    others = np.delete(Z, lines, axis=1)
    norms = np.outer(np.linalg.norm(own, axis=0), np.linalg.norm(others, axis=0))

    is_twin = np.abs(own.T @ others) > _TWIN_CORRELATION * norms
    return is_twin.any(axis=1)


def _ridge(A: Array, b: Array) -> tuple[Array, Array]:
    """Return the coefficients of a ridge regression, and their standard errors."""
    values, vectors = eigh(A.T @ A)
    gains = 1 / (values + _RIDGE * len(A))
    coef = vectors @ (gains * (vectors.T @ (A.T @ b)))

    freedom = len(A) - 1 - values @ gains
    noise = ((b - A @ coef) ** 2).sum() / freedom
    variances = noise * (vectors**2 @ (np.maximum(values, 0) * gains**2))
    return coef, np.sqrt(variances)
