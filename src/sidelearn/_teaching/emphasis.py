"""How much weight the estimate of each privileged column gets in the final model's distances."""

import numpy as np

from sidelearn._checks.targets import as_columns
from sidelearn._core.rows import Rows
from sidelearn._core.sampling import typical_weight
from sidelearn._core.scaling import RobustScaler, Standardizer, affine_scaler
from sidelearn._math.moments import column_moments, measured_moments
from sidelearn._math.scores import signed_targets
from sidelearn._typing import Array

_FULL_SUPPORT = 0.05  # the held-out R² below which an estimate fades to nothing
_FULL_RELEVANCE = 0.25  # the share of y that an estimate must explain for the greatest weight
_MAX_LEAK = 0.2  # the share of y that an estimate has memorised, at which it fades to nothing
# Under scale=False, an estimate that varies so many times more than all of X would drown it.
_MAX_SPREAD_RATIO = 10


def weigh_estimates(estimates: Array, r2: Array, optimism: Array, rows: Rows) -> Standardizer:
    """Return a scaler that weighs estimates by their support in ``X`` and their bearing on ``y``.

    ``rows`` hold the scaled ``X``, and the privileged columns that are estimated. An estimate is
    measured in its column's own spread, and starts with its held-out ``r2`` as its weight. The
    relevant ones then share out a further weight, of up to that of all of ``X``.

    ``optimism`` is the part of each column that its estimates for these rows have memorised: their
    R² less the held-out one. Where the column is close to ``y``, that part is a leak of the label.
    """
    weights = rows.sample_weight
    r2 = np.nan_to_num(r2).clip(0, 1)
    columns = RobustScaler().fit(rows.X_priv, weights)
    bearing = _explained_share(columns.transform(rows.X_priv), rows)
    relevance = r2 * bearing
    variance_of_X = (measured_moments(rows.X, weights)[1] ** 2).sum()
    further = variance_of_X * min(1, relevance.max() / _FULL_RELEVANCE) ** 2
    factors = np.sqrt(r2 + further * relevance / (relevance.sum() or 1.0))
    factors *= np.minimum(r2 / _FULL_SUPPORT, 1)
    leak = np.nan_to_num(optimism).clip(0) * bearing
    factors *= np.maximum(1 - leak / _MAX_LEAK, 0) ** 2

    # Estimates that vary more than their held-out R² accounts for have fitted noise.
    center, spread = column_moments(estimates, weights)
    deviation = measured_moments(rows.X_priv, weights)[1]
    with np.errstate(over="ignore"):
        claimed = (spread / np.where(deviation > 0, deviation, np.inf)) ** 2
    factors *= np.minimum(r2 / np.maximum(claimed, 1e-12), 1)
    with np.errstate(divide="ignore", over="ignore"):
        return affine_scaler(center, np.maximum(columns.scale_, spread) / factors)


def _explained_share(priv: Array, rows: Rows) -> Array:
    """Return the adjusted R² of ``y``, or of its class indicators, on a cubic in each column."""
    Y = signed_targets(rows.y, rows.n_classes) if rows.n_classes else as_columns(rows.y)
    Y = Standardizer().fit(Y, rows.weights).transform(Y)
    shares = np.zeros(priv.shape[1])
    for k, column in enumerate(priv.T):
        known = ~np.isnan(column) & (rows.weights > 0)
        if not known.any():
            continue
        weights = rows.weights[known]
        root = np.sqrt(weights)[:, None]
        B = root * (Y[known] - np.average(Y[known], axis=0, weights=weights))
        A = root * np.vander(column[known], 4)
        coef, _, rank, _ = np.linalg.lstsq(A, B, rcond=1e-8)
        n_rows = weights.sum() / typical_weight(weights)
        if n_rows > rank + 1 and B.any():
            unexplained = ((B - A @ coef) ** 2).sum() / (B**2).sum()
            shares[k] = max(0, 1 - unexplained * (n_rows - 1) / (n_rows - rank))
    return shares


def shrink_huge_columns(estimates: Array, rows: Rows) -> Standardizer:
    """Leave estimates in their units, but give those that would drown X a column's spread."""
    mean, spread = column_moments(estimates, rows.sample_weight)
    total = np.hypot.reduce(measured_moments(rows.X, rows.sample_weight)[1])
    huge = (spread > _MAX_SPREAD_RATIO * total) & (total > 0)
    units = spread / (total or 1.0) * np.sqrt(rows.X.shape[1])
    return affine_scaler(np.where(huge, mean, 0.0), np.where(huge, units, 1.0))
