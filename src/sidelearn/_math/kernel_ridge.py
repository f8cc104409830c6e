"""Kernel ridge regression with ridge 1 / C: solutions, and held-out residuals for many C."""

from collections.abc import Iterator

import numpy as np

from sidelearn._math.kernels import nystrom_basis, rbf, squared_distances
from sidelearn._math.linalg import solve_definite
from sidelearn._math.ridge import kernel_path
from sidelearn._runtime.memory import row_blocks
from sidelearn._typing import Array, Splits

_MIN_RIDGE = 1e-14  # as a share of the kernel's trace
_MAX_RIDGE = 1e100  # for a row whose weight is next to nothing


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
    """
    from sidelearn._math.tridiagonal import tridiagonalize, whiten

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
            residuals[k] = solve_definite(rows.T @ rows, rows.T @ targets)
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
        coef[:, Cs == C] = solve_definite(system, Y[:, Cs == C])
    return coef


def solve_nystrom(
    K: Array, centers: Array, gamma: float, X: Array, Y: Array, weights: Array, Cs: Array
) -> Array:
    """Solve the ridge problem on all rows within the span of the centers, whose kernel is K."""
    basis = nystrom_basis(K, 1e-10)
    gram = np.zeros((basis.shape[1], basis.shape[1]))
    moments = np.zeros((basis.shape[1], Y.shape[1]))
    for block in row_blocks(X.shape[0], 24 * len(K)):
        root = np.sqrt(weights[block])[:, None]
        features = root * (rbf(squared_distances(X[block], centers), gamma) @ basis)
        gram += features.T @ features
        moments += features.T @ (root * Y[block])
    return basis @ solve_exact(gram, moments, np.ones(len(gram)), Cs)
