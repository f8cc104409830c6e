"""Scoring a two-stage model by what it predicts from the tests that its policy buys.

A scorer calls ``predict(X)``, which is the first stage alone. So it is given a stand-in for the
model, which adds the results that were bought to each such call.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object
from sklearn.utils.validation import check_is_fitted

from sidelearn._base.scorers import takes_weights, warn_if_unweighted
from sidelearn._meta.inspection import steps_and_model
from sidelearn._typing import Array, Data
from sidelearn._validation import class_labels, labels, privileged
from sidelearn._validation.features import as_raw_table, count_rows, is_dict_of_columns, take_rows


def policy_scorer(scoring: str | Callable[..., float]) -> Callable[..., float]:
    """Return a scorer of a two-stage model's predictions from the tests that its policy buys.

    An ordinary scorer sees only the first stage, and so scores every budget the same. This one
    needs the ``X_priv`` of the test rows, which scikit-learn hands to a scorer only under metadata
    routing. It requests that itself, and ``sample_weight`` too. Unlabelled rows are not scored.

    The score does not count the prices, so a search over ``budget`` tends to choose the largest.
    Read its ``cv_results_`` for what each budget gains.

    Parameters
    ----------
    scoring : str or callable
        A name from `sklearn.metrics.get_scorer_names`, or a scorer, as from ``make_scorer``. A name
        such as "recall" is about the model's ``pos_label``, if that is set. A scorer keeps its own
        ``pos_label``, and its own request for ``sample_weight``.

    Returns
    -------
    callable
        ``scorer(model, X, y, *, X_priv, sample_weight=None)``, where the model is a fitted
        `TwoStageClassifier` or `TwoStageRegressor`, or a pipeline or a search that ends in one.

    Examples
    --------
    >>> from sklearn import config_context
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import cross_val_score
    >>> from sidelearn import TwoStageClassifier
    >>> from sidelearn.datasets import make_diagonal
    >>> from sidelearn.model_selection import policy_scorer
    >>> X, X_priv, y = make_diagonal(120, random_state=0)
    >>> model = TwoStageClassifier(LogisticRegression(), budget=0.3)
    >>> scorer = policy_scorer("accuracy")
    >>> with config_context(enable_metadata_routing=True):
    ...     scores = cross_val_score(model, X, y, scoring=scorer, params={"X_priv": X_priv}, cv=3)
    >>> scores.shape
    (3,)
    """
    if not (isinstance(scoring, str) or callable(scoring)):
        raise TypeError(
            f"scoring must be one name, such as 'accuracy', or one scorer, not {scoring!r}. For "
            "several, give the search a dict with a policy_scorer for each."
        )

    get_scorer(scoring)  # refuses an unknown name, and a metric in place of a scorer
    return _PolicyScorer(scoring)


class _PolicyScorer:
    """What `policy_scorer` returns."""

    def __init__(self, scoring: str | Callable[..., float]) -> None:
        self.scoring = scoring

    def __repr__(self) -> str:
        return f"policy_scorer({self.scoring!r})"

    def get_metadata_routing(self) -> MetadataRequest:
        """Request ``X_priv``, and the weights unless the user's scorer has another request."""
        own_requests = get_routing_for_object(get_scorer(self.scoring)).score.requests
        weights_request = own_requests.get("sample_weight")
        if weights_request is None:
            weights_request = True

        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="X_priv", alias=True)
        request.score.add_request(param="sample_weight", alias=weights_request)
        return request

    def __call__(
        self,
        estimator: Any,
        X: Data,
        y: Data,
        *,
        X_priv: Data = None,
        sample_weight: Data = None,
    ) -> float:
        check_is_fitted(estimator)
        transformers, model = steps_and_model(estimator)
        _check_call(model, X_priv)

        labels.refuse_other_order(X, y=y, sample_weight=sample_weight)
        if is_dict_of_columns(X):  # any other X stays as it is, since a pipeline may take texts
            X = as_raw_table(X)
        n_rows = count_rows(X)
        X_priv = privileged.check_alignment(X_priv, X, y, n_rows)
        truth, labeled = _read_truth(model, y, n_rows)

        metadata = {}
        warn_if_unweighted(self.scoring, sample_weight)
        weights = labels.check_sample_weight(sample_weight, n_rows, ignored=~labeled)
        if weights is not None and takes_weights(self.scoring):
            metadata["sample_weight"] = weights[labeled]

        if not labeled.all():
            X = take_rows(X, np.flatnonzero(labeled))
            X_priv = take_rows(X_priv, np.flatnonzero(labeled))

        features = X
        for transformer in transformers:
            features = transformer.transform(features)
        if hasattr(features, "iloc") and hasattr(X_priv, "iloc"):
            X_priv = X_priv.set_axis(features.index)  # a step may have numbered the rows anew
        bought = model.apply_policy(features, X_priv)

        kind = self._kind_of_stand_in(model, truth)
        stand_in = kind(model, X, features, bought)
        scorer = get_scorer(self.scoring)
        return scorer(stand_in, X, stand_in.recode(truth), **metadata)

    def _kind_of_stand_in(self, model: Any, truth: Array) -> type["_UnderPolicy"]:
        if not is_classifier(model):
            return _Regressor

        # A named metric takes the label 1 as positive, and has no other way to be told.
        is_binary = len(model.classes_) == 2 and np.isin(truth, model.classes_).all()
        if isinstance(self.scoring, str) and is_binary and model.pos_label is not None:
            return _PositiveAsOne
        return _Classifier


def _check_call(model: Any, X_priv: Data) -> None:
    if not hasattr(model, "apply_policy"):
        raise TypeError(
            f"policy_scorer got a {type(model).__name__}, which has no policy. Score it with an "
            "ordinary scorer, or wrap it in TwoStageClassifier or TwoStageRegressor."
        )
    if X_priv is None:
        raise ValueError(
            "policy_scorer got no X_priv for the test rows, which reaches a scorer only under "
            "metadata routing. Call sklearn.set_config(enable_metadata_routing=True), and then "
            "search.fit(X, y, X_priv=X_priv) or cross_val_score(..., params={'X_priv': X_priv})."
        )


def _read_truth(model: Any, y: Data, n_rows: int) -> tuple[Array, Array]:
    """Return the targets of the labelled rows, and a mask of those rows."""
    if not is_classifier(model):
        targets = labels.read_targets(y, n_rows, allow_missing=True)
        labeled = labels.has_target(targets)
        return targets[labeled], labeled

    known = [*model.classes_.tolist(), model._marker_]
    given = class_labels.read_known_labels(y, n_rows, known)
    labeled = ~class_labels.is_unlabeled(given, model._marker_)
    if not labeled.any():
        raise ValueError("y has no labelled row to score. In a search, use cv=LabeledKFold().")
    return class_labels.check_labels(given[labeled]), labeled


class _UnderPolicy(BaseEstimator):
    """A model that answers for the rows ``X``, from their ``features`` and ``bought`` results."""

    def __init__(self, model: Any, X: Data, features: Data, bought: Data) -> None:
        self.model = model
        self.X = X
        self.features = features
        self.bought = bought

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def recode(self, targets: Array) -> Array:
        """Return the targets as the scorer is to see them."""
        return targets

    def predict(self, X: Data) -> Array:
        return self.recode(self._answer(self.model.predict, X))

    def _answer(self, method: Callable[..., Array], X: Data) -> Array:
        if X is not self.X:
            raise ValueError(
                "scoring asked for predictions of another table than its X, whose test results "
                "policy_scorer does not have. Predict X as it is given, and select rows afterwards."
            )
        return method(self.features, X_priv=self.bought)


class _Regressor(RegressorMixin, _UnderPolicy):
    """A regressor under its policy."""


class _Classifier(ClassifierMixin, _UnderPolicy):
    """A classifier under its policy."""

    @property
    def classes_(self) -> Array:
        return self.model.classes_

    def predict_proba(self, X: Data) -> Array:
        return self._answer(self.model.predict_proba, X)

    def decision_function(self, X: Data) -> Array:
        return self._answer(self.model.decision_function, X)


class _PositiveAsOne(_Classifier):
    """A classifier of two classes, whose ``pos_label`` is shown as 1, and the other class as 0."""

    @property
    def classes_(self) -> Array:
        return np.array([0, 1])

    @property
    def _is_reversed(self) -> bool:
        return bool(self.model.classes_[0] == self.model.pos_label)

    def recode(self, targets: Array) -> Array:
        return (targets == self.model.pos_label).astype(int)

    def predict_proba(self, X: Data) -> Array:
        probabilities = super().predict_proba(X)
        if self._is_reversed:
            return probabilities[:, ::-1]
        return probabilities

    def decision_function(self, X: Data) -> Array:
        scores = super().decision_function(X)
        if self._is_reversed:
            return -scores
        return scores
