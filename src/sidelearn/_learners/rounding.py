"""Rounding a linear fit, so that it cannot be solved for the targets of single rows.

Let U hold the left singular vectors of the features, and b = signal + noise be the targets. A ridge
fit stores the components ``gain_j * u_j'b``. Whoever has the features divides by the gains, and has
all of b if U has as many columns as rows. So shrinkage hides nothing.

Rounding ``u_j'b`` to steps of s standard deviations of its noise adds an error of variance s²/12,
and leaves ``1 / (1 + s²/12)`` of that noise's variance to be read. A row's *exposure* is the sum of
these shares over j, each times ``U_ij²``. The steps are widened until the exposure is small.
"""

import numpy as np
from scipy import sparse

from sidelearn._core.held_out import held_out_units
from sidelearn._core.rows import Rows
from sidelearn._typing import Array

MAX_EXPOSURE = 1 / 3  # so that what is solved back has a correlation under 0.6 with the noise
# Exact components are subset sums, from which a few could be solved for many binary values.
_FINEST_STEP = 0.25
_WIDENINGS = 30
_MIN_NOISE = 0.1  # as a share of the held-out error


def noise_variance(B: Array, U: Array, gains: Array, r2: Array, rows: Rows) -> Array:
    """Estimate it for standardised targets. It is the held-out error less that of the fit."""
    squares = ((B - U @ (gains * (U.T @ B))) ** 2).sum(axis=0)
    n_groups = _members(rows).shape[0]
    freedom = ((1 - gains) ** 2).sum(axis=0) + max(n_groups - 1 - len(gains), 0)
    held_out = np.maximum(1 - np.nan_to_num(r2), 1e-24)
    variance = squares / rows.weights.sum() * n_groups / np.maximum(freedom, 1e-24)
    return np.clip(variance, _MIN_NOISE * held_out, held_out)


def round_components(fitted: Array, U: Array, gains: Array, noise: Array, rows: Rows) -> Array:
    """Round the (components, targets) of a fit. Groups, or copies of a row, count as one row."""
    members = _members(rows)
    squares = (members @ U) ** 2
    shares = squares / (members @ np.sqrt(rows.weights))[:, None]
    overlap = shares.T @ shares
    steps = _FINEST_STEP / gains**2  # so the components that the fit shrinks most vanish
    for _ in range(_WIDENINGS):
        exposure = overlap @ (1 / (1 + steps**2 / 12))  # of the rows that make up each component
        steps *= np.sqrt(np.maximum(exposure / MAX_EXPOSURE, 1))
    # Noise that the rows of a group share adds up in a component.
    sizes = np.maximum(squares.sum(axis=0), rows.weights @ U**2)
    steps *= gains * np.sqrt(sizes[:, None] * noise)
    return np.round(fitted / steps) * steps + 0.0  # which turns -0.0, and the sign it tells, to 0.0


def _members(rows: Rows) -> Array:
    """Return by group and row the root of the row's weight, where it is in that group."""
    units = held_out_units(rows)
    codes = np.arange(len(rows)) if units is None else np.unique(units, return_inverse=True)[1]
    return sparse.csr_matrix((np.sqrt(rows.weights), (codes, np.arange(len(rows)))))
