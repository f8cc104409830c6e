"""Gaussian process regression that learns how relevant each column is, also on a log scale."""

from typing import Self

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from sklearn.base import clone

from sidelearn import _runtime
from sidelearn._learners.base import KernelLearner, Learner, LeaveOutLearner, Problem
from sidelearn._solvers.arrays import take
from sidelearn._solvers.gaussian_process import Settings, covariance_root, inverse, kernel, tune
from sidelearn._solvers.kernels import reference_gamma
from sidelearn._solvers.ridge import leave_out, solve_diagonal_blocks
from sidelearn._splitting import splits
from sidelearn._typing import Array

_MAX_TUNING_ROWS = 3000  # about as many as the search's steps can visit twice
MAX_EXACT_ROWS = 2000  # beyond, the fit is a Nyström approximation, linear in the rows
N_CENTERS = 1200  # of that approximation, which then costs what the largest exact fit does

# Predictions stay under this multiple of the largest target. An exponential runs away so fast that
# nothing beyond is supported by the data.
MAX_EXCESS = 2.0
# Added before the logarithm. It admits zeros, and keeps the small targets, which count least in a
# squared error, from deciding the fit.
_OFFSET = 0.5


class GaussianProcess(KernelLearner):
    """The posterior mean under `sidelearn._solvers.gaussian_process`. All targets share the kernel.

    Its leave-one-out predictions are a little optimistic, since the settings saw every row.

    Parameters
    ----------
    block_rows : int
        The rows that one step of the search sees. Twice as many take four times as long, and show
        weaker effects.
    rank : int or None
        The centers of a Nyström approximation. None uses one only for very many rows.
    effort : float
        Multiplies the search's number of steps.
    start : ndarray or None
        The ``log_settings_`` of a process on the same columns, from which to search.
    """

    def __init__(
        self,
        block_rows: int = 250,
        rank: int | None = None,
        effort: float = 1.0,
        start: Array | None = None,
    ) -> None:
        self.block_rows = block_rows
        self.rank = rank
        self.effort = effort
        self.start = start

    def fit(self, problem: Problem) -> Self:
        self._solve(self._tune(problem), held_out=False)
        return self

    def fit_held_out(self, problem: Problem) -> Array:
        return problem.Y - self._solve(self._tune(problem), held_out=True)

    def _tune(self, problem: Problem) -> Problem:
        """Choose the settings, and return the problem centred and in the learned metric."""
        Z, Y, weights, groups = problem
        self.origin_ = np.average(Z, axis=0, weights=weights)
        self.intercept_ = np.average(Y, axis=0, weights=weights)
        unit = np.sqrt(reference_gamma(Z, weights))
        Z = (Z - self.origin_) * unit
        Y = Y - self.intercept_
        standardized = Y * np.sqrt(Y.shape[1] * reference_gamma(Y, weights))
        rows, kept = splits.subsample(weights, _MAX_TUNING_ROWS)
        kept = kept / splits.typical_weight(kept)
        sample = Z[rows], standardized[rows], kept, take(groups, rows)
        self.log_settings_ = tune(
            *sample, block_rows=self.block_rows, effort=self.effort, start=self.start
        )
        self.factors_ = unit * self.settings.relevances
        return Problem(Z * self.settings.relevances, Y, weights, groups)

    @property
    def settings(self) -> Settings:
        return Settings.from_logs(self.log_settings_)

    def _solve(self, problem: Problem, *, held_out: bool) -> Array:
        """Set the centers and their coefficients. Return the held-out residuals, if asked for."""
        is_exact = self.rank is None and len(problem.Z) <= MAX_EXACT_ROWS
        return (self._solve_exactly if is_exact else self._solve_in_span)(problem, held_out)

    def _solve_exactly(self, problem: Problem, held_out: bool) -> Array:
        A, Y, weights, groups = problem
        factor = covariance_root(A, weights, groups, self.settings)
        self.centers_ = A
        self.dual_coef_ = cho_solve((factor, True), Y, check_finite=False)
        if not held_out:
            return np.empty(0)
        return solve_diagonal_blocks(inverse(factor), self.dual_coef_, groups)

    def _solve_in_span(self, problem: Problem, held_out: bool) -> Array:
        """Solve for the coefficients of a sample of the rows. A group's offset counts as noise."""
        A, Y, weights, groups = problem
        settings = self.settings
        noise = settings.row_noise(weights)
        if groups is not None:
            _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
            noise += settings.group * sizes[codes]
        root = 1 / np.sqrt(noise)[:, None]
        self.centers_ = A[splits.subsample(weights, self.rank or N_CENTERS)[0]]
        features = np.empty((len(A), len(self.centers_)))
        for block in self._blocks(len(A)):
            features[block] = root[block] * kernel(A[block], self.centers_, settings)
        system = features.T @ features + kernel(self.centers_, self.centers_, settings)
        system.flat[:: len(system) + 1] += 1e-14 * system.trace()  # equal centers make it singular
        factor = cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
        self.dual_coef_ = cho_solve((factor, True), features.T @ (root * Y))
        if not held_out:
            return np.empty(0)
        residuals = root * Y - features @ self.dual_coef_
        whitened = solve_triangular(factor, features.T, lower=True, overwrite_b=True).T
        return leave_out(whitened, residuals, groups) / root

    def _blocks(self, n_rows: int) -> list[slice]:
        """Cut rows into blocks whose kernels stay in the processor's cache."""
        return list(_runtime.row_blocks(n_rows, 24 * len(self.centers_), megabytes=2))

    def predict(self, Z: Array) -> Array:
        settings = self.settings
        Y = np.empty((len(Z), len(self.intercept_)))
        for block in self._blocks(len(Z)):
            A = (Z[block] - self.origin_) * self.factors_
            Y[block] = kernel(A, self.centers_, settings) @ self.dual_coef_
        return Y + self.intercept_


class OnLogScale(Learner):
    """Fits another learner to the logarithms of one target, whose mean must be about 1.

    The exponential of its prediction would estimate their geometric mean. One factor turns that
    into the mean: the one that makes the held-out predictions sum to the targets' sum.
    """

    def __init__(self, learner: LeaveOutLearner) -> None:
        self.learner = learner

    def fit(self, problem: Problem) -> Self:
        Y = problem.Y
        shifted = Y + _OFFSET
        self.limit_ = np.log(MAX_EXCESS * shifted.max())
        self.learner_ = clone(self.learner)
        held_out = self._exp(self.learner_.fit_held_out(problem._replace(Y=np.log(shifted))))
        self.factor_ = (problem.weights @ shifted) / (problem.weights @ held_out)
        return self

    def _exp(self, logs: Array) -> Array:
        return np.exp(np.minimum(logs, self.limit_))

    def predict(self, Z: Array) -> Array:
        return self.factor_ * self._exp(self.learner_.predict(Z)) - _OFFSET
