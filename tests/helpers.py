"""Small problems and spies that several test modules use."""

from typing import ClassVar

import numpy as np
from scipy.optimize import minimize
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold


def make_problem(n_rows=60, n_classes=2, seed=0):
    """Return X, X_priv and y, with classes of equal size that X mostly separates."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n_rows) % n_classes
    angles = 2 * np.pi * y / n_classes
    X = rng.normal(size=(n_rows, 4))
    X[:, :2] += 2 * np.c_[np.cos(angles), np.sin(angles)]
    X_priv = np.c_[X[:, 0] + X[:, 1], np.tanh(X[:, 0])] + 0.1 * rng.normal(size=(n_rows, 2))
    return X, X_priv, y


def logistic_regression(C, tol=1e-10):
    """Return scikit-learn's, solved closely. From release 1.10 on, it takes 1 / C as alpha."""
    model = LogisticRegression(tol=tol)
    return model.set_params(**{"alpha": 1 / C} if "alpha" in model.get_params() else {"C": C})


class SpyRegressor(RegressorMixin, BaseEstimator):
    """Keeps what it was fitted on, and predicts the first feature."""

    log: ClassVar[list] = []

    def fit(self, X, y, sample_weight=None):
        self.X_, self.y_, self.sample_weight_ = X, y, sample_weight
        self.log.append((X, y))
        return self

    def predict(self, X):
        return X[:, 0]


class SpySplitter(GroupKFold):
    """A GroupKFold that records the groups it is given."""

    log: ClassVar[list] = []

    def split(self, X, y=None, groups=None):
        self.log.append(groups)
        return super().split(X, y, groups)


def solve_qp(Q, linear, A, b, start, upper=None):
    """Return the least ``x'Qx / 2 - linear'x`` over 0 <= x <= upper with Ax = b, by SLSQP."""
    unit = np.abs(Q).max()
    result = minimize(
        lambda x: ((x @ Q @ x / 2 - linear @ x) / unit, (Q @ x - linear) / unit),
        start,
        jac=True,
        method="SLSQP",
        bounds=[(0, top) for top in ([None] * len(start) if upper is None else upper)],
        constraints={"type": "eq", "fun": lambda x: A @ x - b, "jac": lambda x: A},
        options={"ftol": 1e-16, "maxiter": 3000},
    )
    return result.fun * unit


class FirstColumnAsRisk(BaseEstimator):
    """A survival model that gives a risk, and no curves. Stored models hold it by this name."""

    def fit(self, X, y):
        return self

    def predict(self, X):
        return X[:, 0]
