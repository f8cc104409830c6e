"""The hidden layer's outputs H for all rows of a T-ELM, and the sums that its steps share."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from sidelearn._base.rows import Rows
from sidelearn._meta.transformers import fit_transformer
from sidelearn._runtime import require_memory, row_blocks
from sidelearn._solvers import arrays
from sidelearn._solvers.scaling import varying_columns
from sidelearn._typing import Array, Seed
from sidelearn._validation.parameters import check_count
from sidelearn.elm._layers import (
    hidden_features,
    layer_blocks,
    make_layer,
    options_for_shape,
    with_intercept,
)

_DEFAULT_UNITS = 1000
_LABELS_A_CLASS = 50
_MAX_ROBUST_COLUMNS = 500  # robust scaling makes sparse rows dense

_HELD_OUT_STEP = 5  # every fifth row chooses the ridge of `Features.imitate`
_RIDGE_STEP = 10.0
_MIN_GAIN = 0.02  # the share of the held-out error that a smaller ridge must remove
_CLOSE_ENOUGH = 1e-5  # a held-out error, over the variance of the targets


def check_size(rows: Rows, n_hidden: int | None, hidden_layer: Any) -> None:
    """Refuse at once a T-ELM whose arrays would not fit in memory."""
    if n_hidden is not None:
        check_count(n_hidden, "n_hidden")
    width = getattr(hidden_layer, "n_hidden", n_hidden or _DEFAULT_UNITS)

    of_layer = width * (2 * len(rows) + 6 * min(width, len(rows)))
    of_scores = 8 * len(rows) * rows.n_classes
    require_memory(
        8 * (of_layer + of_scores),
        f"T-ELM on {len(rows):,} rows with {width:,} units",
        "Lower n_hidden, or fit on a sample of the unlabelled rows and predict the rest.",
    )


def draw_layer(
    rows: Rows,
    *,
    n_hidden: int | None,
    hidden_layer: Any,
    random_state: Seed,
    weight_scale: float | None = None,
) -> Any:
    """Fit the user's layer or the default one to all rows."""
    X = rows.X.astype(np.float64, copy=False)
    n_varying = len(varying_columns(X))

    options = options_for_shape(len(rows), n_varying)
    if not rows.labeled.all():
        # With as many columns as labels, a nonlinear unit adds only noise to the kernel. Counting
        # at least 50 labels a class keeps it for many classes, which a linear model cannot hold.
        n_labels = max(int(rows.labeled.sum()), _LABELS_A_CLASS * max(rows.n_classes, 2))
        by_labels = float(np.interp(np.log2(n_varying / n_labels), [-2, 0], [3, 1]))
        options["weight_scale"] = min(options["weight_scale"], by_labels)

        if n_varying <= _MAX_ROBUST_COLUMNS:
            options["init"] = "robust"
    if weight_scale is not None:
        options["weight_scale"] = weight_scale

    if n_hidden is None:
        n_hidden = _DEFAULT_UNITS
    layer = make_layer(
        hidden_layer,
        n_hidden=n_hidden,
        is_regression=not rows.n_classes,
        random_state=random_state,
        **options,
    )

    layer = fit_transformer(layer, X, rows.y[rows.labeled], rows.labeled)
    return with_intercept(layer, lambda: X, rows.n_classes > 0)


class Features:
    """A fitted layer's outputs, held as ``H = centered + mean`` so that no sum cancels.

    Where the rows are far fewer than the units, H is given in an orthonormal basis of its own
    span. That changes no solution, and makes every system smaller.

    Parameters
    ----------
    layer : transformer
    X : ndarray or sparse matrix
    single : bool
        Whether to hold H in single precision, which is twice as fast.
    """

    def __init__(self, layer: Any, X: Any, single: bool = False) -> None:
        self.layer = layer
        H = _layer_outputs(layer, X, single)

        self._basis = None
        if 2 * len(H) < H.shape[1]:
            self._basis, triangle = linalg.qr(H.T.astype(np.float64), mode="economic")
            H = np.ascontiguousarray(triangle.T)

        self.mean = H.mean(axis=0, dtype=np.float64)
        H -= self.mean.astype(H.dtype)
        self.centered = H

    @cached_property
    def gram(self) -> Array:
        """The Gram matrix of the centred outputs."""
        return self.centered.T @ self.centered

    @cached_property
    def variance(self) -> float:
        """The rows' mean squared distance from their center: the natural unit of 1 / C."""
        squares = np.einsum("ij,ij->i", self.centered, self.centered)
        variance = float(squares.mean(dtype=np.float64))
        if variance <= 1e-20 * (self.mean @ self.mean):  # all rows are equal
            return 1.0
        return variance

    def take(self, rows: Array) -> Array:
        """Return some rows of H, in double precision."""
        return self.centered[rows] + self.mean

    def outputs(self, coef: Array) -> Array:
        """Return ``H @ coef``."""
        return self.centered @ coef.astype(self.centered.dtype) + self.mean @ coef

    def weighted_gram(self, weights: Array) -> Array:
        """Return ``H' diag(weights) H``. Only the rows of an unusual weight cost any time."""
        usual, others = _usual_weight(weights)
        total = np.outer(len(weights) * self.mean, self.mean)
        total += self.gram
        total *= usual

        for block in row_blocks(len(others), 8 * len(self.mean)):
            rows = others[block]
            H = self.take(rows)
            total += H.T @ ((weights[rows, None] - usual) * H)
        return total

    def weighted_products(self, weights: Array, T: Array) -> Array:
        """Return ``H' diag(weights) T``, split as in `weighted_gram`."""
        usual, others = _usual_weight(weights)
        of_centered = self.centered.T @ T.astype(self.centered.dtype)
        total = usual * (of_centered + np.outer(self.mean, T.sum(axis=0)))

        for block in row_blocks(len(others), 8 * len(self.mean)):
            rows = others[block]
            total += self.take(rows).T @ ((weights[rows, None] - usual) * T[rows])
        return total

    def imitate(self, scores: Array) -> tuple[Array, Array]:
        """Return the weights and intercepts whose outputs follow these scores of all rows.

        It is ridge regression. The ridge is lowered for as long as that helps held-out rows.
        """
        dtype = self.centered.dtype
        offsets = scores.mean(axis=0)
        unit = np.abs(scores - offsets).max() or 1.0
        T = ((scores - offsets) / unit).astype(dtype)
        products = self.centered.T @ T

        H_test = self.centered[::_HELD_OUT_STEP]
        T_test = T[::_HELD_OUT_STEP]
        gram_train = self.gram - H_test.T @ H_test
        products_train = products - H_test.T @ T_test

        ridge = self.variance / _RIDGE_STEP
        least_ridge = 10 * np.finfo(dtype).eps * self.variance * len(T)
        best_ridge = ridge
        best_error = np.inf
        while ridge > least_ridge and best_error > _CLOSE_ENOUGH * np.mean(T**2):
            coef = solve_ridge(gram_train, products_train, ridge)
            error = np.mean((H_test @ coef - T_test) ** 2)
            if error > (1 - _MIN_GAIN) * best_error:
                break
            best_ridge = ridge
            best_error = error
            ridge /= _RIDGE_STEP

        coef = unit * solve_ridge(self.gram, products, best_ridge).astype(np.float64)
        return coef, offsets - self.mean @ coef

    def layer_weights(self, coef: Array) -> Array:
        """Return the (units, targets) weights on the layer's own outputs."""
        if self._basis is None:
            return coef
        return self._basis @ coef


def _usual_weight(weights: Array) -> tuple[float, Array]:
    """Return the median weight, and the rows that have another."""
    usual = float(np.quantile(weights, 0.5, method="lower"))
    return usual, np.flatnonzero(weights != usual)


def _layer_outputs(layer: Any, X: Any, single: bool) -> Array:
    """Return H. Rows are scaled in double precision, so that their offsets cost no digits."""
    dtype = np.float32 if single else np.float64
    width = hidden_features(layer, X[:1]).shape[1]

    H = np.empty((X.shape[0], width), dtype)
    for block in layer_blocks(X, width, megabytes=32):
        H[block] = hidden_features(layer, X[block])
    return H


def ridge_factor(gram: Array, ridge: float) -> Array:
    """Return the lower Cholesky factor of a semi-definite matrix plus a ridge.

    If rounding error breaks the factorisation, it is tried again with a slightly larger diagonal.
    """
    matrix = gram.copy()
    diagonal = gram.diagonal() + ridge
    rounding = np.finfo(matrix.dtype).eps

    for jitter in (0, 16, 450 * len(matrix)):
        np.fill_diagonal(matrix, diagonal * (1 + jitter * rounding))
        with suppress(np.linalg.LinAlgError):
            return arrays.lower_root(matrix)
    raise ValueError("T-ELM's problem is singular at these settings. Use a smaller C or manifold.")


def solve_ridge(gram: Array, products: Array, ridge: float) -> Array:
    """Return ``inv(gram + ridge I) products``."""
    factor = ridge_factor(gram, ridge)
    return linalg.cho_solve((factor.T, False), products, check_finite=False)


def whiten(factor: Array, H: Array) -> Array:
    """Return ``H inv(factor')``, for a lower triangular factor."""
    return linalg.solve_triangular(factor, H.T, lower=True, check_finite=False).T
