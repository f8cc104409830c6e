"""Ridge regression that chooses its own ridge, and can round its fit to hide the targets.

The ridge is chosen by the leave-one-out error, in the closed form of `sidelearn._solvers.ridge`.

Rounding keeps a stored fit from being solved for the targets of single rows. Let U hold the left
singular vectors of the features, and b = signal + noise be the targets. A ridge fit stores the
components ``gain_j * u_j'b``. Whoever has the features divides by the gains, and has all of b if U
has as many columns as rows. So shrinkage hides nothing.

Rounding ``u_j'b`` to steps of s standard deviations of its noise adds an error of variance s²/12,
and leaves ``1 / (1 + s²/12)`` of that noise's variance to be read. A row's *exposure* is the sum of
these shares over j, each times ``U_ij²``. The steps are widened until the exposure is small.
"""

from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator, lsqr
from sklearn.base import MultiOutputMixin, RegressorMixin

from sidelearn._base.estimators import Estimator
from sidelearn._base.held_out import held_out_groups
from sidelearn._base.rows import Rows
from sidelearn._runtime import row_blocks
from sidelearn._solvers import arrays, kernels, ridge
from sidelearn._solvers.arrays import as_columns
from sidelearn._solvers.scaling import RobustScaler, Standardizer
from sidelearn._splitting import splits
from sidelearn._typing import Array

MAX_EXPOSURE = 1 / 3  # so that what is solved back has a correlation under 0.6 with the noise
# Exact components are subset sums, from which a few could be solved for many binary values.
_FINEST_STEP = 0.25
_WIDENINGS = 30
_MIN_NOISE = 0.1  # as a share of the held-out error

_RIDGES = 10.0 ** np.arange(1.5, -8, -0.5)  # times the trace of the centred Gram matrix
_MAX_TUNING_ROWS = 2000
_WINSOR_LIMIT = 5.0  # robust standard deviations
_ITERATION_TOLERANCE = 1e-8
RANK_TOLERANCE = 1e-12


class TunedRidge(MultiOutputMixin, RegressorMixin, Estimator):
    """Ridge regression, with for each target the ridge of least leave-one-out error.

    Groups, or the copies of a row, are left out whole. A few wild values of a target would decide
    its whole fit, so ``clip`` holds them within five robust standard deviations of the median.
    A sparse matrix of over 2,000 rows and columns is tuned on 2,000 rows, and fitted to all.
    Exact coefficients can be solved for the targets of single rows; ``rounded`` ones cannot. See
    this module's docstring. ``held_out_r2_`` is measured before the rounding.

    Attributes
    ----------
    coef_ : ndarray of shape (n_targets, n_features)
    intercept_, alpha_, held_out_r2_ : ndarray of shape (n_targets,)
    """

    def __init__(self, *, clip: bool = True, rounded: bool = False) -> None:
        self.clip = clip
        self.rounded = rounded

    def fit(
        self, X: Array, y: Array, sample_weight: Array | None = None, groups: Array | None = None
    ) -> Self:
        self._target_shape_ = y.shape[1:]
        Y = _winsorized(as_columns(y), sample_weight) if self.clip else as_columns(y)
        rows = Rows(X, Y, X[:, :0], sample_weight, groups)
        problem = _CenteredProblem(_tuning_rows(rows))
        U, values = problem.spectrum()
        ridges = _RIDGES * (values.sum() or 1.0)
        scores = problem.held_out_r2(U, values, ridges)
        inflation = ridge.error_inflation(values, ridges, max(len(problem.rows) - 1, 1))
        best = (inflation[:, None] * (1 - np.nan_to_num(scores))).argmin(axis=0)
        self.alpha_ = ridges[best]
        self.held_out_r2_ = scores[best, np.arange(len(best))]

        whole = problem if problem.rows is rows else _CenteredProblem(rows)
        if whole is problem:
            coef = problem.A.T @ (U @ (U.T @ problem.B / (values[:, None] + self.alpha_)))
        else:
            coef = whole.solve_iteratively(self.alpha_)
        if self.rounded:
            gains = values[:, None] / (values[:, None] + self.alpha_)
            components = problem.round(U.T @ (problem.A @ coef), U, gains, self.held_out_r2_)
            coef = problem.A.T @ (U @ (components / values[:, None]))
        self.coef_ = (coef * np.nan_to_num(whole.targets.scale_, posinf=0.0)).T
        self.intercept_ = whole.targets.mean_ - self.coef_ @ whole.center
        return self

    def predict(self, X: Array) -> Array:
        return (X @ self.coef_.T + self.intercept_).reshape(X.shape[0], *self._target_shape_)


def least_squares_r2(rows: Rows) -> Array:
    """Return each target's leave-one-out R² under least squares, for rows of positive weight."""
    problem = _CenteredProblem(_tuning_rows(rows))
    if sparse.issparse(rows.X):
        U, values = problem.spectrum()
    else:  # the singular values keep small directions that their squares would lose
        U, singular, _ = np.linalg.svd(problem.A, full_matrices=False)
        kept = singular > RANK_TOLERANCE * singular[0]
        U = U[:, kept]
        values = (singular[kept] / (singular[0] or 1.0)) ** 2
    values /= values.max(initial=np.finfo(float).tiny)
    # A vanishing ridge gives the shortest solution where a row alone decides a direction.
    return problem.held_out_r2(U, values, 1e-6 * values.min(initial=1, keepdims=True))[0]


class _CenteredProblem:
    """Weighted least squares with an intercept, as plain least squares of B on A."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        Y = as_columns(rows.y)
        self.root = np.sqrt(rows.weights)[:, None]
        self.targets = Standardizer().fit(Y, rows.weights)
        self.B = self.root * self.targets.transform(Y)
        if sparse.issparse(rows.X):  # centring would fill it, so A is an operator
            self.center = rows.X.T @ rows.weights / rows.weights.sum()
            self.uncentered = sparse.diags(self.root[:, 0]) @ rows.X
            offsets = aslinearoperator(self.root) @ aslinearoperator(self.center[None])
            self.A = aslinearoperator(self.uncentered) - offsets
        else:
            self.center = np.average(rows.X, axis=0, weights=rows.weights)
            self.A = self.root * (rows.X - self.center)

    def spectrum(self) -> tuple[Array, Array]:
        """Return the left singular vectors of A and its squared singular values, if not 0."""
        wide = self.A.shape[0] <= self.A.shape[1]
        values, vectors = arrays.eigh(self._gram(wide))
        kept = values > RANK_TOLERANCE * values[-1]
        values = values[kept]
        U = vectors[:, kept] if wide else self.A @ (vectors[:, kept] / np.sqrt(values))
        return U, values

    def _gram(self, wide: bool) -> Array:
        """Return A A' if ``wide``, and else A'A."""
        if not sparse.issparse(self.rows.X):
            return self.A @ self.A.T if wide else self.A.T @ self.A
        if not wide:
            squares = kernels.inner_products(self.uncentered.T.tocsr())
            return squares - self.rows.weights.sum() * np.outer(self.center, self.center)
        gram = kernels.inner_products(self.uncentered)
        unit = self.root / np.linalg.norm(self.root)  # centring projects it out
        gram -= unit @ (unit.T @ gram)
        return gram - (gram @ unit) @ unit.T

    def solve_iteratively(self, ridges: Array) -> Array:
        """Return the coefficients by column and target, each target with its own ridge."""
        limits = {"atol": _ITERATION_TOLERANCE, "btol": _ITERATION_TOLERANCE}
        pairs = zip(self.B.T, np.sqrt(ridges), strict=True)
        return np.column_stack([lsqr(self.A, b, damp, **limits)[0] for b, damp in pairs])

    def held_out_r2(self, U: Array, values: Array, ridges: Array) -> Array:
        """Return R² by ridge and target, given the left singular vectors and squared values."""
        tested, groups = _tested_rows(self.rows)
        # The intercept is one more direction, which no ridge shrinks.
        factors = np.column_stack([U[tested], self.root[tested] / np.linalg.norm(self.root)])
        gains = np.column_stack([values / (values + ridges[:, None]), np.ones(len(ridges))])
        B = self.B[tested]
        components = U.T @ self.B
        errors = np.empty((len(ridges), B.shape[1]))
        for targets in row_blocks(B.shape[1], 32 * len(ridges) * len(tested)):
            residuals = B[:, targets] - U[tested] @ (gains[:, :-1, None] * components[:, targets])
            held_out = ridge.solve_by_group(factors, gains, residuals, groups, from_identity=True)
            errors[:, targets] = (held_out**2).sum(axis=1)
        totals = (B**2).sum(axis=0)
        return 1 - errors / np.where(totals > 0, totals, np.nan)

    def round(self, components: Array, U: Array, gains: Array, r2: Array) -> Array:
        """Round the (components, targets) of a fit. A group, or a row's copies, counts once."""
        weights = self.rows.weights
        members = sparse.csr_matrix((self.root[:, 0], (_group_codes(self.rows), np.arange(len(U)))))
        n_groups = members.shape[0]

        # The noise's variance comes from the residuals, within bounds set by the held-out error.
        residual = ((self.B - U @ (gains * (U.T @ self.B))) ** 2).sum(axis=0) / weights.sum()
        freedom = ((1 - gains) ** 2).sum(axis=0) + max(n_groups - 1 - len(gains), 0)
        held_out = np.maximum(1 - np.nan_to_num(r2), 1e-24)
        noise = residual * n_groups / np.maximum(freedom, 1e-24)
        noise = np.clip(noise, _MIN_NOISE * held_out, held_out)

        squares = (members @ U) ** 2
        shares = squares / (members @ self.root)
        overlap = shares.T @ shares
        steps = _FINEST_STEP / gains**2  # so the components that the fit shrinks most vanish
        for _ in range(_WIDENINGS):
            exposure = overlap @ (1 / (1 + steps**2 / 12))  # of the rows in each component
            steps *= np.sqrt(np.maximum(exposure / MAX_EXPOSURE, 1))
        # Noise that the rows of a group share adds up in a component.
        sizes = np.maximum(squares.sum(axis=0), weights @ U**2)
        steps *= gains * np.sqrt(sizes[:, None] * noise)
        return np.round(components / steps) * steps + 0.0  # -0.0 would tell a sign


def _tuning_rows(rows: Rows) -> Rows:
    """Return the rows, or a sample where their Gram matrix would dwarf a sparse ``X``."""
    too_large = sparse.issparse(rows.X) and min(rows.X.shape) > _MAX_TUNING_ROWS
    return rows[_tested_rows(rows)[0]] if too_large else rows


def _group_codes(rows: Rows) -> Array:
    """Number from 0 the sets of rows that are left out together: groups, copies or single rows."""
    groups = held_out_groups(rows)
    return np.arange(len(rows)) if groups is None else np.unique(groups, return_inverse=True)[1]


def _tested_rows(rows: Rows) -> tuple[Array, Array]:
    """Return the rows whose errors are counted, and their groups: of many, some whole groups."""
    codes = _group_codes(rows)
    uniform = np.random.RandomState(0).random_sample(codes.max() + 1)
    keys = splits.sampling_keys(uniform, np.bincount(codes, rows.weights))
    tested = np.sort(np.argsort(keys[codes], kind="stable")[:_MAX_TUNING_ROWS])
    return tested, codes[tested]


def _winsorized(Y: Array, weights: Array | None) -> Array:
    scaler = RobustScaler().fit(Y, weights)
    reach = _WINSOR_LIMIT * scaler.scale_
    return np.clip(Y, scaler.mean_ - reach, scaler.mean_ + reach)
