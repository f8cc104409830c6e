"""The safeguards that we add to the papers' transfer. None applies under ``guards=False``.

The papers append every estimate to X as it is, which can make a model worse than one without
privileged features. In the order in which they apply:

- `keep_unit_length`, for classes and under ``scale="auto"``: wide rows of length 1, such as TF-IDF
  weights or embeddings, are not scaled again.
- `keep_linear_tails`, for a real-valued y: robust scaling is not used where it would bend a linear
  effect on y.
- `drop_unpredictable`, for ``regressor="ridge"``: a column that X predicts no better than chance is
  estimated by its mean.
- `replace_memorized`, for any other regressor that shares rows with the final model: a flexible one
  memorises its training rows, and so passes their privileged noise, and with it the label, to the
  final model. Such estimates are replaced by cross-validated ones.
- `weigh_estimates`, always: an estimate counts in the final model's distances according to how well
  X predicts its column, and how well that column predicts y. The transformer has no y, and calls
  `balance_estimates` in its place.

All but `replace_memorized` change the fitted `Transfer` in place, so they apply to new rows too.
The ``guards`` parameter also sets the ridge's options in `sidelearn.lupi._regressors`, and the
default final model in `sidelearn.lupi._kt`.
"""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils.extmath import row_norms

from sidelearn._base.rows import Rows
from sidelearn._learners.ridge import TunedRidge
from sidelearn._solvers import arrays
from sidelearn._solvers.scaling import RobustScaler, Standardizer, affine_scaler, fit_scaler
from sidelearn._splitting.splits import subsample, typical_weight
from sidelearn._typing import Array
from sidelearn._validation.privileged import measured_means
from sidelearn.lupi._transfer import RowRoles, Transfer
from sidelearn.lupi._transfer_scores import TransferValidation, column_r2

_MIN_UNIT_COLUMNS = 50  # fewer may be a table that only happens to have rows of length 1
_LENGTH_TOLERANCE = 1e-3  # of a squared length, which covers half precision

# X is standardised, not robustly scaled, if a ridge's held-out error is then under this share.
_STANDARDIZING_GAIN = 0.5
_MAX_TRIAL_ROWS = 1000  # ample to show so large a gain

_MIN_EVIDENCE = 6  # rows times R² / (1 - R²), which about one column of noise in 100 reaches

# A regressor whose R² on its training rows is so much above the held-out one has memorised them.
_MAX_OPTIMISM = 0.1
_MIN_LINEARITY = 0.9  # the `_linearity` from which a fit counts as linear
_LINEARITY_PAIRS = 200  # the pairs of rows on which that is measured

_FULL_WEIGHT_R2 = 0.05  # the held-out R² below which an estimate's weight falls linearly to 0
_FULL_RELEVANCE = 0.25  # the share of y that an estimate must explain for the greatest weight
_MAX_LEAK = 0.2  # the share of y that an estimate has memorised, at which its weight is 0


def has_guards(guards: bool | str, regressor: Any, scale: bool | str) -> bool:
    """Resolve ``guards="auto"``: the papers' transfers and scalings run without our safeguards."""
    if guards != "auto":
        return bool(guards)
    is_published = regressor in ("linear", "kernel_ridge") and scale != "robust"
    return not is_published


def keep_unit_length(transfer: Transfer, X: Array) -> None:
    """Leave ``X`` unscaled if it is wide, and each row is empty or has length 1.

    Scaling the columns would make the lengths unequal. With few labels a kernel then favours the
    class of the shortest row, and the words that no labelled row has would be lost to the transfer.
    """
    if transfer.scale != "robust" or X.shape[1] < _MIN_UNIT_COLUMNS:
        return

    squares = row_norms(X, squared=True)
    is_unit = np.abs(squares - 1) < _LENGTH_TOLERANCE
    if is_unit.any() and (is_unit | (squares == 0)).all():
        transfer.scale = False


def keep_linear_tails(transfer: Transfer, rows: Rows) -> None:
    """Standardise ``X`` instead, if robust scaling compresses tails in which ``y`` is linear."""
    if transfer.scale != "robust" or rows.n_classes or arrays.has_nan(rows.X):
        return

    positions, _ = subsample(rows.weights, _MAX_TRIAL_ROWS)
    sample = rows[positions]
    robust = transfer.scaler_
    standard = fit_scaler(True, sample.X, sample.sample_weight)

    if _ridge_error(standard, sample) < _STANDARDIZING_GAIN * _ridge_error(robust, sample):
        transfer.scaler_ = standard
        if transfer.input_scaler_ is robust:
            transfer.input_scaler_ = standard


def _ridge_error(scaler: Standardizer, rows: Rows) -> float:
    ridge = TunedRidge(clip=False).fit(scaler.transform(rows.X), rows.y, rows.weights)
    return 1 - ridge.held_out_r2_[0]


def guard_estimates(
    estimates: Array,
    rows: Rows,
    X_priv: Array,
    roles: RowRoles,
    validation: TransferValidation,
    *,
    r2: Array,
) -> Array:
    """Apply the last three guards to ``validation.transfer``, and return all rows' estimates.

    ``r2`` is each privileged column's held-out R².
    """
    transfer = validation.transfer
    labeled = roles.final & rows.labeled

    if isinstance(transfer.regressor, TunedRidge):
        scored = roles.transfer
        if roles.test is not None:
            scored = roles.test
        drop_unpredictable(
            transfer,
            X_priv,
            r2=r2,
            scored=scored & (rows.weights > 0),
            sample_weight=rows.sample_weight,
        )
        estimates = transfer.estimate(rows.X)
    elif (roles.transfer & roles.final).any():
        estimates = estimates.copy()
        estimates[roles.transfer] = replace_memorized(estimates[roles.transfer], validation, r2=r2)

    # Training R² less held-out R². It stays 0 if the transfer saw none of the labelled rows.
    optimism = np.zeros(len(r2))
    if (roles.transfer & labeled).any():
        fitted = estimates[roles.transfer]
        optimism = column_r2(validation.X_priv, fitted, validation.sample_weight) - r2

    weigh_estimates(
        transfer,
        rows[labeled],
        X_priv[labeled],
        estimates[labeled],
        r2=r2,
        optimism=optimism,
    )
    return estimates


def drop_unpredictable(
    transfer: Transfer,
    X_priv: Array,
    *,
    r2: Array,
    scored: Array,
    sample_weight: Array | None,
) -> None:
    """Make our ridge estimate by its mean a column whose held-out ``r2`` could be chance.

    The mask ``scored`` marks the rows on which ``r2`` was measured.
    """
    counts = np.count_nonzero(~np.isnan(X_priv[scored]), axis=0)
    is_chance = counts * r2 <= _MIN_EVIDENCE * (1 - r2)
    means = measured_means(X_priv, sample_weight)

    for ridge, columns in zip(transfer.estimators_, transfer.columns_, strict=True):
        dropped = is_chance[columns]
        ridge.coef_[dropped] = 0
        ridge.intercept_ = np.where(dropped, means[columns], ridge.intercept_)


def replace_memorized(fitted: Array, validation: TransferValidation, *, r2: Array) -> Array:
    """Return the training rows' estimates, with cross-validated ones for memorised columns.

    A memorised column brings its own noise along, and with it the label. A linear fit is left
    alone: the final model could read that noise from its difference to a held-out one.
    """
    transfer = validation.transfer
    if isinstance(transfer.regressor, FrozenEstimator) or not transfer.estimators_:
        return fitted

    optimism = column_r2(validation.X_priv, fitted, validation.sample_weight) - r2
    linearity = _linearity(transfer, validation.regression.X, fitted)
    is_memorized = (optimism > _MAX_OPTIMISM) & (linearity < _MIN_LINEARITY)
    if not is_memorized.any():
        return fitted

    held_out = validation.estimates
    return np.where(is_memorized & ~np.isnan(held_out), held_out, fitted)


def _linearity(transfer: Transfer, inputs: Array, fitted: Array) -> Array:
    """Return by column how nearly the estimate midway between two rows is the mean of theirs."""
    rng = np.random.RandomState(0)
    first, second = rng.randint(len(fitted), size=(2, _LINEARITY_PAIRS))

    at_midpoints = transfer.predict(inputs[first] / 2 + inputs[second] / 2)
    return column_r2(fitted[first] / 2 + fitted[second] / 2, at_midpoints)


def weigh_estimates(
    transfer: Transfer,
    rows: Rows,
    X_priv: Array,
    estimates: Array,
    *,
    r2: Array,
    optimism: Array,
) -> None:
    """Scale the estimates by their held-out R², and by their relevance to ``y``.

    This sets ``transfer.estimate_scaler_``. The rows are the final model's labelled ones. Each
    estimate is centred, divided by its column's spread, and multiplied by a factor::

        relevance = r2 * (R² of y on the privileged column)
        bonus     = relevance / sum(relevance) * (up to the total variance of X)
        factor    = sqrt(r2 * (variance of one column of X) + bonus)

    The factor then shrinks if ``r2`` is small, if the estimate leaks the label, or if it overfits.

    ``optimism`` is the part of each column that its estimates for these rows have memorised: their
    R² less the held-out one. Where the column is close to ``y``, that part is a leak of the label.
    """
    learned = transfer.learned_
    if not learned.any():
        transfer.fit_estimate_scaler(estimates, rows.sample_weight)
        return

    weights = rows.sample_weight
    X_priv = X_priv[:, learned]
    estimates = estimates[:, learned]
    r2 = np.nan_to_num(r2[learned]).clip(0, 1)
    optimism = np.nan_to_num(optimism[learned]).clip(0)

    priv_scaler = RobustScaler().fit(X_priv, weights)
    explained = _explained_shares(priv_scaler.transform(X_priv), rows)
    relevance = r2 * explained

    column_variance, total_variance = _variances_of_X(transfer, rows)
    shared_variance = total_variance * min(1, relevance.max() / _FULL_RELEVANCE) ** 2
    bonus = shared_variance * relevance / (relevance.sum() or 1.0)
    factors = np.sqrt(r2 * column_variance + bonus)

    # An estimate fades if X barely predicts it, or if it leaks the label.
    factors *= np.minimum(r2 / _FULL_WEIGHT_R2, 1)
    leak = optimism * explained
    factors *= np.maximum(1 - leak / _MAX_LEAK, 0) ** 2

    # Estimates that vary more than their held-out R² accounts for have fitted noise.
    center, spread = arrays.column_moments(estimates, weights)
    _, deviation = arrays.measured_moments(X_priv, weights)
    with np.errstate(over="ignore"):
        apparent_r2 = (spread / np.where(deviation > 0, deviation, np.inf)) ** 2
    factors *= np.minimum(r2 / np.maximum(apparent_r2, 1e-12), 1)

    with np.errstate(divide="ignore", over="ignore"):  # a factor of 0 gives an infinite unit
        units = np.maximum(priv_scaler.scale_, spread) / factors
    transfer.estimate_scaler_ = affine_scaler(center, units)


def balance_estimates(transfer: Transfer, rows: Rows, estimates: Array, *, r2: Array) -> None:
    """Scale the estimates so that together they vary as much as the scaled ``X`` does.

    This sets ``transfer.estimate_scaler_``, and needs no labels. Each estimate is standardised,
    and gets a share of the variance of X in proportion to its held-out R². It then fades, as in
    `weigh_estimates`, if that R² is small.
    """
    learned = transfer.learned_
    r2 = np.nan_to_num(r2[learned]).clip(0, 1)

    _, total_variance = _variances_of_X(transfer, rows)
    shares = r2 / (r2.sum() or 1.0)
    factors = np.sqrt(shares * total_variance)
    factors *= np.minimum(r2 / _FULL_WEIGHT_R2, 1)

    scaler = Standardizer().fit(estimates[:, learned], rows.sample_weight)
    with np.errstate(divide="ignore", over="ignore"):  # a factor of 0 gives an infinite unit
        units = scaler.scale_ / factors
    transfer.estimate_scaler_ = affine_scaler(scaler.mean_, units)


def _variances_of_X(transfer: Transfer, rows: Rows) -> tuple[float, float]:
    """Return the variance of a typical scaled column, and that of all together."""
    scaled = transfer.scaler_.transform(rows.X)
    _, deviations = arrays.measured_moments(scaled, rows.sample_weight)
    variances = deviations**2

    if transfer.scale or not variances.any():
        return 1.0, variances.sum()
    return variances[variances > 0].mean(), variances.sum()


def _explained_shares(X_priv: Array, rows: Rows) -> Array:
    """Return the adjusted R² of ``y``, or of its class indicators, on a cubic in each column."""
    if rows.n_classes:
        Y = arrays.signed_targets(rows.y, rows.n_classes)
    else:
        Y = arrays.as_columns(rows.y)
    weights = rows.weights
    Y = Standardizer().fit(Y, weights).transform(Y)

    shares = np.zeros(X_priv.shape[1])
    for k, column in enumerate(X_priv.T):
        known = ~np.isnan(column) & (weights > 0)
        if known.any():
            shares[k] = _cubic_r2(column[known], Y[known], weights[known])
    return shares


def _cubic_r2(x: Array, Y: Array, weights: Array) -> float:
    root = np.sqrt(weights)[:, None]
    A = root * np.vander(x, 4)
    B = root * (Y - np.average(Y, axis=0, weights=weights))
    coef, _, rank, _ = np.linalg.lstsq(A, B, rcond=1e-8)

    n_rows = weights.sum() / typical_weight(weights)
    if n_rows <= rank + 1 or not B.any():
        return 0.0
    unexplained = ((B - A @ coef) ** 2).sum() / (B**2).sum()
    return max(0.0, 1 - unexplained * (n_rows - 1) / (n_rows - rank))
