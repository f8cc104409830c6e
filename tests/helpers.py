"""Small problems and spies that several test modules use."""

from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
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
