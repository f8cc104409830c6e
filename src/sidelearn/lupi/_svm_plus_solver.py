"""The two SVM+ duals, each cast as a problem for the SMO solver.

K is the kernel of the standard features, P that of the privileged ones, y holds +1 and -1,
``costs`` is C times each row's weight, and g is the penalty on the correcting function.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sidelearn._runtime import row_blocks
from sidelearn._solvers.arrays import MAX_CHOLESKY_ROWS, lower_root
from sidelearn._typing import Array
from sidelearn.svm._path import TOLERANCE, DualSolver, warn_unconverged

_MAX_MULTIPLIER_UPDATES = 1000


class Machine(NamedTuple):
    """The decision ``K @ coef + intercept``, and the slack ``P @ priv_coef + priv_intercept``."""

    coef: Array
    intercept: float
    priv_coef: Array
    priv_intercept: float
    objective: float


def solve_hinge(
    K: Array, P: Array | None, targets: Array, costs: Array, g: float
) -> Iterator[Machine]:
    """Yield a machine for each column y of ``targets``. With no P it is the plain SVM.

    With d = a + b - costs, maximise ``sum(a) - (a y)'K(a y) / 2 - d'Pd / (2 g)`` over a, b >= 0
    with y'a = 0 and sum(d) = 0. SMO on the 2n variables (a, b - costs) keeps the second
    constraint, and the method of multipliers meets the first; its multiplier is the intercept.
    """
    n = len(K)
    K = K.astype(np.float32, copy=False)
    if P is None:
        for y in targets.T:
            beta, fitted = np.zeros((2, n))
            intercept = DualSolver(K).solve_svm(np.ascontiguousarray(y), costs, beta, fitted)
            yield Machine(beta, intercept, np.zeros(n), 0.0, y @ beta - beta @ fitted / 2)
        return
    # sum(a) is at most sum(costs), so under a small C only a stiff penalty moves the intercept.
    stiffness = max(float(K.diagonal().mean()) / 2, 10 / costs.sum())
    lower = np.append(np.zeros(n), -costs)
    upper = np.full(2 * n, np.inf)
    for y in targets.T:
        matrix = np.tile((P / g).astype(np.float32, copy=False), (2, 2))
        matrix[:n, :n] += signed_kernel(K, stiffness, y)
        solver = DualSolver(matrix)
        (beta, fitted) = np.zeros((2, 2 * n))
        intercept = 0.0
        for _ in range(_MAX_MULTIPLIER_UPDATES):
            target = np.append(1 - intercept * y, np.zeros(n))
            priv_intercept = solver.solve(target, lower, upper, beta, fitted)
            shift = stiffness * (y @ beta[:n])
            intercept += shift
            if abs(shift) < TOLERANCE * min(1, stiffness * beta[:n].sum()):
                break
        else:
            warn_unconverged()
        lagrangian = float(target @ beta - beta @ fitted / 2)
        yield Machine(
            y * beta[:n], intercept, (beta[:n] + beta[n:]) / g, priv_intercept, lagrangian
        )


def solve_squared_hinge(
    K: Array, P: Array | None, targets: Array, costs: Array, g: float
) -> Iterator[Machine]:
    """Yield a machine for each column y of ``targets``. With no P it is the squared-loss SVM.

    Minimise ``a'Qa / 2`` over a >= 0 with sum(a) = 1, where ``Q = (K + 1) y y' + G`` and
    ``G = inv(g inv(P + 1) + diag(costs))``. Divided by its margin a'Qa, the solution maximises
    ``sum(a) - a'Qa / 2`` over a >= 0, which is solved instead: its tolerance is in units of the
    margin. One free variable with no cost takes up the sum that SMO holds fixed.
    """
    n = len(K)
    G = np.zeros((n, n))
    if P is not None:  # G = D - D inv((P + 1) / g + D) D, for D = diag(1 / costs)
        np.add(P, 1, out=G)
        G /= g
        G.flat[:: n + 1] += 1 / costs
        G = _invert(G)
        G /= -costs
        G /= costs[:, None]
    G.flat[:: n + 1] += 1 / costs
    target = np.append(np.ones(n), 0.0)
    lower = np.append(np.zeros(n), -np.inf)
    for y in targets.T:
        matrix = np.zeros((n + 1, n + 1), np.float32)
        (beta, fitted) = np.zeros((2, n + 1))
        np.add(G, signed_kernel(K, 1, y), out=matrix[:n, :n])
        DualSolver(matrix).solve(target, lower, np.full(n + 1, np.inf), beta, fitted)
        a = beta[:n]
        priv_coef = np.zeros(n) if P is None else (a - costs * (G @ a)) / g
        objective = beta @ fitted / a.sum() ** 2 / 2
        yield Machine(y * a, float(y @ a), priv_coef, float(priv_coef.sum()), objective)


def _invert(matrix: Array) -> Array:
    """Return the inverse of a positive definite matrix, which is overwritten."""
    try:
        factor = lower_root(matrix).T
    except np.linalg.LinAlgError:
        raise ValueError(
            "The SVM+ problem is singular at this C and priv_penalty. Use a smaller C, a larger "
            "priv_penalty, or scale=True."
        ) from None
    if len(matrix) <= MAX_CHOLESKY_ROWS:
        inverse = lapack.dpotri(factor, overwrite_c=True)[0]
        return np.add(inverse.T, np.triu(inverse, 1), out=matrix)
    for block in row_blocks(len(matrix), 8 * len(matrix), megabytes=8):  # lets Ctrl-C in
        identity = np.eye(block.stop - block.start, len(matrix), block.start)
        matrix[block] = lapack.dpotrs(factor, identity.T)[0].T
    return matrix


def signed_kernel(K: Array, offset: float, y: Array) -> Array:
    """Return ``(K + offset) y y'``, in single precision."""
    matrix = K + np.float32(offset)
    matrix *= y.astype(np.float32)
    matrix *= y.astype(np.float32)[:, None]
    return matrix


SOLVERS = {"hinge": solve_hinge, "squared_hinge": solve_squared_hinge}
