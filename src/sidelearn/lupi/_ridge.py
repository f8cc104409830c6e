"""Linear transfers whose held-out error comes in closed form."""

from typing import Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from sidelearn._checks.targets import as_columns, take
from sidelearn._core.base import Estimator
from sidelearn._core.held_out import held_out_units
from sidelearn._core.rows import Rows
from sidelearn._core.sampling import sampling_keys
from sidelearn._core.scaling import RobustScaler, Standardizer
from sidelearn._math.leave_out import solve_by_group
from sidelearn._math.linalg import eigh
from sidelearn._typing import Array

_RIDGES = 10.0 ** np.arange(1.5, -8, -0.5)  # times the trace of the centred Gram matrix
_MAX_TUNING_ROWS = 2000
_WINSOR_LIMIT = 5.0  # robust standard deviations
RANK_TOLERANCE = 1e-12


class TunedRidge(MultiOutputMixin, RegressorMixin, Estimator):
    """Ridge regression, with for each target the ridge of least leave-one-out error.

    Groups, or the copies of a row, are left out whole. A few wild values of a target would decide
    its whole fit, so ``clip`` holds them within five robust standard deviations of the median.

    Attributes
    ----------
    coef_ : ndarray of shape (n_targets, n_features)
    intercept_, alpha_, held_out_r2_ : ndarray of shape (n_targets,)
    """

    def __init__(self, *, clip: bool = True) -> None:
        self.clip = clip

    def fit(
        self, X: Array, y: Array, sample_weight: Array | None = None, groups: Array | None = None
    ) -> Self:
        self._target_shape_ = y.shape[1:]
        Y = _winsorized(as_columns(y), sample_weight) if self.clip else as_columns(y)
        rows = Rows(X, Y, X[:, :0], sample_weight, groups)
        problem = _CenteredProblem(rows)
        wide = len(X) <= X.shape[1]
        A = problem.A
        values, vectors = eigh(A @ A.T if wide else A.T @ A)
        kept = values > RANK_TOLERANCE * values[-1]
        values = values[kept]
        U = vectors[:, kept] if wide else A @ (vectors[:, kept] / np.sqrt(values))
        ridges = _RIDGES * (values.sum() or 1.0)
        scores = problem.held_out_r2(U, values, ridges)
        best = np.nan_to_num(scores).argmax(axis=0)
        self.alpha_ = ridges[best]
        self.held_out_r2_ = scores[best, np.arange(len(best))]

        dual = U @ (U.T @ problem.B / (values[:, None] + self.alpha_))
        units = np.nan_to_num(problem.targets.scale_, posinf=0.0)
        self.coef_ = (A.T @ dual * units).T
        self.intercept_ = problem.targets.mean_ - self.coef_ @ problem.center
        return self

    def predict(self, X: Array) -> Array:
        return (X @ self.coef_.T + self.intercept_).reshape(len(X), *self._target_shape_)


def least_squares_r2(rows: Rows) -> Array:
    """Return each target's leave-one-out R² under least squares, for rows of positive weight."""
    problem = _CenteredProblem(rows)
    U, singular, _ = np.linalg.svd(problem.A, full_matrices=False)
    kept = singular > RANK_TOLERANCE * singular[0]
    values = (singular[kept] / (singular[0] or 1.0)) ** 2
    # A vanishing ridge gives the shortest solution where a row alone decides a direction.
    return problem.held_out_r2(U[:, kept], values, 1e-6 * values.min(initial=1, keepdims=True))[0]


class _CenteredProblem:
    """Weighted least squares with an intercept, as plain least squares of B on A."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        Y = as_columns(rows.y)
        self.root = np.sqrt(rows.weights)[:, None]
        self.center = np.average(rows.X, axis=0, weights=rows.weights)
        self.targets = Standardizer().fit(Y, rows.weights)
        self.A = self.root * (rows.X - self.center)
        self.B = self.root * self.targets.transform(Y)

    def held_out_r2(self, U: Array, values: Array, ridges: Array) -> Array:
        """Return R² by ridge and target, given the left singular vectors and squared values."""
        tested, units = self._tested_rows()
        # The intercept is one more direction, which no ridge shrinks.
        factors = np.column_stack([U[tested], self.root[tested] / np.linalg.norm(self.root)])
        gains = np.column_stack([values / (values + ridges[:, None]), np.ones(len(ridges))])
        residuals = self.B[tested] - U[tested] @ (gains[:, :-1, None] * (U.T @ self.B))
        held_out = solve_by_group(factors, gains, residuals, units, from_identity=True)
        totals = (self.B[tested] ** 2).sum(axis=0)
        return 1 - (held_out**2).sum(axis=1) / np.where(totals > 0, totals, np.nan)

    def _tested_rows(self) -> tuple[Array, Array | None]:
        """Return the rows whose errors are counted, and their units: of many, some whole units."""
        units = held_out_units(self.rows)
        codes = (
            np.arange(len(self.rows)) if units is None else np.unique(units, return_inverse=True)[1]
        )
        uniform = np.random.RandomState(0).random_sample(codes.max() + 1)
        keys = sampling_keys(uniform, np.bincount(codes, self.rows.weights))
        tested = np.sort(np.argsort(keys[codes], kind="stable")[:_MAX_TUNING_ROWS])
        return tested, take(units, tested)


def _winsorized(Y: Array, weights: Array | None) -> Array:
    scaler = RobustScaler().fit(Y, weights)
    reach = _WINSOR_LIMIT * scaler.scale_
    return np.clip(Y, scaler.mean_ - reach, scaler.mean_ + reach)
