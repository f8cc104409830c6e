"""Class probabilities from any classifier."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

from sidelearn._core.base import ProbabilisticClassifier
from sidelearn._core.children import fit_child
from sidelearn._core.held_out import predict_held_out
from sidelearn._core.rows import Rows
from sidelearn._core.search import Search
from sidelearn._core.semi_supervised import fit_semi_supervised, learns_from_unlabeled
from sidelearn._core.splits import TUNING_FOLDS, check_cv
from sidelearn._core.targets.classes import Classes
from sidelearn._math.scores import class_scores, spread_columns
from sidelearn._typing import Array, Data, Seed

_MAX_CALIBRATION_ROWS = 100_000  # ample for a slope and the intercepts


class PlattClassifier(ProbabilisticClassifier):
    """Gives probabilities to a classifier that has none, from its held-out scores."""

    def __init__(
        self, estimator: Any, *, cv: Any = TUNING_FOLDS, random_state: Seed = None
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.random_state = random_state

    def fit(
        self, X: Array, y: Array, sample_weight: Array | None = None, groups: Array | None = None
    ) -> Self:
        classes, codes = np.unique(y, return_inverse=True)
        X_priv = np.empty((len(y), 0))
        rows = Rows(X, codes, X_priv, sample_weight, groups, Classes(classes), cv=check_cv(self.cv))
        self._record_inputs(rows)
        search = Search.plan(rows, _MAX_CALIBRATION_ROWS, random_state=self.random_state)
        sample = rows[search.positions]
        held_out = predict_held_out(self._fit_and_score, sample, search.splits)
        self.estimator_ = fit_child(clone(self.estimator), rows[rows.weights > 0])
        self._platt_ = search.calibrate(held_out, 0, self._scores(self.estimator_, sample.X))
        return self

    def _fit_and_score(self, train: Rows, test: Rows) -> Array:
        """Return the class scores of the one candidate of the search."""
        return self._scores(fit_child(clone(self.estimator), train), test.X)[np.newaxis]

    def _scores(self, model: Any, X: Array) -> Array:
        if not hasattr(model, "decision_function"):
            return np.where(model.predict(X)[:, None] == self.classes_, 1.0, -1.0)
        if getattr(model, "decision_function_shape", None) == "ovo":
            model.set_params(decision_function_shape="ovr")
        scores = class_scores(model.decision_function(X))
        return spread_columns(scores, model.classes_, self.classes_)

    def _map_proba(self, X: Data, convert: Callable[[Array], Array]) -> Array:
        """Leave the checks to the classifier, which may take gaps or a raw table."""
        return convert(self._platt_.predict_proba(self._scores(self.estimator_, X)))


def fit_probabilistic(classifier: Any, rows: Rows, *, warn: bool = True) -> Any:
    """Fit a classifier that we own a clone of, and return a model with ``predict_proba``."""
    used = rows.labels[rows.labeled & (rows.weights > 0)]
    if (used == used[0]).all():
        return DummyClassifier().fit(rows.X[:1], used[:1])
    if learns_from_unlabeled(classifier):
        return fit_semi_supervised(classifier, rows)
    return fit_child(with_probabilities(classifier, rows.cv), rows, warn=warn)


def with_probabilities(classifier: Any, cv: Any) -> Any:
    """Return the classifier, Platt-scaled if it will have no ``predict_proba``."""
    # A stack with the default final estimator shows neither method until it is fitted.
    if hasattr(classifier, "predict_proba") or not hasattr(classifier, "predict"):
        return classifier
    return PlattClassifier(classifier, cv=cv)
