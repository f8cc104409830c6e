"""Gaussian process regression that learns how relevant each column is, also on a log scale."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from sklearn.base import clone

from sidelearn import _runtime
from sidelearn._learners.base import KernelLearner, Learner, LeaveOutLearner, Problem
from sidelearn._solvers.arrays import add_to_diagonal, take
from sidelearn._solvers.gaussian_process import Settings, covariance_root, inverse, kernel, tune
from sidelearn._solvers.kernels import reference_gamma
from sidelearn._solvers.ridge import leave_out, solve_diagonal_blocks
from sidelearn._splitting import splits
from sidelearn._typing import Array

_MAX_TUNING_ROWS = 3000  # about as many as the search's steps can visit twice
MAX_EXACT_ROWS = 2000  # beyond, the fit is a Nyström approximation, linear in the rows
N_CENTERS = 1200  # of that approximation, which then costs what the largest exact fit does
_JITTER = 1e-14  # of the trace of its system, which equal centers make singular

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

    @property
    def settings(self) -> Settings:
        return Settings.from_logs(self.log_settings_)

    def fit(self, problem: Problem) -> Self:
        scaled = self._tune(problem)
        if self._is_exact(scaled):
            self._solve_exactly(scaled)
        else:
            self._solve_in_span(scaled)
        return self

    def fit_held_out(self, problem: Problem) -> Array:
        scaled = self._tune(problem)
        if self._is_exact(scaled):
            factor = self._solve_exactly(scaled)
            residuals = solve_diagonal_blocks(inverse(factor), self.dual_coef_, scaled.groups)
            return problem.Y - residuals

        root, features, factor = self._solve_in_span(scaled)
        residuals = root * scaled.Y - features @ self.dual_coef_
        whitened = solve_triangular(factor, features.T, lower=True, overwrite_b=True).T
        return problem.Y - leave_out(whitened, residuals, scaled.groups) / root

    def predict(self, Z: Array) -> Array:
        settings = self.settings
        Y = np.empty((len(Z), len(self.intercept_)))
        for block in self._blocks(len(Z)):
            A = (Z[block] - self.origin_) * self.factors_
            Y[block] = kernel(A, self.centers_, settings) @ self.dual_coef_
        return Y + self.intercept_

    def _tune(self, problem: Problem) -> Problem:
        """Choose the settings, and return the problem centred and in the learned metric."""
        Z, Y, weights, groups = problem
        self.origin_, self.intercept_ = problem.means()
        unit = np.sqrt(reference_gamma(Z, weights))
        Z = (Z - self.origin_) * unit
        Y = Y - self.intercept_

        standardized = Y * np.sqrt(Y.shape[1] * reference_gamma(Y, weights))
        sample, sample_weights = splits.subsample(weights, _MAX_TUNING_ROWS)
        self.log_settings_ = tune(
            Z[sample],
            standardized[sample],
            sample_weights / splits.typical_weight(sample_weights),
            take(groups, sample),
            block_rows=self.block_rows,
            effort=self.effort,
            start=self.start,
        )

        relevances = self.settings.relevances
        self.factors_ = unit * relevances
        return Problem(Z * relevances, Y, weights, groups)

    def _is_exact(self, problem: Problem) -> bool:
        return self.rank is None and len(problem.Z) <= MAX_EXACT_ROWS

    def _solve_exactly(self, problem: Problem) -> Array:
        """Give each row a coefficient. Return the Cholesky factor of the targets' covariance."""
        A, Y, weights, groups = problem
        factor = covariance_root(A, weights, groups, self.settings)

        self.centers_ = A
        self.dual_coef_ = cho_solve((factor, True), Y, check_finite=False)
        return factor

    def _solve_in_span(self, problem: Problem) -> tuple[Array, Array, Array]:
        """Give coefficients to a sample of the rows, by ridge regression on their kernels.

        Return that regression's row scales, scaled features, and Cholesky factor.
        """
        A, Y, weights, groups = problem
        settings = self.settings
        sample, _ = splits.subsample(weights, self.rank or N_CENTERS)
        self.centers_ = A[sample]

        noise = settings.row_noise(weights)
        if groups is not None:  # a group's offset counts as noise
            _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
            noise += settings.group * sizes[codes]
        root = 1 / np.sqrt(noise)[:, None]

        features = np.empty((len(A), len(sample)))
        for block in self._blocks(len(A)):
            features[block] = root[block] * kernel(A[block], self.centers_, settings)

        system = features.T @ features + kernel(self.centers_, self.centers_, settings)
        add_to_diagonal(system, _JITTER * system.trace())
        factor = cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
        self.dual_coef_ = cho_solve((factor, True), features.T @ (root * Y))
        return root, features, factor

    def _blocks(self, n_rows: int) -> Iterator[slice]:
        """Cut rows into blocks whose kernels stay in the processor's cache."""
        return _runtime.row_blocks(n_rows, 24 * len(self.centers_), megabytes=2)


class OnLogScale(Learner):
    """Fits another learner to the logarithms of one target, whose mean must be about 1.

    The exponential of its prediction would estimate their geometric mean. One factor turns that
    into the mean: the one that makes the held-out predictions sum to the targets' sum.
    """

    def __init__(self, learner: LeaveOutLearner) -> None:
        self.learner = learner

    def fit(self, problem: Problem) -> Self:
        shifted = problem.Y + _OFFSET
        self.limit_ = np.log(MAX_EXCESS * shifted.max())

        self.learner_ = clone(self.learner)
        held_out_logs = self.learner_.fit_held_out(problem._replace(Y=np.log(shifted)))

        observed_sum = problem.weights @ shifted
        predicted_sum = problem.weights @ self._exp(held_out_logs)
        self.factor_ = observed_sum / predicted_sum
        return self

    def predict(self, Z: Array) -> Array:
        logs = self.learner_.predict(Z)
        return self.factor_ * self._exp(logs) - _OFFSET

    def _exp(self, logs: Array) -> Array:
        return np.exp(np.minimum(logs, self.limit_))
