"""Class probabilities from any classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

from sidelearn._base import ProbabilisticClassifier
from sidelearn._delegation import fit_delegate
from sidelearn._platt import class_scores
from sidelearn._targets import LabeledRows, or_ones, take
from sidelearn._tuning import Search
from sidelearn._typing import Array, Seed

_MAX_CALIBRATION_ROWS = 100_000


class PlattClassifier(ProbabilisticClassifier):
    """Gives probabilities to a classifier that has none, from its held-out scores."""

    scoring = None

    def __init__(self, estimator: Any, *, cv: Any = 6, random_state: Seed = None) -> None:
        self.estimator = estimator
        self.cv = cv
        self.random_state = random_state

    def fit(
        self, X: Array, y: Array, sample_weight: Array | None = None, groups: Array | None = None
    ) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.n_features_in_ = X.shape[1]
        weights = or_ones(sample_weight, len(y))
        data = LabeledRows(X, codes, weights, sample_weight, groups)
        search = Search.plan(self, data, _MAX_CALIBRATION_ROWS)

        def fit_on(rows: Array | slice) -> Any:
            options = take(sample_weight, rows), take(groups, rows)
            return fit_delegate(clone(self.estimator), X[rows], y[rows], *options)

        held_out = [
            self._scores(fit_on(search.rows[train]), search.X[test])[None]
            for train, test in search.splits
        ]
        self.estimator_ = fit_on(search.rows if weights.min() == 0 else slice(None))
        self._platt_ = search.calibrate(held_out, 0, self._scores(self.estimator_, search.X))
        return self

    def _scores(self, model: Any, X: Array) -> Array:
        if not hasattr(model, "decision_function"):
            return np.where(model.predict(X)[:, None] == self.classes_, 1.0, -1.0)
        if getattr(model, "decision_function_shape", None) == "ovo":
            model.set_params(decision_function_shape="ovr")
        return spread_columns(class_scores(model.decision_function(X)), model, self.classes_)

    def _proba(self, X: Array) -> Array:
        return self._platt_.predict_proba(self._scores(self.estimator_, X))


def fit_probabilistic(
    classifier: Any, X: Array, y: Array, weights: Array | None, groups: Array | None, cv: Any
) -> Any:
    """Fit a classifier that we own a clone of, and return a model with ``predict_proba``."""
    used = y if weights is None else y[weights > 0]
    if (used == used[0]).all():
        return DummyClassifier().fit(X[:1], used[:1])
    if not hasattr(classifier, "predict_proba"):
        classifier = PlattClassifier(classifier, cv=cv)
    return fit_delegate(classifier, X, y, weights, groups)


def spread_columns(values: Array, model: Any, classes: Array) -> Array:
    """Lay a model's columns out by ``classes``, with 0 for those that it never saw."""
    spread = np.zeros((len(values), len(classes)))
    spread[:, np.searchsorted(classes, model.classes_)] = values
    return spread
