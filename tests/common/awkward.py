"""Seeded problems of the kinds that break estimators: skewed, sparse, wide, tied or lopsided."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import has_fit_parameter

import sidelearn
from tests.estimators import answers, target_for

N_TEST = 300


def _skewed(rng, n_rows):
    Z = rng.normal(size=(n_rows, 4))
    return np.exp(Z), Z[:, 0] + Z[:, 1]


def _heavy_tailed(rng, n_rows):
    X = rng.standard_t(2, size=(n_rows, 4))
    return X, np.tanh(X[:, 0]) + np.tanh(X[:, 1])


def _sparse(rng, n_rows):
    X = rng.lognormal(size=(n_rows, 12)) * (rng.random((n_rows, 12)) < np.linspace(0.5, 0.05, 12))
    return X, (X[:, :4] > 0) @ [1.0, 1.0, -1.0, 1.0] + np.log1p(X[:, 0])


def _wide(rng, n_rows):
    Z = rng.normal(size=(n_rows, 3))
    return Z @ rng.normal(size=(3, 120)) + 2 * rng.normal(size=(n_rows, 120)), Z[:, 0]


def _tied(rng, n_rows):
    X = 1.0 * rng.integers(0, [2, 3, 4, 5, 6], size=(n_rows, 5))
    return X, X[:, 2] + X[:, 3] - X[:, 0]


KINDS = {
    "skewed": _skewed,
    "heavy-tailed": _heavy_tailed,
    "sparse": _sparse,
    "wide": _wide,
    "tied": _tied,
    "rare class": _skewed,
}


@dataclass
class Problem:
    X: object
    X_priv: object
    y: np.ndarray
    is_labeled: np.ndarray
    X_test: object
    y_test: np.ndarray
    weights: object = None

    def with_features(self, change):
        return replace(self, X=change(self.X), X_test=change(self.X_test))

    def take(self, rows):
        return replace(
            self,
            X=self.X[rows],
            X_priv=self.X_priv[rows],
            y=self.y[rows],
            is_labeled=self.is_labeled[rows],
        )

    def fit(self, model):
        """Fit with all that the model takes, of the privileged columns and unlabelled rows."""
        y = self.y
        if takes_unlabeled(model) and not self.is_labeled.all():
            y = np.where(self.is_labeled, y, None if y.dtype.kind == "U" else np.nan)
        params = {}
        if has_fit_parameter(model, "X_priv"):
            params["X_priv"] = self.X_priv
        if self.weights is not None:
            params["sample_weight"] = self.weights
        return model.fit(self.X, target_for(model, y), **params)

    def answers(self, model):
        return answers(self.fit(model), self.X_test)

    def loss(self, model):
        """Return the test loss, as a share of that of the best constant."""
        found = self.answers(model)
        if is_classifier(model):
            truth = 1.0 * (self.y_test[:, None] == model.classes_)
        elif is_regressor(model):
            truth = self.y_test
        else:  # the concordance of a constant is one half
            return 2 * (1 - model.score(self.X_test, target_for(model, self.y_test)))
        return ((found - truth) ** 2).sum() / ((truth - truth.mean(axis=0)) ** 2).sum()


def takes_unlabeled(model):
    kinds = (sidelearn.TELMClassifier, sidelearn.TELMRegressor, sidelearn.TSVMClassifier)
    return isinstance(model, kinds)


def make_awkward(kind, model, n_rows=60, seed=0):
    """Return a problem for this model, of which a transductive one has two labels in three."""
    rng = np.random.default_rng(seed)
    X, signal = KINDS[kind](rng, n_rows + N_TEST)
    signal = (signal - signal.mean()) / signal.std()
    X_priv = signal[:, None] * [1, -0.5] + 0.3 * rng.normal(size=(len(X), 2))
    y = signal + 0.3 * rng.normal(size=len(X))
    if is_classifier(model):
        y = np.digitize(y, np.quantile(y[:n_rows], [0.5, 0.95] if kind == "rare class" else [0.5]))
    is_labeled = (np.arange(n_rows) % 3 > 0) | (y[:n_rows] == 2)
    return Problem(X[:n_rows], X_priv[:n_rows], y[:n_rows], is_labeled, X[n_rows:], y[n_rows:])
