"""A linear classifier for rows of words, fingerprint bits or other mostly-zero columns.

The columns are scaled robustly, and each row to unit length. Then it is ridge regression of the
classes' indicators, or logistic regression. Both take time in proportion to the stored cells.
"""

from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from sidelearn._base.estimators import ProbabilisticClassifier
from sidelearn._base.rows import read_rows
from sidelearn._solvers.arrays import class_scores, is_mostly_zero
from sidelearn._solvers.scaling import RobustScaler
from sidelearn._targets.classes import Classes
from sidelearn._typing import Array, Data

_MIN_COLUMNS = 100  # with fewer, mostly-zero columns are a table's categories

# Both suit rows of unit length. They were chosen with ``benchmarks.accuracy.teaching``.
_RIDGE = 2.0
_LOGISTIC_C = 100.0

# This makes up for part of the ridge, which shrinks a small class's scores most.
_SMALL_CLASS_POWER = 0.2
_SLOPE = 8.0  # from least-squares scores to rough logits
_TOLERANCE = 1e-3  # on the residual of the normal equations, over its first size
_MAX_STEPS = 200


def holds_words(X: Any) -> bool:
    """Tell whether a numeric table is many columns of mostly zeros."""
    return X.shape[1] >= _MIN_COLUMNS and is_mostly_zero(X)


class WordClassifier(ProbabilisticClassifier):
    """The default student for words. Its probabilities are not calibrated.

    Parameters
    ----------
    loss : {"squared", "log"}, default="squared"
        The squared loss is quicker, and more tolerant of wrong labels among many. The log loss is
        more accurate with few labels.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features)
        The weights of the scaled columns, in logits.
    intercept_ : ndarray of shape (n_classes,)
    """

    def __init__(self, loss: Literal["squared", "log"] = "squared") -> None:
        self.loss = loss

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        rows = read_rows(X, y, target=Classes(), sample_weight=sample_weight, form="stored")
        self._record_inputs(rows)
        weights = rows.weights / rows.weights.mean()

        X = sparse.csr_matrix(rows.X, dtype=np.float64)
        self.scaler_ = RobustScaler().fit(X)
        Z = self._scaled(X)

        if self.loss == "log":
            # C scales the weights, since scikit-learn's releases name that parameter differently.
            logistic = LogisticRegression(max_iter=1000).fit(Z, rows.y, _LOGISTIC_C * weights)
            coef = logistic.coef_.T
            intercept = logistic.intercept_
            if rows.n_classes == 2:
                coef = class_scores(coef / 2)
                intercept = class_scores(intercept / 2)[0]
        else:
            shares = np.bincount(rows.y, weights, rows.n_classes) / len(rows)
            heights = _SLOPE / np.maximum(shares * rows.n_classes, 1e-9) ** _SMALL_CLASS_POWER
            coef, intercept = solve_sparse_ridge(Z, np.diag(heights)[rows.y], weights, _RIDGE)

        # Contiguous by word, since a row to predict reads only the weights of its own words.
        self.coef_ = np.ascontiguousarray(coef, dtype=np.float32).T
        self.intercept_ = intercept
        return self

    def _scaled(self, X: Any) -> Any:
        scaled = self.scaler_.transform(sparse.csr_matrix(X, dtype=np.float64))
        return normalize(scaled, copy=False).astype(np.float32)

    def _proba(self, X: Array) -> Array:
        logits = self._scaled(X) @ self.coef_.T + self.intercept_
        return softmax(logits.astype(np.float64), axis=1)


def solve_sparse_ridge(X: Any, T: Array, weights: Array, ridge: float) -> tuple[Array, Array]:
    """Return the (features, targets) weights and the intercepts of a weighted ridge regression.

    Conjugate gradients solve for all targets at once. scikit-learn's ``Ridge`` takes them in turn.
    """
    weights = weights.astype(X.dtype)
    weighted_transpose = sparse.csr_matrix(X.T @ sparse.diags(weights))
    total = weights.sum()
    mean_row = X.T @ weights / total
    mean_target = weights @ T / total

    def apply_system(B: Array) -> Array:
        outputs = X @ B
        outputs -= mean_row @ B
        return weighted_transpose @ outputs + ridge * B

    def squares(A: Array) -> Array:
        return np.einsum("ij,ij->j", A, A)

    residual = weighted_transpose @ (T - mean_target).astype(X.dtype)
    direction = residual.copy()
    coef = np.zeros_like(residual)
    size = squares(residual)
    small_enough = _TOLERANCE**2 * size
    tiny = np.finfo(X.dtype).tiny

    for _ in range(_MAX_STEPS):
        if (size <= small_enough).all():
            break

        image = apply_system(direction)
        step = size / (np.einsum("ij,ij->j", direction, image) + tiny)
        coef += step * direction
        residual -= step * image

        previous_size = size
        size = squares(residual)
        direction *= size / (previous_size + tiny)
        direction += residual
    return coef, mean_target - mean_row @ coef
