"""Ridge regression for several C at once, with held-out predictions in closed form.

For features H, targets T and row weights w, the problem is::

    minimize  |B|² / 2 + C sum_i w_i |h_i B - t_i|² / 2

One eigendecomposition, of H'WH (`PrimalRidge`) or of the kernel HH' (`DualRidge`), solves it for
every C, and gives the hat matrix as ``S = F diag(gains) F'``. If r holds the residuals of the fit
to all rows, then those of a group of rows g, by the fit without that group, are::

    inv(I - S[g, g]) r[g]

`solve_by_group` is that step, for every linear smoother in the library. For single rows it is the
usual leave-one-out formula, and a group of more rows than F has columns is solved in the space of
those columns. `held_out_residuals` extends it to the splits of a cross-validation.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_solve, cholesky, solve_triangular

from sidelearn._runtime import row_blocks
from sidelearn._solvers import arrays, kernels
from sidelearn._typing import Array, Splits

_MIN_SLACK = 1e-12  # 1 less the leverage of a row that its own target decides
_FEW_PARTS = 6  # the mean of so few squares is half its expectation one time in five
_MIN_RIDGE = 1e-14  # as a share of the kernel's trace, below which rounding loses it
_MAX_RIDGE = 1e100  # for a row whose weight is next to nothing
_MIN_EIGENVALUE = 1e-10  # as a share of the largest; a Nyström basis would magnify smaller ones
_TINY = 1e-300  # the weight of the other rows, where there are none


# Leaving out groups of rows


def solve_by_group(
    factors: Array,
    gains: Array,
    values: Array,
    groups: Array | None,
    *,
    from_identity: bool,
) -> Array:
    """Return ``inv(M[g, g]) @ values[k, g]`` for each row k of ``gains`` and each group g.

    M is ``factors @ diag(gains[k]) @ factors.T``, or with ``from_identity`` I less that. Without
    ``groups``, each row is a group. ``values`` has the shape (len(gains), rows, targets).
    """
    # A group of one row needs only a division.
    diagonals = gains @ (factors**2).T
    if from_identity:
        diagonals = np.maximum(1 - diagonals, _MIN_SLACK)
    solved = values / diagonals[:, :, None]

    # The groups of one size are solved in one call.
    for members in _groups_by_size(groups):
        blocks = factors[members].astype(np.float64, copy=False)
        size, n_features = blocks.shape[1:]
        if from_identity and size > n_features:
            solved[:, members] = _solve_by_features(blocks, gains, values[:, members])
        else:
            solved[:, members] = _solve_by_rows(blocks, gains, values[:, members], from_identity)
    return solved


def _solve_by_rows(blocks: Array, gains: Array, values: Array, from_identity: bool) -> Array:
    """Solve for groups of one size, whose factors are ``blocks``, with an equation for each row."""
    identity = np.eye(blocks.shape[1])

    solved = np.empty(values.shape)
    for k, gain in enumerate(gains):
        matrices = (blocks * gain) @ blocks.transpose(0, 2, 1)
        if from_identity:
            matrices = identity - matrices
        matrices += _MIN_SLACK * np.abs(matrices).max() * identity
        solved[k] = np.linalg.solve(matrices, values[k])
    return solved


def _solve_by_features(blocks: Array, gains: Array, values: Array) -> Array:
    """Solve for groups of one size with an equation for each feature, at a cost linear in the rows.

    With U = F diag(sqrt(gains)), Woodbury's identity is ``inv(I - U U') = I + U inv(I - U'U) U'``.
    """
    transposed = blocks.transpose(0, 2, 1)
    grams = transposed @ blocks
    identity = (1 + _MIN_SLACK) * np.eye(blocks.shape[2])

    solved = np.empty(values.shape)
    for k, gain in enumerate(gains):
        root = np.sqrt(gain)[:, None]
        matrices = identity - grams * (root * root.T)
        components = np.linalg.solve(matrices, root * (transposed @ values[k]))
        solved[k] = values[k] + blocks @ (root * components)
    return solved


def leave_out(factors: Array, residuals: Array, groups: Array | None) -> Array:
    """Return each row's residuals without its group, if the hat matrix is factors @ factors.T."""
    gains = np.ones((1, factors.shape[1]))
    solved = solve_by_group(factors, gains, residuals[None], groups, from_identity=True)
    return solved[0]


def solve_diagonal_blocks(M: Array, values: Array, groups: Array | None) -> Array:
    """Return ``inv(M[g, g]) @ values[g]`` for each group g, for a matrix that is at hand."""
    solved = values / M.diagonal()[:, None]
    for members in _groups_by_size(groups):
        blocks = M[members[:, :, None], members[:, None]]
        solved[members] = np.linalg.solve(blocks, values[members])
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


# The path of solutions


class RidgePath(NamedTuple):
    """Solutions, indexed first by C."""

    coef: Array  # (C, features, targets)
    fitted: Array  # (C, rows, targets)
    held_out: Array  # (C, rows, targets): each row's prediction by the fit without it
    inflation: Array  # (C,): a factor on the held-out error, from `error_inflation`

    def tested(self, is_sole: Array) -> Array:
        """Return the held-out outputs, but the fitted ones of rows that are their class's only.

        Without such a row its class is unknown, so its held-out output is always wrong.
        """
        if not is_sole.any():
            return self.held_out
        return np.where(is_sole[:, None], self.fitted, self.held_out)


class DualRidge:
    """The dual form, from the kernel ``K = H H'``. Its predictions are ``K @ coef``.

    Weights must be positive. Rows of one of the ``groups`` are held out together.
    """

    def __init__(self, K: Array, T: Array, weights: Array, groups: Array | None) -> None:
        self.T = T
        self.groups = groups
        self.root = np.sqrt(weights)[:, None]

        values, self.vectors = arrays.eigh(self.root * K * self.root.T)
        self.values = np.maximum(values, 0)
        self.components = self.vectors.T @ (self.root * T)

    def path(self, Cs: Array) -> RidgePath:
        gains = arrays.shrinkage(self.values, Cs)
        dual = self.vectors @ (gains[:, :, None] * self.components)

        residuals = dual / Cs[:, None, None]
        left_out = solve_by_group(self.vectors, gains, dual, self.groups, from_identity=False)
        return RidgePath(
            coef=self.root * dual,
            fitted=self.T - residuals / self.root,
            held_out=self.T - left_out / self.root,
            inflation=error_inflation(self.values, 1 / Cs, len(self.T)),
        )


class PrimalRidge:
    """The primal form, from H'WH and H'WT. ``H``, ``T`` and ``weights`` may be only some rows."""

    def __init__(
        self,
        gram: Array,
        cross_products: Array,
        H: Array,
        T: Array,
        weights: Array,
        groups: Array | None,
    ) -> None:
        self.gram = gram
        self.cross_products = cross_products
        self.H = H
        self.T = T
        self.root = np.sqrt(weights)[:, None]
        self.groups = groups

    @cached_property
    def _spectrum(self) -> tuple[Array, Array, Array]:
        """Return the eigenvalues and eigenvectors of H'WH, and the rows' factors F."""
        values, vectors = arrays.eigh(self.gram)
        factors = self.root * (self.H @ vectors)

        # A Gram matrix has no negative eigenvalue, so one that is found shows the size of the
        # rounding error. No eigenvalue is known to be smaller than that size.
        rounding = max(-values[0], 0.0)
        return np.maximum(values, rounding), vectors, factors

    def path(self, Cs: Array) -> RidgePath:
        values, vectors, factors = self._spectrum
        gains = arrays.shrinkage(values, Cs)
        components = vectors.T @ self.cross_products
        coef = vectors @ (gains[:, :, None] * components)

        fitted, held_out = self._outputs(coef, factors, gains)
        inflation = error_inflation(values, 1 / Cs, len(self.H))
        return RidgePath(coef, fitted, held_out, inflation)

    def solve(self, C: float) -> RidgePath:
        """Return the path of one C, from a Cholesky factor, which costs far less."""
        system = self.gram.copy()
        arrays.add_to_diagonal(system, 1 / C)
        try:
            factor = cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
        except LinAlgError:  # the ridge is below the rounding error of the Gram matrix
            return self.path(np.array([C]))

        coef = cho_solve((factor, True), self.cross_products)[np.newaxis]

        factor = factor.astype(self.H.dtype)
        whitened = solve_triangular(factor, self.H.T, lower=True, check_finite=False).T
        gains = np.ones((1, len(factor)))
        fitted, held_out = self._outputs(coef, self.root * whitened, gains)
        return RidgePath(coef, fitted, held_out, inflation=np.ones(1))

    def _outputs(self, coef: Array, factors: Array, gains: Array) -> tuple[Array, Array]:
        """Return the fitted and the held-out outputs of the rows."""
        fitted = self.H @ coef
        residuals = self.root * (self.T - fitted)
        left_out = solve_by_group(factors, gains, residuals, self.groups, from_identity=True)
        return fitted, self.T - left_out / self.root


def ridge_path(
    H: Array,
    T: Array,
    weights: Array,
    Cs: Array,
    groups: Array | None = None,
) -> RidgePath:
    """Solve the smaller of the primal and dual forms."""
    n_rows, n_features = H.shape
    if n_rows <= n_features:
        path = kernel_path(H @ H.T, T, weights, Cs, groups)
        return path._replace(coef=H.T @ path.coef)

    root = np.sqrt(weights)[:, None]
    weighted = root * H
    gram = weighted.T @ weighted
    cross_products = weighted.T @ (root * T)

    solver = PrimalRidge(gram, cross_products, H, T, weights, groups)
    if len(Cs) == 1:
        return solver.solve(Cs[0])
    return solver.path(Cs)


def kernel_path(
    K: Array,
    T: Array,
    weights: Array,
    Cs: Array,
    groups: Array | None = None,
) -> RidgePath:
    """Solve the dual form."""
    return DualRidge(K, T, weights, groups).path(Cs)


# Choosing C


def variation(H: Array, weights: Array) -> float:
    """Return the weighted sum of the rows' squared distances from their mean."""
    mean = np.average(H, axis=0, weights=weights)
    squares = ((H - mean) ** 2).sum(axis=1)
    return float(weights @ squares)


def default_Cs(variation: float) -> Array:
    """Return a grid of C for features of this `variation`.

    It ends where the ridge would sink below the rounding error of H'H.
    """
    exponents = np.arange(-1, 10.1, 0.5)
    return 10.0**exponents / (variation or 1.0)


def error_inflation(values: Array, ridges: Array, n_rows: int) -> Array:
    """Return by ridge a factor on the leave-one-out error, where that may be small by chance.

    The held-out residuals are the targets' parts along the eigenvectors, each scaled by
    ``ridge / (value + ridge)``. Where a fit just interpolates, as with as many columns as rows, a
    few parts make up all of them, and their error is as uncertain as that of a few rows.
    """
    squares = (ridges[:, None] / (values + ridges[:, None])) ** 2
    n_unfitted = max(n_rows - len(values), 0)  # parts that stay whole

    # Kish's effective number of parts.
    total = squares.sum(axis=1) + n_unfitted
    total_of_squares = (squares**2).sum(axis=1) + n_unfitted
    n_parts = total**2 / total_of_squares
    return 1 + (_FEW_PARTS / n_parts) ** 2


def held_out_error(held_out: Array, T: Array, weights: Array, *, pooled: bool) -> Array:
    """Return by C the held-out squared error, as a share of the targets' variance.

    ``pooled`` targets, such as the indicators of classes, share one variance.
    """
    mean = np.average(T, axis=0, weights=weights)
    variance = np.average((T - mean) ** 2, axis=0, weights=weights)
    if pooled:
        variance = variance.mean(keepdims=True)

    errors = np.average((held_out - T) ** 2, axis=1, weights=weights)
    shares = errors / np.where(variance > 0, variance, np.inf)
    return shares.mean(axis=1)


def least_error(errors: Array) -> int:
    """Return the position of the best of rising Cs. A constant target needs no ridge."""
    if not errors.any():
        return -1
    return int(errors.argmin())


# Kernel ridge regression, for targets that are centred on the training rows


def held_out_residuals(
    K: Array,
    Y: Array,
    weights: Array,
    Cs: Array,
    splits: Splits | None,
) -> Iterator[tuple[Array, Array]]:
    """Yield test rows and their residuals by C, row and target; leave-one-out with no splits."""
    all_rows = np.arange(len(Y))
    if splits is None:
        yield all_rows, _leave_one_out_residuals(K, Y, weights, Cs)
        return

    rows_by_split = (np.sort(np.append(train, test)) for train, test in splits)
    if all(np.array_equal(rows, all_rows) for rows in rows_by_split):
        yield from _residuals_of_folds(K, Y, weights, Cs, splits)
        return

    for train, test in splits:
        centered = Y - np.average(Y[train], axis=0, weights=weights[train])
        path = kernel_path(K[np.ix_(train, train)], centered[train], weights[train], Cs)
        yield test, centered[test] - K[np.ix_(test, train)] @ path.coef


def _leave_one_out_residuals(K: Array, Y: Array, weights: Array, Cs: Array) -> Array:
    """Return the residuals of targets that were centred on all rows.

    Leaving out a row shifts that mean. The residuals of a target of ones show what a shift does.
    """
    with_ones = np.column_stack([Y, np.ones(len(Y))])
    residuals = with_ones - kernel_path(K, with_ones, weights, Cs).held_out
    of_targets = residuals[..., :-1]
    of_ones = residuals[..., -1:]

    weight_of_others = np.maximum(weights.sum() - weights, _TINY)
    shifts = Y * (weights / weight_of_others)[:, None]
    return of_targets + of_ones * shifts


def _residuals_of_folds(
    K: Array,
    Y: Array,
    weights: Array,
    Cs: Array,
    splits: Splits,
) -> Iterator[tuple[Array, Array]]:
    """Yield test rows and residuals from one decomposition, for splits that train on all others.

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

        # The inner products of the whitened columns are entries of G and of G Y.
        whitened = np.empty_like(columns)
        of_rows = whitened[:, : len(test)]
        of_targets = whitened[:, len(test) :]

        residuals = np.empty((len(Cs), len(test), Y.shape[1]))
        for k, ridge in enumerate(ridges):
            whiten(diagonal, below, ridge, columns, whitened)
            residuals[k] = arrays.solve_definite(of_rows.T @ of_rows, of_rows.T @ of_targets)
        yield test, residuals


def solve_exact(K: Array, Y: Array, weights: Array, Cs: Array) -> Array:
    """Solve ``(K + diag(1 / (C weights))) coef = Y``, with a C for each column of Y."""
    least_ridge = _MIN_RIDGE * K.trace()  # equal rows make K singular

    coef = np.empty_like(Y)
    for C in np.unique(Cs):
        with np.errstate(over="ignore", divide="ignore"):
            ridges = np.clip(1 / (C * weights), least_ridge, _MAX_RIDGE)
        system = K.copy()
        arrays.add_to_diagonal(system, ridges)

        columns = Cs == C
        coef[:, columns] = arrays.solve_definite(system, Y[:, columns])
    return coef


def solve_nystrom(
    K: Array,
    centers: Array,
    gamma: float,
    X: Array,
    Y: Array,
    weights: Array,
    Cs: Array,
) -> Array:
    """Solve the ridge problem on all rows within the span of the centers, whose kernel is K."""
    basis = kernels.nystrom_basis(K, _MIN_EIGENVALUE)
    n_features = basis.shape[1]

    gram = np.zeros((n_features, n_features))
    cross_products = np.zeros((n_features, Y.shape[1]))
    for block in row_blocks(X.shape[0], 24 * len(K)):
        root = np.sqrt(weights[block])[:, None]
        distances = kernels.squared_distances(X[block], centers)
        features = root * (kernels.rbf(distances, gamma, out=distances) @ basis)
        gram += features.T @ features
        cross_products += features.T @ (root * Y[block])

    return basis @ solve_exact(gram, cross_products, np.ones(n_features), Cs)
