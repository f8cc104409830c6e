"""Class probabilities from a user's classifier, and the threshold by which it decides."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import BaseEnsemble
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from sidelearn._base.estimators import ProbabilisticClassifier
from sidelearn._base.held_out import predict_held_out
from sidelearn._base.rows import Rows
from sidelearn._base.search import Search
from sidelearn._meta.fitting import fit_child
from sidelearn._meta.inspection import steps_and_model
from sidelearn._meta.semi_supervised import fit_semi_supervised, learns_from_unlabeled
from sidelearn._solvers.arrays import class_scores, spread_columns
from sidelearn._splitting.splits import TUNING_FOLDS, check_cv
from sidelearn._targets.classes import Classes
from sidelearn._typing import Array, Data, Seed

_MAX_CALIBRATION_ROWS = 100_000  # ample for a slope and the intercepts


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


class PlattClassifier(ProbabilisticClassifier):
    """Gives probabilities to a classifier that has none, from its held-out scores."""

    def __init__(
        self,
        estimator: Any,
        *,
        cv: Any = TUNING_FOLDS,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.random_state = random_state

    def fit(
        self,
        X: Array,
        y: Array,
        sample_weight: Array | None = None,
        groups: Array | None = None,
    ) -> Self:
        classes, codes = np.unique(np.asarray(y), return_inverse=True)
        rows = Rows(
            X,
            codes,
            X_priv=np.empty((len(y), 0)),
            sample_weight=sample_weight,
            groups=groups,
            target=Classes(classes),
            cv=check_cv(self.cv),
        )
        self._record_inputs(rows)

        search = Search.plan(rows, _MAX_CALIBRATION_ROWS, random_state=self.random_state)
        sample = rows[search.positions]
        held_out = predict_held_out(self._fit_and_score, sample, search.splits)

        self.estimator_ = self._fit_clone(rows[rows.weights > 0])
        self._platt_ = search.calibrate(held_out, 0, self._scores(self.estimator_, sample.X))
        return self

    def _fit_clone(self, rows: Rows) -> Any:
        return _with_class_scores(fit_child(clone(self.estimator), rows))

    def _fit_and_score(self, train: Rows, test: Rows) -> Array:
        """Return the class scores of the one candidate of the search."""
        scores = self._scores(self._fit_clone(train), test.X)
        return scores[np.newaxis]

    def _scores(self, model: Any, X: Array) -> Array:
        if not hasattr(model, "decision_function"):
            return np.where(model.predict(X)[:, None] == self.classes_, 1.0, -1.0)

        scores = class_scores(model.decision_function(X))
        return spread_columns(scores, model.classes_, self.classes_)

    def _map_proba(self, X: Data, convert: Callable[[Array], Array]) -> Array:
        """Leave the checks to the classifier, which may take missing values or a raw table."""
        scores = self._scores(self.estimator_, X)
        return convert(self._platt_.predict_proba(scores))


def _deciding_models(fitted: Any) -> list[Any]:
    """Return a fitted classifier's model, the one that this wraps, and so on inwards."""
    _, model = steps_and_model(fitted)

    if isinstance(model, FrozenEstimator):
        return _deciding_models(model.estimator)
    if isinstance(model, BaseEnsemble):  # its estimator_ is only the template of its members
        return [model]

    for name in ("classifier_", "final_estimator_", "estimator_"):
        if hasattr(model, name):
            return [model, *_deciding_models(getattr(model, name))]
    return [model]


def _with_class_scores(fitted: Any) -> Any:
    """Return a fitted classifier that scores each class, where an SVC would score each pair."""
    if getattr(_deciding_models(fitted)[-1], "decision_function_shape", None) != "ovo":
        return fitted

    fitted = deepcopy(fitted)  # a frozen SVC is the user's own object
    _deciding_models(fitted)[-1].set_params(decision_function_shape="ovr")
    return fitted


def own_cutoff(fitted: Any, X: Data) -> float | None:
    """Return the probability from which a classifier with a threshold predicts its second class.

    None means that it has no threshold of its own. ``X`` holds its training rows.
    """
    for model in _deciding_models(fitted):
        if isinstance(model, FixedThresholdClassifier) and model.threshold != "auto":
            _require_probability_threshold(model)
            return _as_cutoff(model.threshold, of_first=model.pos_label == model.classes_[0])

        if isinstance(model, TunedThresholdClassifierCV):
            _require_probability_threshold(model)

            # Its scorer says which class is positive, and only its predictions show that.
            reaches = fitted.predict_proba(X) >= model.best_threshold_
            is_predicted = fitted.predict(X)[:, None] == fitted.classes_
            first, second = (reaches == is_predicted).sum(axis=0)
            return _as_cutoff(model.best_threshold_, of_first=first > second)
    return None


def _require_probability_threshold(model: Any) -> None:
    if model.response_method == "decision_function" or not hasattr(model, "predict_proba"):
        raise ValueError(
            f"The threshold of {type(model).__name__} is on its decision_function, but the two "
            "stages decide by probabilities. Put the threshold on predict_proba, or set cutoff."
        )


def _as_cutoff(threshold: float, *, of_first: bool) -> float:
    cutoff = threshold
    if of_first:
        cutoff = np.nextafter(1 - threshold, 1)  # at the threshold itself, the first class wins

    margin = np.finfo(float).eps  # the costs that a cutoff implies must be finite
    return float(np.clip(cutoff, margin, 1 - margin))
