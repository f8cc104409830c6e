"""Multiple imputation, for gaps in a column that had too few of them in training to learn from.

A median in such a gap would bias a prediction towards that of a typical value. Instead, the missing
cells of a row are regressed on its other cells. Each draw is that estimate plus the held-out
residual of a training row with a similar estimate: the local residual draws of Morris, White and
Royston, "Tuning Multiple Imputation by Predictive Mean Matching and Local Residual Draws".
"""

from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from sidelearn._data.scaling import RobustScaler
from sidelearn._data.splits import subsample
from sidelearn._solvers.ridge import ridge_path
from sidelearn._storage import Part
from sidelearn._typing import Array

N_DRAWS = 10
_MAX_DONORS = 300
_CS = 10.0 ** np.arange(-4, 3.1, 0.5)  # inverse ridges
_CONSTANT = 10.0  # a column so large that the ridge barely holds the intercept back


class Imputer(Part):
    """Draws values for missing cells, from a sample of the encoded training rows."""

    def fit(self, X: Array) -> Self:
        self.donors_ = X[subsample(np.ones(len(X)), _MAX_DONORS)[0]]
        return self

    def fill(self, draws: Array, missing: Array) -> None:
        """Overwrite the missing cells in `N_DRAWS` copies of some rows, each row by itself."""
        scaler = RobustScaler().fit(self.donors_)
        Z, donors = scaler.transform(draws[0]), scaler.transform(self.donors_)
        units = np.nan_to_num(scaler.scale_, posinf=1.0)
        ranks = np.arange(N_DRAWS) % len(donors)
        patterns, codes = np.unique(missing, axis=0, return_inverse=True)
        for k in np.flatnonzero(patterns.any(axis=1)):
            absent = patterns[k]
            rows = np.flatnonzero(codes == k)
            values = self.donors_[:, absent] / units[absent]
            H, new = (np.c_[A * ~absent, np.full(len(A), _CONSTANT)] for A in (donors, Z[rows]))
            path = ridge_path(H, values - values.mean(axis=0), np.ones(len(H)), _CS, None)
            errors = values - values.mean(axis=0) - path.held_out
            best = np.argmin((errors**2).sum(axis=(1, 2)) * path.inflation)
            held_out = values - errors[best]
            estimates = values.mean(axis=0) + new @ path.coef[best]
            nearest = cdist(held_out, estimates).argsort(axis=0, kind="stable")[ranks]
            residuals = errors[best][nearest]
            drawn = estimates + residuals - residuals.mean(axis=0)
            drawn = drawn.clip(values.min(axis=0), values.max(axis=0))
            draws[:, rows[:, None], np.flatnonzero(absent)] = drawn * units[absent]
