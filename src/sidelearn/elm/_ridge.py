"""Ridge regression for several C at once, with leave-one-out predictions in closed form.

The problem is to minimise ``|B|^2 / 2 + C sum_i w_i |h_i B - t_i|^2 / 2``.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_solve, cholesky, solve_triangular

from sidelearn._math.linalg import eigh
from sidelearn._typing import Array


class RidgePath(NamedTuple):
    """Solutions, indexed first by C."""

    coef: Array  # (C, units, targets)
    held_out: Array  # (C, rows, targets): each row's prediction by the fit without it
    freedom: Array  # (C,): the trace of the hat matrix


def default_Cs(variation: float, single_precision: bool = False) -> Array:
    """Return a grid of C for features whose weighted squared deviations sum to ``variation``.

    It ends where the ridge would sink below the rounding error of H'H.
    """
    return 10.0 ** np.arange(-1, 7.1 if single_precision else 10.1, 0.5) / (variation or 1.0)


def variation(H: Array, weights: Array) -> float:
    return float(weights @ ((H - np.average(H, axis=0, weights=weights)) ** 2).sum(axis=1))


def ridge_path(H: Array, T: Array, weights: Array, Cs: Array) -> RidgePath:
    """Solve the smaller of the primal and dual forms. Weights must be positive."""
    root = np.sqrt(weights)[:, None]
    A = root * H
    if len(H) > H.shape[1]:
        return primal_path(A.T @ A, A.T @ (root * T), H, T, weights, Cs)
    values, vectors = eigh(A @ A.T)
    values = np.maximum(values, 0)
    shrink = 1 / (values + 1 / Cs[:, None])
    dual = vectors @ (shrink[:, :, None] * (vectors.T @ (root * T)))
    residuals = dual / root / (shrink @ (vectors**2).T)[:, :, None]
    return RidgePath(A.T @ dual, T - residuals, shrink @ values)


def primal_path(
    gram: Array, moments: Array, H: Array, T: Array, weights: Array, Cs: Array
) -> RidgePath:
    """Solve from H'WH and H'WT over all rows. ``H``, ``T`` and ``weights`` are some of them."""
    try:
        coef, spread, freedom = (_by_cholesky if len(Cs) == 1 else _by_spectrum)(
            gram, moments, H, Cs
        )
    except LinAlgError:  # the ridge is below the rounding error of the Gram matrix
        coef, spread, freedom = _by_spectrum(gram, moments, H, Cs)
    slack = np.maximum(1 - weights * spread, 1e-12)
    return RidgePath(coef, T - (T - H @ coef) / slack[:, :, None], freedom)


def _by_cholesky(gram: Array, moments: Array, H: Array, Cs: Array) -> tuple[Array, Array, Array]:
    """As `_by_spectrum` for one C, which needs no comparing, and so no degrees of freedom."""
    system = gram.copy()
    system.flat[:: len(gram) + 1] += 1 / Cs[0]
    factor = cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
    whitened = solve_triangular(factor.astype(H.dtype), H.T, lower=True, check_finite=False)
    spread = np.einsum("ij,ij->j", whitened, whitened)
    return cho_solve((factor, True), moments)[None], spread[None], np.zeros(1)


def _by_spectrum(gram: Array, moments: Array, H: Array, Cs: Array) -> tuple[Array, Array, Array]:
    """Return by C the coefficients, each ``h inv(gram + I / C) h'``, and the degrees of freedom."""
    values, vectors = eigh(gram)
    values = np.maximum(values, -values[0] * (values[0] < 0))  # a negative one measures rounding
    shrink = 1 / (values + 1 / Cs[:, None])
    coef = vectors @ (shrink[:, :, None] * (vectors.T @ moments))
    return coef, shrink @ ((H @ vectors) ** 2).T, shrink @ values


def held_out_error(held_out: Array, T: Array, weights: Array) -> Array:
    """Return by C the held-out squared error, as a share of each target's variance, averaged."""
    variance = np.average((T - np.average(T, axis=0, weights=weights)) ** 2, 0, weights)
    errors = np.average((held_out - T) ** 2, axis=1, weights=weights)
    return (errors / np.where(variance > 0, variance, np.inf)).mean(axis=1)


def least_error(errors: Array) -> int:
    """Return the position of the best of rising Cs. A constant target needs no ridge."""
    return int(errors.argmin()) if errors.any() else -1
