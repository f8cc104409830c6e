"""The two SVM+ duals, each cast as a problem for the SMO solver of `sidelearn.svm`.

K is the kernel matrix of the standard features, P that of the privileged ones, y holds +1 and -1,
``costs`` is C times each row's weight, and g is ``priv_penalty``, the penalty on the correcting
function. P is None where g is 0. A *machine* is the solution for one column of targets.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from sidelearn._runtime import row_blocks
from sidelearn._solvers.arrays import MAX_CHOLESKY_ROWS, eigh, lower_root
from sidelearn._solvers.svm import DualSolver, warn_unconverged
from sidelearn._solvers.svm_limits import TOLERANCE
from sidelearn._typing import Array, Splits

Settings = list[tuple[float, float]]  # pairs of C and g

_MAX_MULTIPLIER_UPDATES = 1000

_CACHED_KERNELS = 32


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
        beta, fitted = np.zeros((2, 2 * n))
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
        priv_coef = (beta[:n] + beta[n:]) / g
        yield Machine(y * beta[:n], intercept, priv_coef, priv_intercept, lagrangian)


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
        beta, fitted = np.zeros((2, n + 1))
        np.add(G, signed_kernel(K, 1, y), out=matrix[:n, :n])
        DualSolver(matrix).solve(target, lower, np.full(n + 1, np.inf), beta, fitted)
        a = beta[:n]
        priv_coef = np.zeros(n) if P is None else (a - costs * (G @ a)) / g
        objective = float(beta @ fitted) / a.sum() ** 2 / 2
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


def solve_machines(
    loss: str, K: Array, P: Array | None, targets: Array, costs: Array, g: float
) -> Any:
    """Return a `Machine` whose fields are stacked over the columns of ``targets``."""
    solve = solve_hinge if loss == "hinge" else solve_squared_hinge
    return Machine._make(map(np.array, zip(*solve(K, P, targets, costs, g), strict=True)))


def held_out_decisions(
    K: Array, P: Array | None, targets: Array, weights: Array, settings: Settings, splits: Splits
) -> Iterator[list[Array]]:
    """Yield for each (C, g) the (test rows, machines) decision values on each split.

    This is the squared form, with one decomposition for all settings and splits. The symbols are
    those of `solve_squared_hinge`. With w the weights, and U diag(s) U' equal to
    ``sqrt(w) (P + 1) sqrt(w)``, its G is ``F diag(s / (g + C s)) F'`` for ``F = U / sqrt(w)``.
    Taking the rows h out of the problem adds ``G[:, h] inv(B[h, h]) G[h, :]`` to what is left of
    G, where ``B = diag(1 / (C w)) - G``.

    No training set may repeat a row. Every matrix has a last row and column of zeros, for the
    solver's free variable.
    """
    n = len(K)

    @lru_cache(_CACHED_KERNELS)
    def kernel_of(k: int) -> Array:
        return np.pad(signed_kernel(K, 1, targets[:, k]), (0, 1))

    left_out = [np.setdiff1d(np.arange(n), train) for train, _ in splits]
    spectrum = None if P is None else _Spectrum(P, weights)
    tested = [K[test].astype(np.float64) + 1 for _, test in splits]
    solver = DualSolver(np.empty((n + 1, n + 1), np.float32))
    target = np.append(np.ones(n), 0.0)
    lower = np.append(np.zeros(n), -np.inf)
    # Each solve starts from the solution of the setting before.
    betas = np.zeros((len(splits), targets.shape[1], n + 1))
    for C, g in settings:
        if spectrum is None:
            G = np.diag(np.append(1 / (C * weights), 0).astype(np.float32))
            slacks: Any = [G] * len(splits)
        else:
            slacks = spectrum.slack_matrices(C, g, left_out)
        decisions = []
        for G, held, machines, kernel in zip(slacks, left_out, betas, tested, strict=True):
            upper = np.full(n + 1, np.inf)
            upper[held] = 0
            for k, beta in enumerate(machines):
                np.add(G, kernel_of(k), out=solver.K)
                solver.solve(target, lower, upper, beta, _restart(solver.K, beta))
            decisions.append(kernel @ (machines[:, :n].T * targets))
        yield decisions


def _restart(Q: Array, beta: Array) -> Array:
    """Rescale a start to the size that suits Q best, and return its product with Q."""
    fitted = (Q @ beta.astype(np.float32)).astype(np.float64)
    curvature = beta @ fitted
    factor = beta[:-1].sum() / curvature if curvature > 0 else 0.0
    beta *= factor
    return factor * fitted


class _Spectrum:
    """The decomposition s and F of the privileged kernel, from which every G follows."""

    def __init__(self, P: Array, weights: Array) -> None:
        root = np.sqrt(weights)[:, None]
        values, vectors = eigh(root * (P + 1) * root.T)
        self.values = np.maximum(values, 0)
        self.factors = np.pad(vectors / root, ((0, 1), (0, 0)))
        self.single = self.factors.astype(np.float32)
        self.squares = self.factors**2

    def slack_matrices(self, C: float, g: float, left_out: list[Array]) -> Iterator[Array]:
        """Yield G, in single precision, without each set of rows, whose entries mean nothing."""
        of_G = self.values / (g + C * self.values)
        of_B = g / C / (g + C * self.values)
        # G and -B differ only on the diagonal, and the smaller of them has the less rounding.
        sign, gains = (1, of_G) if of_G.sum() < of_B.sum() else (-1, of_B)
        half = self.single * np.sqrt(gains).astype(np.float32)
        G = half @ half.T
        G *= sign
        np.fill_diagonal(G, self.squares @ of_G)
        reduced = np.empty_like(G)
        for held in left_out:
            if not len(held):
                yield G
                continue
            factor = self.factors[held] * np.sqrt(of_B)
            inverse_root = lapack.dtrtri(np.linalg.cholesky(factor @ factor.T), lower=True)[0]
            update = inverse_root.astype(np.float32) @ G[held]
            np.matmul(update.T.copy(), update, out=reduced)
            reduced += G
            yield reduced
