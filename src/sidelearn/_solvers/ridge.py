"""Ridge regression for several C at once, with held-out predictions in closed form.

For features H, targets T and row weights w, the problem is::

    minimize  |B|² / 2 + C sum_i w_i |h_i B - t_i|² / 2

One eigendecomposition, of H'WH (`primal_path`) or of the kernel HH' (`kernel_path`), solves it for
every C, and gives the hat matrix as ``S = F diag(gains) F'``. If r holds the residuals of the fit
to all rows, then those of a group of rows g, by the fit without that group, are::

    inv(I - S[g, g]) r[g]

`solve_by_group` is that step, for every linear smoother in the library. For single rows it is the
usual leave-one-out formula. `held_out_residuals` extends it to the splits of a cross-validation.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_solve, cholesky, solve_triangular

from sidelearn._runtime import row_blocks
from sidelearn._solvers import arrays, kernels
from sidelearn._typing import Array, Splits

_MIN_SLACK = 1e-12  # of a row that its own target decides

_FEW_PARTS = 6  # the mean of so few squares is half its expectation one time in five

_MIN_RIDGE = 1e-14  # as a share of the kernel's trace
_MAX_RIDGE = 1e100  # for a row whose weight is next to nothing


def solve_by_group(
    factors: Array, gains: Array, values: Array, groups: Array | None, *, from_identity: bool
) -> Array:
    """Return ``inv(M[g, g]) @ values[k, g]`` for each row k of ``gains`` and each group g.

    M is ``factors @ diag(gains[k]) @ factors.T``, or with ``from_identity`` I less that. Without
    ``groups``, each row is a group. ``values`` has the shape (len(gains), rows, targets).
    """
    diagonals = gains @ (factors**2).T
    if from_identity:
        diagonals = np.maximum(1 - diagonals, _MIN_SLACK)
    solved = values / diagonals[:, :, None]
    for members in _groups_by_size(groups):
        blocks = factors[members].astype(np.float64, copy=False)
        identity = np.eye(members.shape[1])
        for k, gain in enumerate(gains):
            matrices = (blocks * gain) @ blocks.transpose(0, 2, 1)
            if from_identity:
                matrices = identity - matrices
            matrices += _MIN_SLACK * np.abs(matrices).max() * identity
            solved[k, members] = np.linalg.solve(matrices, values[k, members])
    return solved


def leave_out(factors: Array, residuals: Array, groups: Array | None) -> Array:
    """Return each row's residuals without its group, if the hat matrix is factors @ factors.T."""
    gains = np.ones((1, factors.shape[1]))
    return solve_by_group(factors, gains, residuals[None], groups, from_identity=True)[0]


def solve_diagonal_blocks(M: Array, values: Array, groups: Array | None) -> Array:
    """Return ``inv(M[g, g]) @ values[g]`` for each group g, for a matrix that is at hand."""
    solved = values / M.diagonal()[:, None]
    for members in _groups_by_size(groups):
        solved[members] = np.linalg.solve(M[members[:, :, None], members[:, None]], values[members])
    return solved


def _groups_by_size(groups: Array | None) -> Iterator[Array]:
    """Yield for each size above 1 the (groups, size) array of row numbers."""
    if groups is None:
        return
    _, codes, counts = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(codes, kind="stable")
    sizes = counts[codes[order]]
    for size in np.unique(sizes[sizes > 1]):
        yield order[sizes == size].reshape(-1, size)


class RidgePath(NamedTuple):
    """Solutions, indexed first by C."""

    coef: Array  # (C, features, targets)
    held_out: Array  # (C, rows, targets): each row's prediction by the fit without it
    freedom: Array  # (C,): the trace of the hat matrix
    inflation: Array  # (C,): a factor on the held-out error, from `error_inflation`


def error_inflation(values: Array, ridges: Array, n_rows: int) -> Array:
    """Return by ridge a factor on the leave-one-out error, where that may be small by chance.

    The held-out residuals are the targets' parts along the eigenvectors, each scaled by
    ``ridge / (value + ridge)``. Where a fit just interpolates, as with as many columns as rows, a
    few parts make up all of them, and their error is as uncertain as that of a few rows.
    """
    squares = (ridges[:, None] / (values + ridges[:, None])) ** 2
    n_unfitted = max(n_rows - len(values), 0)
    n_parts = (squares.sum(axis=1) + n_unfitted) ** 2 / ((squares**2).sum(axis=1) + n_unfitted)
    return 1 + (_FEW_PARTS / n_parts) ** 2


def default_Cs(variation: float, single_precision: bool = False) -> Array:
    """Return a grid of C for features whose weighted squared deviations sum to ``variation``.

    It ends where the ridge would sink below the rounding error of H'H.
    """
    return 10.0 ** np.arange(-1, 7.1 if single_precision else 10.1, 0.5) / (variation or 1.0)


def variation(H: Array, weights: Array) -> float:
    return float(weights @ ((H - np.average(H, axis=0, weights=weights)) ** 2).sum(axis=1))


def ridge_path(
    H: Array, T: Array, weights: Array, Cs: Array, groups: Array | None = None
) -> RidgePath:
    """Solve the smaller of the primal and dual forms.

    Weights must be positive. Rows of one of the ``groups`` are held out together.
    """
    if len(H) <= H.shape[1]:
        path = kernel_path(H @ H.T, T, weights, Cs, groups)
        return path._replace(coef=H.T @ path.coef)
    root = np.sqrt(weights)[:, None]
    A = root * H
    return primal_path(A.T @ A, A.T @ (root * T), H, T, weights, Cs, groups)


def kernel_path(
    K: Array, T: Array, weights: Array, Cs: Array, groups: Array | None = None
) -> RidgePath:
    """Solve the dual form, from the kernel ``K = H H'``. The predictions are ``K @ coef``."""
    root = np.sqrt(weights)[:, None]
    values, vectors = arrays.eigh(root * K * root.T)
    values = np.maximum(values, 0)
    shrink = arrays.shrinkage(values, Cs)
    dual = vectors @ (shrink[:, :, None] * (vectors.T @ (root * T)))
    residuals = solve_by_group(vectors, shrink, dual, groups, from_identity=False) / root
    inflation = error_inflation(values, 1 / Cs, len(K))
    return RidgePath(root * dual, T - residuals, shrink @ values, inflation)


def primal_path(
    gram: Array, moments: Array, H: Array, T: Array, weights: Array, Cs: Array, groups: Array | None
) -> RidgePath:
    """Solve from H'WH and H'WT over all rows. ``H``, ``T`` and ``weights`` are some of them."""
    solve = _by_cholesky if len(Cs) == 1 else by_spectrum
    try:
        coef, factors, gains, freedom = solve(gram, moments, H, Cs)
    except LinAlgError:  # the ridge is below the rounding error of the Gram matrix
        coef, factors, gains, freedom = by_spectrum(gram, moments, H, Cs)
    root = np.sqrt(weights)[:, None]
    factors *= root
    residuals = solve_by_group(factors, gains, root * (T - H @ coef), groups, from_identity=True)
    values = np.maximum(1 / gains[-1].astype(float) - 1 / Cs[-1], 0)  # the eigenvalues
    return RidgePath(coef, T - residuals / root, freedom, error_inflation(values, 1 / Cs, len(H)))


def _by_cholesky(gram: Array, moments: Array, H: Array, Cs: Array) -> tuple[Array, ...]:
    """Return what `by_spectrum` does, for one C. Nothing is compared, so the freedom is 0."""
    system = gram.copy()
    system.flat[:: len(gram) + 1] += 1 / Cs[0]
    factor = cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
    whitened = solve_triangular(factor.astype(H.dtype), H.T, lower=True, check_finite=False)
    gains = np.ones((1, len(gram)), dtype=H.dtype)
    return cho_solve((factor, True), moments)[None], whitened.T, gains, np.zeros(1)


def by_spectrum(gram: Array, moments: Array, H: Array, Cs: Array) -> tuple[Array, ...]:
    """Return by C the coefficients; F and g by C; and by C the degrees of freedom.

    ``F diag(g) F'`` is ``H inv(gram + I / C) H'``.
    """
    values, vectors = arrays.eigh(gram)
    # A Gram matrix has no negative eigenvalue, so one that is found shows the size of the rounding
    # error. No eigenvalue is known to be smaller than that size.
    rounding = max(-values[0], 0.0)
    values = np.maximum(values, rounding)
    shrink = arrays.shrinkage(values, Cs)
    coef = vectors @ (shrink[:, :, None] * (vectors.T @ moments))
    return coef, H @ vectors, shrink, shrink @ values


def held_out_error(held_out: Array, T: Array, weights: Array) -> Array:
    """Return by C the held-out squared error, as a share of each target's variance, averaged."""
    variance = np.average((T - np.average(T, axis=0, weights=weights)) ** 2, 0, weights)
    errors = np.average((held_out - T) ** 2, axis=1, weights=weights)
    return (errors / np.where(variance > 0, variance, np.inf)).mean(axis=1)


def least_error(errors: Array) -> int:
    """Return the position of the best of rising Cs. A constant target needs no ridge."""
    return int(errors.argmin()) if errors.any() else -1


def held_out_residuals(
    K: Array, Y: Array, weights: Array, Cs: Array, splits: Splits | None
) -> Iterator[tuple[Array, Array]]:
    """Yield test rows and their residuals by C, row and target; leave-one-out with no splits."""
    if splits is None:
        with_ones = np.column_stack([Y, np.ones(len(Y))])
        residuals = with_ones - kernel_path(K, with_ones, weights, Cs).held_out
        # The targets were centred on a mean that includes the row left out: take its part back.
        shift = Y * (weights / np.maximum(weights.sum() - weights, 1e-300))[:, None]
        yield np.arange(len(Y)), residuals[..., :-1] + residuals[..., -1:] * shift
        return
    everyone = np.arange(len(Y))
    if all(np.array_equal(np.sort(np.append(*split)), everyone) for split in splits):
        yield from _residuals_of_folds(K, Y, weights, Cs, splits)
        return
    for train, test in splits:
        centered = Y - np.average(Y[train], axis=0, weights=weights[train])
        dual = kernel_path(K[np.ix_(train, train)], centered[train], weights[train], Cs).coef
        yield test, centered[test] - K[np.ix_(test, train)] @ dual


def _residuals_of_folds(
    K: Array, Y: Array, weights: Array, Cs: Array, splits: Splits
) -> Iterator[tuple[Array, Array]]:
    """Yield the same from one decomposition, for splits that train on all other rows.

    With G the inverse of the whole system, the residuals of rows t are inv(G[t, t]) (G Y)[t].
    A tridiagonal form takes the place of the eigenvectors, since it costs less to compute.
    """
    from sidelearn._solvers.compiled import tridiagonalize, whiten

    root = np.sqrt(weights)[:, None]
    diagonal, below, Q = tridiagonalize(root * K * root.T)
    Q *= root
    ridges = np.maximum(1 / Cs, _MIN_RIDGE * diagonal.sum())
    for train, test in splits:
        centered = Y - np.average(Y[train], axis=0, weights=weights[train])
        columns = np.ascontiguousarray(np.hstack([Q[test].T, Q.T @ centered]))
        whitened = np.empty_like(columns)  # its inner products are entries of G and of G Y
        rows, targets = np.hsplit(whitened, [len(test)])
        residuals = np.empty((len(Cs), len(test), Y.shape[1]))
        for k, ridge in enumerate(ridges):
            whiten(diagonal, below, ridge, columns, whitened)
            residuals[k] = arrays.solve_definite(rows.T @ rows, rows.T @ targets)
        yield test, residuals


def solve_exact(K: Array, Y: Array, weights: Array, Cs: Array) -> Array:
    """Solve ``(K + diag(1 / (C weights))) coef = Y``, with a C for each column of Y."""
    coef = np.empty_like(Y)
    floor = _MIN_RIDGE * K.trace()  # equal rows make K singular, and a smaller ridge is lost in it
    for C in np.unique(Cs):
        with np.errstate(over="ignore", divide="ignore"):
            ridges = np.clip(1 / (C * weights), floor, _MAX_RIDGE)
        system = K.copy()
        system.flat[:: len(K) + 1] += ridges
        coef[:, Cs == C] = arrays.solve_definite(system, Y[:, Cs == C])
    return coef


def solve_nystrom(
    K: Array, centers: Array, gamma: float, X: Array, Y: Array, weights: Array, Cs: Array
) -> Array:
    """Solve the ridge problem on all rows within the span of the centers, whose kernel is K."""
    basis = kernels.nystrom_basis(K, 1e-10)
    gram = np.zeros((basis.shape[1], basis.shape[1]))
    moments = np.zeros((basis.shape[1], Y.shape[1]))
    for block in row_blocks(X.shape[0], 24 * len(K)):
        root = np.sqrt(weights[block])[:, None]
        features = root * (kernels.rbf(kernels.squared_distances(X[block], centers), gamma) @ basis)
        gram += features.T @ features
        moments += features.T @ (root * Y[block])
    return basis @ solve_exact(gram, moments, np.ones(len(gram)), Cs)
