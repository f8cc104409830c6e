"""The two SVM+ duals, each cast as a problem for the solver of `sidelearn._solvers.svm`.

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
from sidelearn._solvers.arrays import MAX_CHOLESKY_ROWS, add_to_diagonal, eigh, lower_root
from sidelearn._solvers.svm import DualSolver, warn_unconverged
from sidelearn._solvers.svm_limits import TOLERANCE
from sidelearn._typing import Array, Splits

Settings = list[tuple[float, float]]  # pairs of C and g

_MAX_MULTIPLIER_UPDATES = 1000  # a safeguard against a loop without end
_CACHED_KERNELS = 32  # one for each class, which bounds the memory with very many


class Machine(NamedTuple):
    """The decision ``K @ coef + intercept``, and the slack ``P @ priv_coef + priv_intercept``."""

    coef: Array
    intercept: float
    priv_coef: Array
    priv_intercept: float
    objective: float


def solve_machines(
    loss: str,
    K: Array,
    P: Array | None,
    targets: Array,
    costs: Array,
    g: float,
) -> Any:
    """Return a `Machine` whose fields are stacked over the columns of ``targets``."""
    if loss != "hinge":
        machines = solve_squared_hinge(K, P, targets, costs, g)
    elif P is None:
        machines = _solve_plain_svm(K, targets, costs)
    else:
        machines = solve_hinge(K, P, targets, costs, g)

    by_field = zip(*machines, strict=True)
    return Machine._make(np.array(values) for values in by_field)


def signed_kernel(K: Array, offset: float, y: Array) -> Array:
    """Return ``(K + offset) y y'``, in single precision."""
    signs = y.astype(np.float32)
    matrix = K + np.float32(offset)
    matrix *= signs
    matrix *= signs[:, None]
    return matrix


# The hinge loss


def _solve_plain_svm(K: Array, targets: Array, costs: Array) -> Iterator[Machine]:
    n = len(K)
    solver = DualSolver(K.astype(np.float32, copy=False))

    for y in targets.T:
        beta = np.zeros(n)
        fitted = np.zeros(n)
        intercept = solver.solve_svm(np.ascontiguousarray(y), costs, beta, fitted)
        yield Machine(
            coef=beta,
            intercept=intercept,
            priv_coef=np.zeros(n),
            priv_intercept=0.0,
            objective=float(y @ beta - beta @ fitted / 2),
        )


def solve_hinge(K: Array, P: Array, targets: Array, costs: Array, g: float) -> Iterator[Machine]:
    """Yield a machine for each column y of ``targets``.

    With d = a + b - costs, maximise ``sum(a) - (a y)'K(a y) / 2 - d'Pd / (2 g)`` over a, b >= 0
    with y'a = 0 and sum(d) = 0. SMO on the 2n variables (a, b - costs) keeps the second
    constraint, and the method of multipliers meets the first; its multiplier is the intercept.
    """
    n = len(K)
    K = K.astype(np.float32, copy=False)
    lower = np.append(np.zeros(n), -costs)
    upper = np.full(2 * n, np.inf)

    # The weight of the penalty on (y'a)². sum(a) is at most sum(costs), so under a small C only a
    # stiff penalty moves the intercept.
    stiffness = max(float(K.diagonal().mean()) / 2, 10 / costs.sum())

    for y in targets.T:
        matrix = np.tile((P / g).astype(np.float32, copy=False), (2, 2))
        matrix[:n, :n] += signed_kernel(K, stiffness, y)
        solver = DualSolver(matrix)

        beta = np.zeros(2 * n)
        fitted = np.zeros(2 * n)
        a = beta[:n]  # a view, which each solve updates
        intercept = 0.0
        for _ in range(_MAX_MULTIPLIER_UPDATES):
            target = np.append(1 - intercept * y, np.zeros(n))
            priv_intercept = solver.solve(target, lower, upper, beta, fitted)

            shift = stiffness * (y @ a)
            intercept += shift
            if abs(shift) < TOLERANCE * min(1, stiffness * a.sum()):
                break
        else:
            warn_unconverged()

        d = a + beta[n:]
        yield Machine(
            coef=y * a,
            intercept=intercept,
            priv_coef=d / g,
            priv_intercept=priv_intercept,
            objective=float(target @ beta - beta @ fitted / 2),
        )


# The squared hinge loss


def solve_squared_hinge(
    K: Array,
    P: Array | None,
    targets: Array,
    costs: Array,
    g: float,
) -> Iterator[Machine]:
    """Yield a machine for each column y of ``targets``. With no P it is the squared-loss SVM.

    Minimise ``a'Qa / 2`` over a >= 0 with sum(a) = 1, where ``Q = (K + 1) y y' + G`` and
    ``G = inv(g inv(P + 1) + diag(costs))``. Divided by its margin a'Qa, the solution maximises
    ``sum(a) - a'Qa / 2`` over a >= 0, which is solved instead: its tolerance is in units of the
    margin. One free variable with no cost takes up the sum that SMO holds fixed.
    """
    n = len(K)
    G = _slack_matrix(P, costs, g)
    target, lower, upper = _squared_hinge_box(n)

    for y in targets.T:
        Q = np.zeros((n + 1, n + 1), np.float32)
        np.add(G, signed_kernel(K, 1, y), out=Q[:n, :n])

        beta = np.zeros(n + 1)
        fitted = np.zeros(n + 1)
        DualSolver(Q).solve(target, lower, upper, beta, fitted)
        a = beta[:n]

        priv_coef = np.zeros(n)
        if P is not None:
            priv_coef = (a - costs * (G @ a)) / g

        yield Machine(
            coef=y * a,
            intercept=float(y @ a),
            priv_coef=priv_coef,
            priv_intercept=float(priv_coef.sum()),
            objective=float(beta @ fitted) / a.sum() ** 2 / 2,
        )


def _squared_hinge_box(n: int) -> tuple[Array, Array, Array]:
    """Return the solver's target, lower and upper bounds, for n rows and the free variable."""
    target = np.append(np.ones(n), 0.0)
    lower = np.append(np.zeros(n), -np.inf)
    upper = np.full(n + 1, np.inf)
    return target, lower, upper


def _slack_matrix(P: Array | None, costs: Array, g: float) -> Array:
    """Return G as ``D - D inv((P + 1) / g + D) D``, for D = diag(1 / costs), in one matrix."""
    if P is None:
        return np.diag(1 / costs)

    G = np.empty(P.shape)
    np.add(P, 1, out=G)
    G /= g
    add_to_diagonal(G, 1 / costs)

    G = _invert(G)
    G /= -costs
    G /= costs[:, None]
    add_to_diagonal(G, 1 / costs)
    return G


def _invert(matrix: Array) -> Array:
    """Return the inverse of a positive definite matrix, which is overwritten."""
    n = len(matrix)
    try:
        factor = lower_root(matrix).T
    except np.linalg.LinAlgError:
        raise ValueError(
            "The SVM+ problem is singular at this C and priv_penalty. Use a smaller C, a larger "
            "priv_penalty, or scale=True."
        ) from None

    if n <= MAX_CHOLESKY_ROWS:
        upper_half, _ = lapack.dpotri(factor, overwrite_c=True)
        return np.add(upper_half.T, np.triu(upper_half, 1), out=matrix)

    for block in row_blocks(n, 8 * n, megabytes=8):  # lets Ctrl-C in
        identity = np.eye(block.stop - block.start, n, block.start)
        columns, _ = lapack.dpotrs(factor, identity.T)
        matrix[block] = columns.T
    return matrix


# Cross-validation under the squared hinge loss


def held_out_decisions(
    K: Array,
    P: Array | None,
    targets: Array,
    weights: Array,
    settings: Settings,
    splits: Splits,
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
    n, n_machines = targets.shape
    left_out = [np.setdiff1d(np.arange(n), train) for train, _ in splits]
    test_kernels = [K[test].astype(np.float64) + 1 for _, test in splits]
    slacks = _PlainSlacks(weights) if P is None else _PrivilegedSlacks(P, weights)

    @lru_cache(_CACHED_KERNELS)
    def kernel_of(machine: int) -> Array:
        return np.pad(signed_kernel(K, 1, targets[:, machine]), (0, 1))

    solver = DualSolver(np.empty((n + 1, n + 1), np.float32))
    target, lower, no_upper = _squared_hinge_box(n)
    # Each solve starts from the solution of the setting before.
    betas = np.zeros((len(splits), n_machines, n + 1))

    for C, g in settings:
        decisions = []
        for split, G in enumerate(slacks.matrices(C, g, left_out)):
            upper = no_upper.copy()
            upper[left_out[split]] = 0

            for machine, beta in enumerate(betas[split]):
                np.add(G, kernel_of(machine), out=solver.K)
                fitted = _restart(solver.K, beta)
                solver.solve(target, lower, upper, beta, fitted)

            coef = betas[split, :, :n].T * targets
            decisions.append(test_kernels[split] @ coef)
        yield decisions


def _restart(Q: Array, beta: Array) -> Array:
    """Rescale a start to the size that suits Q best, and return its product with Q."""
    fitted = (Q @ beta.astype(np.float32)).astype(np.float64)
    curvature = beta @ fitted

    factor = 0.0
    if curvature > 0:
        factor = beta[:-1].sum() / curvature

    beta *= factor
    return factor * fitted


class _PlainSlacks:
    """Without a privileged kernel G is diagonal, and so the same on every split."""

    def __init__(self, weights: Array) -> None:
        self.weights = weights

    def matrices(self, C: float, g: float, left_out: list[Array]) -> list[Array]:
        diagonal = np.append(1 / (C * self.weights), 0)
        G = np.diag(diagonal.astype(np.float32))
        return [G for _ in left_out]


class _PrivilegedSlacks:
    """The decomposition s and F of the privileged kernel, from which every G follows."""

    def __init__(self, P: Array, weights: Array) -> None:
        root = np.sqrt(weights)[:, None]
        values, vectors = eigh(root * (P + 1) * root.T)

        self.values = np.maximum(values, 0)
        self.factors = np.pad(vectors / root, ((0, 1), (0, 0)))
        self.single_factors = self.factors.astype(np.float32)
        self.squared_factors = self.factors**2

    def matrices(self, C: float, g: float, left_out: list[Array]) -> Iterator[Array]:
        """Yield G, in single precision, without each set of rows, whose entries mean nothing."""
        gains_of_G = self.values / (g + C * self.values)
        gains_of_B = g / C / (g + C * self.values)

        # G and -B differ only on the diagonal, and the smaller of them has the less rounding.
        if gains_of_G.sum() < gains_of_B.sum():
            G = self._product(gains_of_G)
        else:
            G = self._product(gains_of_B)
            G *= -1
        np.fill_diagonal(G, self.squared_factors @ gains_of_G)

        reduced = np.empty_like(G)
        for rows in left_out:
            if not len(rows):
                yield G
                continue

            half = self.factors[rows] * np.sqrt(gains_of_B)
            root_of_B = np.linalg.cholesky(half @ half.T)
            inverse_root, _ = lapack.dtrtri(root_of_B, lower=True)

            update = inverse_root.astype(np.float32) @ G[rows]
            np.matmul(update.T.copy(), update, out=reduced)
            reduced += G
            yield reduced

    def _product(self, gains: Array) -> Array:
        """Return ``F diag(gains) F'``."""
        half = self.single_factors * np.sqrt(gains).astype(np.float32)
        return half @ half.T
