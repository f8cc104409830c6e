"""A Gaussian process with a relevance for each column, and the search for its settings.

With r the distance between two rows whose columns are multiplied by their relevances, the kernel is

    rough exp(-r) + smooth (1 + r + r^2 / 3) exp(-r) + linear x'z + 1.

The first two are Matérn 1/2 and 5/2, so the data choose how smooth the function is. Two rows of one
group also share an offset, and each row has noise in inverse proportion to its weight.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, cholesky, lapack
from scipy.spatial.distance import cdist

from sidelearn._typing import Array

_ROWS_PER_STEP = 20  # more rows can show more, and so get more steps
_STEP_RANGE = (20, 48)
_N_NEIGHBORHOODS = 6  # in a block of neighbours
_STEP_SIZE = 0.4  # in logarithms; it falls to 0 over the second half of the steps
_MIN_NOISE = 1e-6  # as a share of the kernel's diagonal, which keeps the matrix definite
# The log relevances have a Student prior. It is narrow, so that few rows leave them nearly equal,
# and has heavy tails, so that clear evidence can single out a few columns.
_PRIOR_SCALE = 0.4
_PRIOR_FREEDOM = 3
# Normal priors on the logarithms of the other fields of `Settings`, for standardised targets.
_PRIOR_MEANS = np.array([0.0, -1.5, -1.0, -1.5, -2.0, -1.0])
_PRIOR_DEVIATIONS = np.array([1.5, 2.0, 2.0, 2.0, 2.0, 2.0])


class Settings(NamedTuple):
    """The kernel's settings. Distances are measured in ``reach`` times the relevances."""

    relevances: Array
    reach: float
    rough: float
    smooth: float
    linear: float
    group: float
    noise: float

    @classmethod
    def from_logs(cls, logs: Array) -> "Settings":
        n_scalars = len(_PRIOR_MEANS)
        return cls(np.exp(logs[:-n_scalars]), *np.exp(logs[-n_scalars:]))

    def row_noise(self, weights: Array) -> Array:
        signal = self.rough + self.smooth + self.linear + self.group
        return self.noise / np.maximum(weights, 1e-100) + _MIN_NOISE * signal


def kernel(A: Array, B: Array, settings: Settings) -> Array:
    """Return the kernel between rows that are already multiplied by the relevances."""
    from sidelearn._solvers.compiled import to_kernel

    K = A @ B.T
    scales = (settings.reach, settings.rough, settings.smooth, settings.linear)
    norms = [K.diagonal().copy()] * 2 if A is B else [np.einsum("ij,ij->i", M, M) for M in (A, B)]
    to_kernel(K, *norms, scales)
    return K


def covariance_root(A: Array, weights: Array, groups: Array | None, settings: Settings) -> Array:
    """Return the lower Cholesky factor of the covariance of some rows' targets."""
    K = kernel(A, A, settings)
    K.flat[:: len(K) + 1] += settings.row_noise(weights)
    if groups is not None:
        K += settings.group * (groups[:, None] == groups)
    return cholesky(K.T, lower=True, overwrite_a=True, check_finite=False)


def inverse(factor: Array) -> Array:
    """Return the inverse of a matrix from its lower Cholesky factor, which is overwritten."""
    lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    inverse = np.add(lower, lower.T, order="C")
    np.fill_diagonal(inverse, lower.diagonal())
    return inverse


def likelihood_gradient(
    settings: Settings, Z: Array, Y: Array, weights: Array, groups: Array | None
) -> Array:
    """Return the gradient of the negative log marginal likelihood in the settings' logarithms.

    For a covariance K it is ``sum(W * dK) / 2``, where ``W = inv(K) (K - Y Y') inv(K)`` summed over
    the columns of Y.
    """
    from sidelearn._solvers.compiled import to_slopes

    A = Z * settings.relevances
    W = inverse(covariance_root(A, weights, groups, settings))
    dual = W @ Y
    W = blas.dgemm(-1.0, dual, dual, Y.shape[1], W.T, trans_b=True, overwrite_c=True).T

    by_linear = settings.linear * ((W @ A) * A).sum(axis=0)
    M = A @ A.T
    sums = to_slopes(M, M.diagonal().copy(), W, settings.reach, settings.rough, settings.smooth)
    by_distance = 2 * settings.reach**2 * (((M @ A) * A).sum(axis=0) - M.sum(axis=1) @ A**2)
    scalars = [
        by_distance.sum(),
        settings.rough * sums[0].sum(),
        settings.smooth * sums[1].sum(),
        by_linear.sum(),
        0.0 if groups is None else settings.group * W[groups[:, None] == groups].sum(),
        settings.noise * (W.diagonal() / np.maximum(weights, 1e-100)).sum(),
    ]
    return np.append(by_distance + 2 * by_linear, scalars) / 2


def tune(
    Z: Array,
    Y: Array,
    weights: Array,
    groups: Array | None,
    block_rows: int,
    effort: float = 1.0,
    start: Array | None = None,
) -> Array:
    """Return the logarithms of the most probable settings.

    Z must be centred with a total variance of 1, and Y with a mean variance of 1. ``effort``
    multiplies the number of steps, and ``start`` may hold the result for a similar problem.

    The steps of Adam (Kingma and Ba) are alike in every setting, however flat the likelihood is
    there. So it finds columns that act only together, where L-BFGS stops short. Each step sees one
    block of rows: in turn a random one, for the broad shape, and one of neighbours, for the detail.
    """
    n_columns = Z.shape[1]
    n_blocks = -(-len(Z) // block_rows)
    n_steps = int(effort * np.clip(len(Z) // _ROWS_PER_STEP, *_STEP_RANGE))
    logs = np.append(np.zeros(n_columns), _PRIOR_MEANS) if start is None else start
    mean, square = np.zeros((2, len(logs)))
    path = []
    rng = np.random.RandomState(0)
    for step in range(1, n_steps + 1):
        settings = Settings.from_logs(logs)
        if n_blocks == 1 or step % 2:
            block = np.sort(rng.permutation(len(Z))[: len(Z) // n_blocks])
        else:
            block = _neighborhoods(Z * settings.relevances, len(Z) // n_blocks, rng)
        own_groups = None if groups is None else groups[block]
        gradient = likelihood_gradient(settings, Z[block], Y[block], weights[block], own_groups)
        gradient = n_blocks * gradient + _prior_gradient(logs, n_columns)
        mean += (gradient - mean) * 0.3 / (1 - 0.7**step)
        square += (gradient**2 - square) * 0.1 / (1 - 0.9**step)
        size = _STEP_SIZE * min(1, 2 * (1 - (step - 1) / n_steps))
        # The constant in the divisor keeps a setting still whose gradient is mere noise.
        logs = logs - size * mean / (np.sqrt(square) + 0.3)
        if step == 2 * n_steps // 5 and start is None:
            logs[:n_columns] = _second_chance(logs[:n_columns])
        path.append(logs)
    return np.mean(path[-n_steps // 4 :], axis=0)


def _second_chance(log_relevances: Array) -> Array:
    """Raise the least relevances, until those columns make up to a sixth of the distances.

    The strong columns are found first, and leave the others so small that their gradients vanish.
    Weak ones can show only once the strong ones have explained their part.
    """
    return np.maximum(log_relevances, np.log(0.2 * np.exp(2 * log_relevances).mean()) / 2)


def _neighborhoods(A: Array, size: int, rng: np.random.RandomState) -> Array:
    """Return the rows that are nearest to a few random ones."""
    distances = cdist(A[rng.randint(len(A), size=_N_NEIGHBORHOODS)], A, "sqeuclidean")
    ranks = distances.astype(np.float32).argsort(axis=1, kind="stable").argsort(axis=1)
    return np.argsort(ranks.min(axis=0), kind="stable")[:size]


def _prior_gradient(logs: Array, n_columns: int) -> Array:
    relevances, scalars = np.split(logs, [n_columns])
    spread = _PRIOR_FREEDOM * _PRIOR_SCALE**2 + relevances**2
    by_scalars = (scalars - _PRIOR_MEANS) / _PRIOR_DEVIATIONS**2
    return np.append((_PRIOR_FREEDOM + 1) * relevances / spread, by_scalars)
