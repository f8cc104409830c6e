"""Multiple imputation, for a column that had too few missing values in training to learn from.

A median there would bias a prediction towards that of a typical value. Instead, the missing cells
of a row are regressed on its other cells. Each draw is that estimate plus the held-out residual of
a training row with a similar estimate: the local residual draws of Morris, White and Royston,
"Tuning Multiple Imputation by Predictive Mean Matching and Local Residual Draws".

Each pattern of missing cells needs its own regression, and in a wide table nearly every row has
its own pattern. So there the regressions share one ridge, and one inverse G of the kernel ZZ' plus
that ridge. Without the absent columns A, the inverse is by Woodbury's identity::

    G + GA inv(I - A'GA) A'G
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist

from sidelearn._solvers.ridge import RidgePath, kernel_path, ridge_path
from sidelearn._solvers.scaling import RobustScaler, Standardizer
from sidelearn._splitting.splits import subsample
from sidelearn._storage import Part
from sidelearn._typing import Array

N_DRAWS = 10  # their mean then has a tenth of the variance of one
_MAX_DONORS = 300  # each pattern of missing cells costs a decomposition of so many rows
_CS = 10.0 ** np.arange(-4, 3.1, 0.5)  # inverse ridges
_CONSTANT = 10.0  # a column so large that the ridge barely holds the intercept back

# A narrower table has few patterns, and a column may need another ridge than most.
_MIN_WIDE_COLUMNS = 500
_N_TRIAL_COLUMNS = 100  # that choose the shared ridge
_MAX_DEVIATIONS = 4.0  # so that no outlier decides the kernel


class Draws(NamedTuple):
    """The values drawn for some rows that lack the same columns."""

    rows: Array
    columns: Array
    values: Array  # (draws, rows, columns)


class Imputer(Part):
    """Draws values for missing cells, from a sample of the encoded training rows."""

    def fit(self, X: Array, indicators: Sequence[int] = ()) -> Self:
        """Keep the donors. The columns ``indicators`` mark the missing values of others."""
        sample, _ = subsample(np.ones(len(X)), _MAX_DONORS)
        self.donors_ = X[sample]

        self.is_indicator_ = np.isin(np.arange(X.shape[1]), indicators)
        self.is_wide_ = X.shape[1] - len(indicators) >= _MIN_WIDE_COLUMNS
        return self

    def fill(self, draws: Array, missing: Array) -> None:
        """Overwrite the missing cells in `N_DRAWS` copies of some rows."""
        for rows, columns, values in self.draw(draws[0], missing):
            draws[:, rows[:, None], columns] = values

    def draw(self, X: Array, missing: Array) -> Iterator[Draws]:
        """Yield `N_DRAWS` values for each missing cell. Those of a row depend on it alone."""
        if self.is_wide_:
            return self._draw_with_shared_ridge(X, missing)
        return self._draw_with_own_ridges(X, missing)

    def _draw_with_own_ridges(self, X: Array, missing: Array) -> Iterator[Draws]:
        scaler = RobustScaler().fit(self.donors_)
        donors = scaler.transform(self.donors_)
        new = scaler.transform(X)
        units = np.nan_to_num(scaler.scale_, posinf=1.0)

        for rows, absent in _patterns(missing):
            targets = self.donors_[:, absent] / units[absent]
            means = targets.mean(axis=0)

            H = _with_constant(np.where(absent, 0.0, donors))
            path = ridge_path(H, targets - means, np.ones(len(H)), _CS, None)
            best = _best_ridge(path, targets - means)

            H_new = _with_constant(np.where(absent, 0.0, new[rows]))
            estimates = means + H_new @ path.coef[best]
            drawn = _add_residuals(estimates, targets, means + path.held_out[best])
            yield Draws(rows, np.flatnonzero(absent), drawn * units[absent])

    def _draw_with_shared_ridge(self, X: Array, missing: Array) -> Iterator[Draws]:
        # The indicators would double the width, and say little. A cell that is drawn gets a 0.
        used = np.flatnonzero(~self.is_indicator_)
        donors = self.donors_.take(used, axis=1)
        scaler = Standardizer().fit(donors)
        units = np.nan_to_num(scaler.scale_, posinf=0.0)

        Z = scaler.transform(donors).clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
        new = scaler.transform(X.take(used, axis=1)).clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
        new[missing[:, used]] = 0

        kernel = Z @ Z.T + _CONSTANT**2
        new_kernel = new @ Z.T + _CONSTANT**2
        system = kernel + _shared_ridge(Z, kernel) * np.eye(len(Z))
        inverse = np.linalg.inv(system)

        for rows, absent in _patterns(missing):
            marks = np.flatnonzero(absent & self.is_indicator_)
            yield Draws(rows, marks, np.zeros((N_DRAWS, len(rows), len(marks))))

            columns = np.flatnonzero(absent[used])
            targets = Z[:, columns]
            coef, diagonal = _solve_without(targets, system, inverse)
            held_out = targets - coef / diagonal[:, None]

            drawn = _add_residuals(new_kernel[rows] @ coef, targets, held_out)
            yield Draws(rows, used[columns], scaler.mean_[columns] + drawn * units[columns])


def _patterns(missing: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each set of rows that lack the same columns, and the mask of those columns."""
    by_pattern: dict[bytes, list[int]] = {}
    for row in np.flatnonzero(missing.any(axis=1)).tolist():
        by_pattern.setdefault(missing[row].tobytes(), []).append(row)

    for rows in by_pattern.values():
        yield np.array(rows), missing[rows[0]]


def _with_constant(Z: Array) -> Array:
    return np.column_stack([Z, np.full(len(Z), _CONSTANT)])


def _best_ridge(path: RidgePath, targets: Array) -> int:
    errors = ((targets - path.held_out) ** 2).sum(axis=(1, 2))
    return int(np.argmin(errors * path.inflation))


def _shared_ridge(Z: Array, kernel: Array) -> float:
    """Return the ridge with which the other columns best predict a random few."""
    columns = np.random.RandomState(0).permutation(Z.shape[1])
    trial = Z[:, columns[:_N_TRIAL_COLUMNS]]

    path = kernel_path(kernel - trial @ trial.T, trial, np.ones(len(Z)), _CS)
    return float(1 / _CS[_best_ridge(path, trial)])


def _solve_without(A: Array, system: Array, inverse: Array) -> tuple[Array, Array]:
    """Return ``M @ A`` and the diagonal of M, where M is the inverse of ``system - A @ A.T``."""
    n_rows, n_columns = A.shape
    if n_columns > n_rows:  # Woodbury's identity would need the larger inverse
        M = np.linalg.inv(system - A @ A.T)
        return M @ A, M.diagonal()

    GA = inverse @ A
    coef = GA @ np.linalg.inv(np.eye(n_columns) - A.T @ GA)
    return coef, inverse.diagonal() + (coef * GA).sum(axis=1)


def _add_residuals(estimates: Array, targets: Array, held_out: Array) -> Array:
    """Return draws: the estimates plus the residuals of the donors with the nearest estimates."""
    ranks = np.arange(N_DRAWS) % len(targets)
    nearest = cdist(held_out, estimates).argsort(axis=0, kind="stable")[ranks]

    residuals = targets[nearest] - held_out[nearest]
    drawn = estimates + residuals - residuals.mean(axis=0)
    return drawn.clip(targets.min(axis=0), targets.max(axis=0))
