"""A Gaussian process with a relevance for each column, and the search for its settings.

With r the distance between two rows whose columns are multiplied by their relevances, the kernel is

    rough exp(-r) + smooth (1 + r + r^2 / 3) exp(-r) + linear x'z + 1.

The first two are Matérn 1/2 and 5/2, so the data choose how smooth the function is. Two rows of one
group also share an offset, and each row has noise in inverse proportion to its weight.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, cholesky, lapack
from scipy.spatial.distance import cdist

from sidelearn._solvers.arrays import add_to_diagonal, take
from sidelearn._typing import Array

_MIN_NOISE = 1e-6  # as a share of the kernel's diagonal, which keeps the matrix definite
_MIN_WEIGHT = 1e-100  # of a row, whose noise must stay finite

# The log relevances have a Student prior. It is narrow, so that few rows leave them nearly equal,
# and has heavy tails, so that clear evidence can single out a few columns.
_PRIOR_SCALE = 0.4
_PRIOR_FREEDOM = 3
# Normal priors on the logarithms of the other fields of `Settings`, for standardised targets.
_PRIOR_MEANS = np.array([0.0, -1.5, -1.0, -1.5, -2.0, -1.0])
_PRIOR_DEVIATIONS = np.array([1.5, 2.0, 2.0, 2.0, 2.0, 2.0])

_ROWS_PER_STEP = 20  # more rows can show more, and so get more steps
_MIN_STEPS = 20
_MAX_STEPS = 48
_STEP_SIZE = 0.4  # in logarithms; it falls to 0 over the second half of the steps
_GRADIENT_NOISE = 0.3  # Adam's epsilon, which keeps a setting still whose gradient is mere noise
_N_NEIGHBORHOODS = 6  # in a block of neighbours
_SECOND_CHANCE = 0.2  # of the mean squared relevance, to which smaller ones are raised once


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
        """Read the settings from one vector of their logarithms, in the order of the fields."""
        n_columns = len(logs) - len(_PRIOR_MEANS)
        relevances = np.exp(logs[:n_columns])
        scalars = np.exp(logs[n_columns:])
        return cls(relevances, *scalars)

    def row_noise(self, weights: Array) -> Array:
        """Return the variance of each row's noise."""
        signal = self.rough + self.smooth + self.linear + self.group
        return self.noise / np.maximum(weights, _MIN_WEIGHT) + _MIN_NOISE * signal


def kernel(A: Array, B: Array, settings: Settings) -> Array:
    """Return the kernel between rows that are already multiplied by the relevances."""
    from sidelearn._solvers.compiled import to_kernel

    K = A @ B.T
    if A is B:
        row_norms = column_norms = K.diagonal().copy()
    else:
        row_norms = np.einsum("ij,ij->i", A, A)
        column_norms = np.einsum("ij,ij->i", B, B)

    to_kernel(
        K,
        row_norms,
        column_norms,
        settings.reach,
        settings.rough,
        settings.smooth,
        settings.linear,
    )
    return K


def covariance_root(A: Array, weights: Array, groups: Array | None, settings: Settings) -> Array:
    """Return the lower Cholesky factor of the covariance of some rows' targets."""
    K = kernel(A, A, settings)
    add_to_diagonal(K, settings.row_noise(weights))
    if groups is not None:
        same_group = groups[:, None] == groups
        K += settings.group * same_group
    return cholesky(K.T, lower=True, overwrite_a=True, check_finite=False)


def inverse(factor: Array) -> Array:
    """Return the inverse of a matrix from its lower Cholesky factor, which is overwritten."""
    lower, _ = lapack.dpotri(factor, lower=True, overwrite_c=True)
    whole = np.add(lower, lower.T, order="C")
    np.fill_diagonal(whole, lower.diagonal())
    return whole


def likelihood_gradient(
    settings: Settings,
    Z: Array,
    Y: Array,
    weights: Array,
    groups: Array | None,
) -> Array:
    """Return the gradient of the negative log marginal likelihood in the settings' logarithms.

    For a covariance K it is ``sum(W * dK) / 2``, where ``W = inv(K) (K - Y Y') inv(K)`` summed over
    the columns of Y.
    """
    from sidelearn._solvers.compiled import to_slopes

    A = Z * settings.relevances
    precision = inverse(covariance_root(A, weights, groups, settings))
    dual = precision @ Y

    # W = n_targets * precision - dual @ dual.T, in the memory of the precision.
    W = blas.dgemm(
        alpha=-1.0,
        a=dual,
        b=dual,
        beta=Y.shape[1],
        c=precision.T,
        trans_b=True,
        overwrite_c=True,
    ).T

    # A column's relevance acts through the linear term, and through the distances.
    by_linear = settings.linear * ((W @ A) * A).sum(axis=0)
    slopes = A @ A.T
    norms = slopes.diagonal().copy()
    by_rough, by_smooth = to_slopes(
        slopes,
        norms,
        W,
        settings.reach,
        settings.rough,
        settings.smooth,
    )
    cross_terms = ((slopes @ A) * A).sum(axis=0)
    square_terms = slopes.sum(axis=1) @ A**2
    by_distance = 2 * settings.reach**2 * (cross_terms - square_terms)

    by_group = 0.0
    if groups is not None:
        by_group = W[groups[:, None] == groups].sum()
    by_noise = W.diagonal() / np.maximum(weights, _MIN_WEIGHT)

    of_relevances = by_distance + 2 * by_linear
    of_scalars = [
        by_distance.sum(),
        settings.rough * by_rough.sum(),
        settings.smooth * by_smooth.sum(),
        by_linear.sum(),
        settings.group * by_group,
        settings.noise * by_noise.sum(),
    ]
    return np.append(of_relevances, of_scalars) / 2


def _prior_gradient(logs: Array, n_columns: int) -> Array:
    """Return the gradient of the negative log prior."""
    relevances = logs[:n_columns]
    spread = _PRIOR_FREEDOM * _PRIOR_SCALE**2 + relevances**2
    of_relevances = (_PRIOR_FREEDOM + 1) * relevances / spread

    of_scalars = (logs[n_columns:] - _PRIOR_MEANS) / _PRIOR_DEVIATIONS**2
    return np.append(of_relevances, of_scalars)


def tune(
    Z: Array,
    Y: Array,
    weights: Array,
    groups: Array | None,
    *,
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
    n_rows, n_columns = Z.shape
    n_blocks = math.ceil(n_rows / block_rows)
    block_size = n_rows // n_blocks
    n_steps = int(effort * np.clip(n_rows // _ROWS_PER_STEP, _MIN_STEPS, _MAX_STEPS))
    second_chance_step = 2 * n_steps // 5

    logs = np.append(np.zeros(n_columns), _PRIOR_MEANS)
    if start is not None:
        logs = start

    adam = _Adam(len(logs), n_steps)
    rng = np.random.RandomState(0)
    path = []
    for step in range(1, n_steps + 1):
        settings = Settings.from_logs(logs)
        if n_blocks == 1 or step % 2 == 1:
            block = np.sort(rng.permutation(n_rows)[:block_size])
        else:
            block = _neighborhoods(Z * settings.relevances, block_size, rng)

        of_block = likelihood_gradient(
            settings,
            Z[block],
            Y[block],
            weights[block],
            take(groups, block),
        )
        gradient = n_blocks * of_block + _prior_gradient(logs, n_columns)
        logs = logs - adam.move(gradient, step)

        if step == second_chance_step and start is None:
            logs[:n_columns] = _second_chance(logs[:n_columns])
        path.append(logs)

    # The mean over the last quarter of the steps evens out the differences between blocks.
    n_averaged = math.ceil(n_steps / 4)
    return np.mean(path[-n_averaged:], axis=0)


class _Adam:
    """Running means of the gradient and its square. With so few steps, their memory is short."""

    def __init__(self, n_settings: int, n_steps: int) -> None:
        self.n_steps = n_steps
        self.mean = np.zeros(n_settings)
        self.square = np.zeros(n_settings)

    def move(self, gradient: Array, step: int) -> Array:
        """Take in the gradient of a step, counted from 1, and return what to subtract."""
        self.mean += (gradient - self.mean) * 0.3 / (1 - 0.7**step)
        self.square += (gradient**2 - self.square) * 0.1 / (1 - 0.9**step)

        remaining = 1 - (step - 1) / self.n_steps
        size = _STEP_SIZE * min(1, 2 * remaining)
        return size * self.mean / (np.sqrt(self.square) + _GRADIENT_NOISE)


def _second_chance(log_relevances: Array) -> Array:
    """Raise the least relevances, until those columns make up to a sixth of the distances.

    The strong columns are found first, and leave the others so small that their gradients vanish.
    Weak ones can show only once the strong ones have explained their part.
    """
    mean_square = np.exp(2 * log_relevances).mean()
    floor = np.log(_SECOND_CHANCE * mean_square) / 2
    return np.maximum(log_relevances, floor)


def _neighborhoods(A: Array, size: int, rng: np.random.RandomState) -> Array:
    """Return the rows that are nearest to a few random ones."""
    centers = A[rng.randint(len(A), size=_N_NEIGHBORHOODS)]
    # In single precision, distances that differ only by rounding are tied.
    distances = cdist(centers, A, "sqeuclidean").astype(np.float32)

    nearest = distances.argsort(axis=1, kind="stable")
    ranks = np.empty_like(nearest)
    np.put_along_axis(ranks, nearest, np.arange(len(A)), axis=1)

    best_ranks = ranks.min(axis=0)
    return np.argsort(best_ranks, kind="stable")[:size]
