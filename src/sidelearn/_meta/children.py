"""Fitting a child estimator, ours or the user's, inside one of our fits.

`fit_child` passes on the sample weights and ``X_priv``, and makes the child's own splits keep
groups and copies whole. Three functions add to it:

- `fit_semi_supervised` marks unlabelled rows as the child expects. scikit-learn's want -1.
- `fit_regressor` standardises the target. The penalty of a lasso, the tube of an SVR and the
  learning rate of a network all presume about unit variance, and kernel ridge a mean of 0.
- `fit_probabilistic` gives class probabilities to a classifier that has none, by Platt scaling.
"""

import inspect
import re
import warnings
from collections.abc import Callable, Iterator
from contextvars import copy_context
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
from sklearn.pipeline import Pipeline
from sklearn.semi_supervised import LabelPropagation, LabelSpreading, SelfTrainingClassifier
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

from sidelearn._base.estimators import Estimator, ProbabilisticClassifier
from sidelearn._base.held_out import predict_held_out
from sidelearn._base.rows import Rows
from sidelearn._base.search import Search
from sidelearn._meta.inspection import last_step, nested_estimators, parts_of
from sidelearn._meta.transformers import fit_and_transform
from sidelearn._runtime import import_extra
from sidelearn._solvers.arrays import as_columns, class_scores, densify, spread_columns
from sidelearn._solvers.scaling import Standardizer, affine_scaler
from sidelearn._splitting.splits import TUNING_FOLDS, check_cv
from sidelearn._targets.classes import Classes
from sidelearn._typing import Array, Data, Seed
from sidelearn._validation.labels import IS_INNER_FIT
from sidelearn._validation.privileged import Privileged

# These hand every row to their parts, in order, so row numbers mean the same inside them.
_KEEP_ROWS = (Pipeline, TransformedTargetRegressor, VotingClassifier, VotingRegressor)

# These pass weights on only under metadata routing.
_ROUTING_ONLY = (OneVsRestClassifier, OneVsOneClassifier, OutputCodeClassifier)

# No tag marks a classifier that learns from unlabelled rows.
SEMI_SUPERVISED = (LabelPropagation, LabelSpreading, SelfTrainingClassifier)

# Ours and least squares do not depend on the units; in the other two the user has chosen them.
_KEEP_UNITS = (Estimator, LinearRegression, FrozenEstimator, TransformedTargetRegressor)
# Losses and scores that measure a target from 0. No tag tells of them in trees and searches.
_RATIO_LOSS = re.compile("poisson|gamma|tweedie|percentage|mape|squared_?log", re.IGNORECASE)

_UNWEIGHTED = "takes no sample_weight, but this fit weighs its rows"
_MAX_CALIBRATION_ROWS = 100_000  # ample for a slope and the intercepts


def _seeing_all_rows(estimator: Any) -> Iterator[Any]:
    yield estimator
    if isinstance(estimator, _KEEP_ROWS):
        for part in parts_of(estimator):
            yield from _seeing_all_rows(part)


def takes_listed_splits(estimator: Any) -> list[Any]:
    """Return the predictors within an estimator whose ``cv`` may be a list of row numbers."""
    found = []
    for part in _seeing_all_rows(estimator):
        params = part.get_params(deep=False)
        needs_own = params.get("store_cv_results") or params.get("alpha_per_target")  # RidgeCV
        predicts = hasattr(type(part), "predict")
        if predicts and "cv" in params and not isinstance(part.cv, str) and not needs_own:
            found.append(part)
    return found


def route_groups(estimator: Any, rows: Rows, *, warn: bool) -> dict[str, Any]:
    """Make an estimator's splits keep groups and copies whole, and return its fit arguments."""
    if rows.groups is None or np.ptp(rows.groups) == 0:
        # Only a mere number of folds is replaced. Our own estimators find the copies alone.
        rows = replace(rows, groups=None)
        for part in takes_listed_splits(estimator):
            plain = isinstance(part.cv, int | None) and not isinstance(part, Estimator)
            if plain and rows.groups_or_copies() is not None:
                part.cv = replace(rows, cv=check_cv(part.cv)).splits()
        return {}
    prefix, receiver = last_step(estimator)
    if isinstance(receiver, TransformedTargetRegressor) and receiver.regressor is not None:
        inner_prefix, receiver = last_step(receiver.regressor)
        prefix += inner_prefix
    options = {}
    served: list[Any] = []
    if has_fit_parameter(receiver, "groups"):
        options[f"{prefix}groups"] = rows.groups
        served += nested_estimators(receiver)  # it sees to its own parts
    for part in takes_listed_splits(estimator):
        if not any(part is other for other in served):
            part.cv = replace(rows, cv=check_cv(part.cv)).splits()
            served.append(part)
    for part in nested_estimators(estimator):
        if warn and _splits_rows(part) and not any(part is other for other in served):
            warnings.warn(
                f"groups cannot reach the {type(part).__name__} in {type(estimator).__name__}, "
                "so its own splits mix the rows of a group, and its choices are optimistic. Fix "
                "its settings, or pass it without a wrapper and with a cv.",
                stacklevel=2,
            )
    return options


def _splits_rows(estimator: Any) -> bool:
    params = estimator.get_params(deep=False)
    if "cv" in params:
        return not isinstance(params["cv"], str)
    return has_fit_parameter(estimator, "groups")


def is_search(estimator: Any) -> bool:
    """Tell whether an estimator is a parameter search, such as ``GridSearchCV``."""
    return all(hasattr(estimator, name) for name in ("estimator", "refit", "error_score"))


def weight_argument(estimator: Any) -> str | None:
    """Return the name under which ``fit`` takes sample weights, if it does."""
    prefix, last = last_step(estimator)
    if has_fit_parameter(last, "sample_weight") or isinstance(last, FrozenEstimator):
        return f"{prefix}sample_weight"
    if not _takes_any_keyword(last):
        return None
    # A wrapper hands its **params to the estimators in it, so those must take them.
    wrapped = getattr(last, "estimator", getattr(last, "regressor", None))
    if wrapped is not None:
        inner = weight_argument(wrapped)
        return inner and prefix + inner
    parts = list(parts_of(last))
    all_take = parts and all(weight_argument(part) == "sample_weight" for part in parts)
    return f"{prefix}sample_weight" if all_take else None


def _takes_any_keyword(estimator: Any) -> bool:
    parameters = inspect.signature(estimator.fit).parameters.values()
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)


def require_weights(estimator: Any) -> str:
    """Return the name under which ``fit`` takes sample weights."""
    argument = weight_argument(estimator)
    prefix, last = last_step(estimator)
    if argument is None and _takes_any_keyword(last) and not list(parts_of(last)):
        warnings.warn(
            f"{type(last).__name__}.fit does not name sample_weight, so it may ignore the weights "
            "that it gets. Name that parameter in its signature.",
            stacklevel=2,
        )
        return f"{prefix}sample_weight"
    if argument is None:
        raise ValueError(f"{type(estimator).__name__} {_UNWEIGHTED}. Use an estimator that does.")
    return argument


def fit_child(estimator: Any, rows: Rows, *, warn: bool = True) -> Any:
    """Fit an estimator that we own a clone of, keeping groups whole in any splits it makes.

    Where the groups cannot reach a part that splits rows, ``warn`` says so.
    """
    if isinstance(estimator, FrozenEstimator):
        return estimator
    options = route_groups(estimator, rows, warn=warn)
    prefix, last = last_step(estimator)
    if rows.has_privileged:
        options[f"{prefix}X_priv"] = rows.X_priv
    elif isinstance(last, Estimator) and has_fit_parameter(last, "X_priv"):
        options[f"{prefix}X_priv"] = Privileged.WITHHELD
    needs_routing = rows.is_weighted and isinstance(last, _ROUTING_ONLY)
    with config_context(enable_metadata_routing=needs_routing):
        if rows.is_weighted:
            argument = require_weights(estimator)
            options["sample_weight" if needs_routing else argument] = rows.weights
        if needs_routing:
            for part in nested_estimators(estimator):  # only the predictors get the weights
                if has_fit_parameter(part, "sample_weight"):
                    part.set_fit_request(sample_weight=hasattr(part, "predict"))
        context = copy_context()
        context.run(IS_INNER_FIT.set, True)
        return context.run(estimator.fit, rows.X, rows.labels_with_gaps, **options)


def named_columns(estimator: Any, X: Array) -> Data:
    """Return ``X`` under the column names that a frozen estimator was fitted with, if any."""
    names = getattr(estimator, "feature_names_in_", None)
    if names is None or len(names) != X.shape[1]:
        return X
    return import_extra("pandas", "examples").DataFrame(densify(X), columns=names).infer_objects()


def learns_from_unlabeled(estimator: Any) -> bool:
    """Tell whether an estimator, or the last step of a pipeline, is semi-supervised."""
    _, last = last_step(estimator)
    return isinstance(last, SEMI_SUPERVISED) or getattr(type(last), "_takes_unlabeled", False)


def fit_semi_supervised(estimator: Any, rows: Rows) -> Any:
    """Fit a clone that `learns_from_unlabeled`, with those rows marked as it expects."""
    if isinstance(estimator, Pipeline):  # its own fit would show the gaps in y to every step
        *steps, (name, last) = estimator.steps
        X, labels = rows.X, rows.labels[rows.labeled]
        for step in (step for _, step in steps if hasattr(step, "fit")):
            X = fit_and_transform(step, X, labels, rows.labeled)
        estimator.steps = [*steps, (name, fit_semi_supervised(last, replace(rows, X=X)))]
        return estimator
    if getattr(estimator, "unlabeled", None) == "auto":
        estimator.unlabeled = None  # the marker has become a missing label
    if not isinstance(estimator, SEMI_SUPERVISED):
        return fit_child(estimator, rows)
    if rows.is_weighted:
        raise ValueError(f"{type(estimator).__name__} {_UNWEIGHTED}. Use TELMClassifier().")
    coded = CodedClassifier(estimator).fit(rows)
    return estimator if np.array_equal(estimator.classes_, coded.classes_) else coded


class CodedClassifier(ClassifierMixin, Estimator):
    """Fits such a classifier, whatever the labels are."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, rows: Rows) -> Self:
        classes = rows.classes
        # Labels stay as they are where they can, since a class_weight may name them.
        usable = classes.dtype.kind in "if" and -1 not in classes
        codes = classes if usable else np.arange(len(classes))
        self.estimator.fit(rows.X, np.append(codes, -1)[rows.y])
        if -1 in self.estimator.classes_:
            raise ValueError(
                f"{type(self.estimator).__name__} took the unlabelled rows for a class. Pass an "
                "estimator that learns from them, such as SynergyClassifier()."
            )
        self.classes_ = classes[np.searchsorted(codes, self.estimator.classes_)]
        return self

    def predict(self, X: Data) -> Array:
        return self.classes_[np.searchsorted(self.estimator.classes_, self.estimator.predict(X))]

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Data) -> Array:
        return np.nan_to_num(self.estimator.predict_proba(X))

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Data) -> Array:
        return self.estimator.decision_function(X)


def fit_regressor(regressor: Any, rows: Rows, *, standardize: bool = True) -> Any:
    """Fit a regressor that we own a clone of, and return a model in the units of ``rows.y``."""
    if learns_from_unlabeled(regressor):
        return fit_semi_supervised(regressor, rows)
    if standardize and not isinstance(last_step(regressor)[1], _KEEP_UNITS):
        return StandardizedRegressor(regressor).fit(rows)
    return fit_child(regressor, rows)


class StandardizedRegressor(RegressorMixin, Estimator):
    """Fits ``regressor`` to the standardised target, and predicts in the target's own units.

    Any other attribute, such as ``best_params_`` or ``coef_``, is that of the fitted ``regressor``.
    """

    def __init__(self, regressor: Any) -> None:
        self.regressor = regressor

    def __getattr__(self, name: str) -> Any:
        # While it is being unpickled, this has no regressor yet.
        return getattr(None if name.startswith("_") else vars(self).get("regressor"), name)

    def fit(self, rows: Rows) -> Self:
        scaler = Standardizer().fit(as_columns(rows.y), rows.sample_weight)
        if any(map(_needs_origin, nested_estimators(self.regressor))):
            scaler = affine_scaler(0 * scaler.mean_, np.nan_to_num(scaler.scale_, posinf=1.0))
        self.target_scaler_ = scaler
        y = scaler.transform(as_columns(rows.y)).reshape(rows.y.shape)
        fit_child(self.regressor, replace(rows, y=y))
        return self

    def predict(self, X: Data) -> Array:
        return self.target_scaler_.inverse_transform(np.asarray(self.regressor.predict(X)))


def _needs_origin(estimator: Any) -> bool:
    """Tell whether centring would spoil the target, as it would for a Poisson model."""
    options = [value for value in estimator.get_params().values() if isinstance(value, str)]
    if any(map(_RATIO_LOSS.search, options)) or isinstance(estimator, TransformedTargetRegressor):
        return True
    return isinstance(estimator, RegressorMixin) and get_tags(estimator).target_tags.positive_only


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
