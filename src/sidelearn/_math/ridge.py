"""Ridge regression for several C at once, with leave-one-out predictions in closed form.

The problem is to minimise ``|B|^2 / 2 + C sum_i w_i |h_i B - t_i|^2 / 2``.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_solve, cholesky, solve_triangular

from sidelearn._math.leave_out import solve_by_group
from sidelearn._math.linalg import eigh, shrinkage
from sidelearn._typing import Array

_FEW_PARTS = 6  # the mean of so few squares is half its expectation one time in five


class RidgePath(NamedTuple):
    """Solutions, indexed first by C."""

    coef: Array  # (C, features, targets)
    held_out: Array  # (C, rows, targets): each row's prediction by the fit without it
    freedom: Array  # (C,): the trace of the hat matrix
    doubt: Array  # (C,): a factor on the held-out error, from `chance_factor`


def chance_factor(values: Array, ridges: Array, n_rows: int) -> Array:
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
    H: Array, T: Array, weights: Array, Cs: Array, units: Array | None = None
) -> RidgePath:
    """Solve the smaller of the primal and dual forms.

    Weights must be positive. Rows of one of the ``units`` are held out together.
    """
    if len(H) <= H.shape[1]:
        path = kernel_path(H @ H.T, T, weights, Cs, units)
        return path._replace(coef=H.T @ path.coef)
    root = np.sqrt(weights)[:, None]
    A = root * H
    return primal_path(A.T @ A, A.T @ (root * T), H, T, weights, Cs, units)


def kernel_path(
    K: Array, T: Array, weights: Array, Cs: Array, units: Array | None = None
) -> RidgePath:
    """Solve the dual form, from the kernel ``K = H H'``. The predictions are ``K @ coef``."""
    root = np.sqrt(weights)[:, None]
    values, vectors = eigh(root * K * root.T)
    values = np.maximum(values, 0)
    shrink = shrinkage(values, Cs)
    dual = vectors @ (shrink[:, :, None] * (vectors.T @ (root * T)))
    residuals = solve_by_group(vectors, shrink, dual, units, from_identity=False) / root
    return RidgePath(
        root * dual, T - residuals, shrink @ values, chance_factor(values, 1 / Cs, len(K))
    )


def primal_path(
    gram: Array,
    moments: Array,
    H: Array,
    T: Array,
    weights: Array,
    Cs: Array,
    units: Array | None = None,
) -> RidgePath:
    """Solve from H'WH and H'WT over all rows. ``H``, ``T`` and ``weights`` are some of them."""
    solve = _by_cholesky if len(Cs) == 1 else by_spectrum
    try:
        coef, factors, gains, freedom = solve(gram, moments, H, Cs)
    except LinAlgError:  # the ridge is below the rounding error of the Gram matrix
        coef, factors, gains, freedom = by_spectrum(gram, moments, H, Cs)
    root = np.sqrt(weights)[:, None]
    factors *= root
    residuals = solve_by_group(factors, gains, root * (T - H @ coef), units, from_identity=True)
    values = np.maximum(1 / gains[-1].astype(float) - 1 / Cs[-1], 0)  # the eigenvalues
    return RidgePath(coef, T - residuals / root, freedom, chance_factor(values, 1 / Cs, len(H)))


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
    values, vectors = eigh(gram)
    # A Gram matrix has no negative eigenvalue, so one that is found shows the size of the rounding
    # error. No eigenvalue is known to be smaller than that size.
    rounding = max(-values[0], 0.0)
    values = np.maximum(values, rounding)
    shrink = shrinkage(values, Cs)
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
