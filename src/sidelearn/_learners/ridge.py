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
from sidelearn._splitting.splits import sampling_keys
from sidelearn._typing import Array

_RIDGES = 10.0 ** np.arange(1.5, -8, -0.5)  # times the trace of the centred Gram matrix
_MAX_TUNING_ROWS = 2000  # whose errors choose the ridge; more seldom change it
_WINSOR_LIMIT = 5.0  # robust standard deviations, which a normal column never reaches
_ITERATION_TOLERANCE = 1e-8  # of the iterative solver, well below the noise of any target
RANK_TOLERANCE = 1e-12  # a direction with less of the greatest one's size is rounding error

MAX_EXPOSURE = 1 / 3  # of the noise's variance, that can be solved back on average
# Exact components are subset sums, from which a few could be solved for many binary values.
_FINEST_STEP = 0.25
_WIDENINGS = 30  # ample for the exposure to reach its limit
_MIN_NOISE = 0.1  # of the held-out error; a fit that interpolates has no residuals to tell more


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
        self,
        X: Array,
        y: Array,
        sample_weight: Array | None = None,
        groups: Array | None = None,
    ) -> Self:
        self._target_shape_ = y.shape[1:]
        Y = as_columns(y)
        if self.clip:
            Y = _winsorized(Y, sample_weight)
        rows = Rows.from_arrays(X, Y, sample_weight=sample_weight, groups=groups)

        problem = _CenteredProblem(_tuning_rows(rows))
        U, values = problem.spectrum()
        self._choose_ridges(problem, U, values)
        shrunk = values[:, None] + self.alpha_

        if len(problem.rows) == len(rows):
            whole = problem
            coef = problem.A.T @ (U @ (U.T @ problem.B / shrunk))
        else:
            whole = _CenteredProblem(rows)
            coef = whole.solve_iteratively(self.alpha_)

        if self.rounded:
            components = U.T @ (problem.A @ coef)
            gains = values[:, None] / shrunk
            components = _round(components, problem, U, gains, self.held_out_r2_)
            coef = problem.A.T @ (U @ (components / values[:, None]))

        target_units = np.nan_to_num(whole.targets.scale_, posinf=0.0)
        self.coef_ = (coef * target_units).T
        self.intercept_ = whole.targets.mean_ - self.coef_ @ whole.center
        return self

    def predict(self, X: Array) -> Array:
        Y = X @ self.coef_.T + self.intercept_
        return Y.reshape(X.shape[0], *self._target_shape_)

    def _choose_ridges(self, problem: "_CenteredProblem", U: Array, values: Array) -> None:
        trace = values.sum() or 1.0
        ridges = _RIDGES * trace
        scores = problem.held_out_r2(U, values, ridges)

        # The held-out error of a fit that nearly interpolates is distrusted.
        freedom = max(len(problem.rows) - 1, 1)
        inflation = ridge.error_inflation(values, ridges, freedom)
        errors = inflation[:, None] * (1 - np.nan_to_num(scores))

        best = errors.argmin(axis=0)
        self.alpha_ = ridges[best]
        self.held_out_r2_ = scores[best, np.arange(len(best))]


def least_squares_r2(rows: Rows) -> Array:
    """Return each target's leave-one-out R² under least squares, for rows of positive weight."""
    problem = _CenteredProblem(_tuning_rows(rows))
    if sparse.issparse(rows.X):
        U, values = problem.spectrum()
    else:  # the singular values keep small directions that their squares would lose
        U, singular, _ = np.linalg.svd(problem.A, full_matrices=False)
        kept = singular > RANK_TOLERANCE * singular[0]
        U = U[:, kept]
        values = (singular[kept] / singular[0]) ** 2
    values /= values.max(initial=np.finfo(float).tiny)

    # A vanishing ridge gives the shortest solution where a row alone decides a direction.
    ridges = 1e-6 * values.min(initial=1, keepdims=True)
    return problem.held_out_r2(U, values, ridges)[0]


class _CenteredProblem:
    """Weighted least squares with an intercept, as plain least squares of B on A."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        weights = rows.weights
        self.root = np.sqrt(weights)[:, None]
        self.group_codes = _group_codes(rows)

        Y = as_columns(rows.y)
        self.targets = Standardizer().fit(Y, weights)
        self.B = self.root * self.targets.transform(Y)

        if sparse.issparse(rows.X):  # centring would fill it, so A is an operator
            self.center = rows.X.T @ weights / weights.sum()
            self.uncentered = sparse.diags(self.root[:, 0]) @ rows.X
            offsets = aslinearoperator(self.root) @ aslinearoperator(self.center[None])
            self.A = aslinearoperator(self.uncentered) - offsets
        else:
            self.center = np.average(rows.X, axis=0, weights=weights)
            self.A = self.root * (rows.X - self.center)

    def spectrum(self) -> tuple[Array, Array]:
        """Return the left singular vectors of A and its squared singular values, if not 0."""
        n_rows, n_columns = self.A.shape
        is_wide = n_rows <= n_columns
        if is_wide:
            values, vectors = arrays.eigh(self._row_gram())
        else:
            values, vectors = arrays.eigh(self._column_gram())

        kept = values > RANK_TOLERANCE * values[-1]
        values = values[kept]
        vectors = vectors[:, kept]
        if is_wide:
            return vectors, values
        return self.A @ (vectors / np.sqrt(values)), values

    def _row_gram(self) -> Array:
        """Return A A'."""
        if not sparse.issparse(self.rows.X):
            return self.A @ self.A.T

        gram = kernels.inner_products(self.uncentered)
        unit = self.root / np.linalg.norm(self.root)  # centring projects it out
        gram -= unit @ (unit.T @ gram)
        return gram - (gram @ unit) @ unit.T

    def _column_gram(self) -> Array:
        """Return A'A."""
        if not sparse.issparse(self.rows.X):
            return self.A.T @ self.A

        squares = kernels.inner_products(self.uncentered.T.tocsr())
        total_weight = self.rows.weights.sum()
        return squares - total_weight * np.outer(self.center, self.center)

    def solve_iteratively(self, ridges: Array) -> Array:
        """Return the coefficients by column and target, each target with its own ridge."""
        solutions = []
        for target, penalty in zip(self.B.T, ridges, strict=True):
            result = lsqr(
                self.A,
                target,
                damp=np.sqrt(penalty),
                atol=_ITERATION_TOLERANCE,
                btol=_ITERATION_TOLERANCE,
            )
            solutions.append(result[0])
        return np.column_stack(solutions)

    def held_out_r2(self, U: Array, values: Array, ridges: Array) -> Array:
        """Return R² by ridge and target, given the left singular vectors and squared values."""
        tested, groups = _tested_rows(self.rows, self.group_codes)
        B = self.B[tested]
        components = U.T @ self.B
        gains = values / (values + ridges[:, None])

        # The intercept is one more direction, which no ridge shrinks.
        constant = self.root[tested] / np.linalg.norm(self.root)
        directions = np.column_stack([U[tested], constant])
        all_gains = np.column_stack([gains, np.ones(len(ridges))])

        errors = np.empty((len(ridges), B.shape[1]))
        target_bytes = 32 * len(ridges) * len(tested)
        for targets in row_blocks(B.shape[1], target_bytes):
            fitted = U[tested] @ (gains[:, :, None] * components[:, targets])
            residuals = B[:, targets] - fitted
            held_out = ridge.solve_by_group(
                directions,
                all_gains,
                residuals,
                groups,
                from_identity=True,
            )
            errors[:, targets] = (held_out**2).sum(axis=1)

        totals = (B**2).sum(axis=0)
        return 1 - errors / np.where(totals > 0, totals, np.nan)


def _round(
    components: Array,
    problem: _CenteredProblem,
    U: Array,
    gains: Array,
    r2: Array,
) -> Array:
    """Round the (components, targets) of a fit. A group, or a row's copies, counts once."""
    rows = problem.rows
    positions = (problem.group_codes, np.arange(len(rows)))
    members = sparse.csr_matrix((problem.root[:, 0], positions))

    squares = (members @ U) ** 2
    shares = squares / (members @ problem.root)
    overlap = shares.T @ shares

    steps = _FINEST_STEP / gains**2  # so the components that the fit shrinks most vanish
    for _ in range(_WIDENINGS):
        readable = 1 / (1 + steps**2 / 12)
        exposure = overlap @ readable  # of the rows in each component
        steps *= np.sqrt(np.maximum(exposure / MAX_EXPOSURE, 1))

    # Noise that the rows of a group share adds up in a component.
    sizes = np.maximum(squares.sum(axis=0), rows.weights @ U**2)
    noise = _noise_variance(problem, U, gains, r2, n_groups=members.shape[0])
    steps *= gains * np.sqrt(sizes[:, None] * noise)
    return np.round(components / steps) * steps + 0.0  # -0.0 would tell a sign


def _noise_variance(
    problem: _CenteredProblem,
    U: Array,
    gains: Array,
    r2: Array,
    n_groups: int,
) -> Array:
    """Estimate it for each target from the residuals, within bounds set by the held-out error."""
    residuals = problem.B - U @ (gains * (U.T @ problem.B))
    mean_square = (residuals**2).sum(axis=0) / problem.rows.weights.sum()

    unfitted_directions = max(n_groups - 1 - len(gains), 0)
    freedom = ((1 - gains) ** 2).sum(axis=0) + unfitted_directions
    noise = mean_square * n_groups / np.maximum(freedom, 1e-24)

    held_out = np.maximum(1 - np.nan_to_num(r2), 1e-24)
    return np.clip(noise, _MIN_NOISE * held_out, held_out)


def _tuning_rows(rows: Rows) -> Rows:
    """Return the rows, or a sample where their Gram matrix would dwarf a sparse ``X``."""
    if sparse.issparse(rows.X) and min(rows.X.shape) > _MAX_TUNING_ROWS:
        tested, _ = _tested_rows(rows, _group_codes(rows))
        return rows[tested]
    return rows


def _group_codes(rows: Rows) -> Array:
    """Number from 0 the sets of rows that are left out together: groups, copies or single rows."""
    groups = held_out_groups(rows)
    if groups is None:
        return np.arange(len(rows))
    return np.unique(groups, return_inverse=True)[1]


def _tested_rows(rows: Rows, codes: Array) -> tuple[Array, Array]:
    """Return the rows whose errors are counted, and their groups: of many, some whole groups."""
    uniform = np.random.RandomState(0).random_sample(codes.max() + 1)
    keys = sampling_keys(uniform, np.bincount(codes, rows.weights))

    order = np.argsort(keys[codes], kind="stable")
    tested = np.sort(order[:_MAX_TUNING_ROWS])
    return tested, codes[tested]


def _winsorized(Y: Array, weights: Array | None) -> Array:
    scaler = RobustScaler().fit(Y, weights)
    reach = _WINSOR_LIMIT * scaler.scale_
    return np.clip(Y, scaler.mean_ - reach, scaler.mean_ + reach)
