"""Fitting a LUPI estimator, or a pipeline or search that ends in one, as one arm of a comparison.

scikit-learn has no way to hand privileged features to ``predict``, which the all-features arm
needs, also inside a search's own folds. So a search sees an `Arm`, whose ``X`` is row
numbers. It looks the rows up and walks the pipeline itself, which also takes ``X_priv`` and
``groups`` to the right place whatever the metadata routing says.
"""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from sidelearn._delegation import is_search
from sidelearn._splits import check_cv, inner_splits
from sidelearn._targets import take
from sidelearn._typing import Array, Data
from sidelearn._validation import densify
from sidelearn.exceptions import MissingPrivilegedWarning
from sidelearn.lupi._privileged import (
    PrivilegedEstimator,
    encode_privileged,
    fill_missing,
    measured_means,
    transform_privileged,
)

ARMS = ("standard", "lupi", "shuffled", "all_features")


def _take_rows(table: Data, rows: Array) -> Data:
    """Index a list, array, sparse matrix, or pandas or polars table by position."""
    if isinstance(table, list | tuple):
        return [table[k] for k in rows]
    return table.iloc[rows] if hasattr(table, "iloc") else table[rows]


@dataclass
class Study:
    """Rows of a data set, with ``X`` and ``priv`` as the user holds them."""

    X: Data
    y: Array
    priv: Data
    groups: Array | None

    def __getitem__(self, rows: Array) -> "Study":
        X, priv = _take_rows(self.X, rows), _take_rows(self.priv, rows)
        return Study(X, self.y[rows], priv, take(self.groups, rows))

    def shuffled(self, rng: np.random.RandomState) -> "Study":
        return replace(self, priv=_take_rows(self.priv, rng.permutation(len(self.y))))

    def row_numbers(self) -> Array:
        return np.arange(len(self.y))[:, None]

    def strata(self, estimator: Any) -> Array:
        codes = np.unique(self.y, return_inverse=True)[1]
        return codes if is_classifier(estimator) else 0 * codes


def final_estimator(estimator: Any) -> PrivilegedEstimator:
    """Return the LUPI estimator that a pipeline or search ends in."""
    if isinstance(estimator, Pipeline):
        return final_estimator(estimator.steps[-1][1])
    if is_search(estimator):
        if not estimator.refit:
            raise ValueError(
                "The search in estimator has refit=False, so it has no model. Set refit."
            )
        return final_estimator(estimator.estimator)
    if not isinstance(estimator, PrivilegedEstimator):
        raise ValueError(
            "estimator must be a sidelearn LUPI estimator, such as SKTLUPIClassifier(), or a "
            f"Pipeline or search that ends in one, but it ends in {estimator!r}."
        )
    return estimator


@dataclass
class Fitted:
    """Fitted transformers and the estimator after them."""

    transformers: list[Any]
    final: Any
    priv_encoding: tuple[Any, Array] | None = None  # transformer and means, to append X_priv

    def features(self, study: Study) -> Data:
        X = study.X
        for transformer in self.transformers:
            X = transformer.transform(X)
        if self.priv_encoding is None:
            return X
        transformer, means = self.priv_encoding
        return _append(X, fill_missing(transform_privileged(study.priv, transformer), means))


def _append(X: Data, priv: Array) -> Array:
    return np.hstack([np.asarray(densify(X)), priv])


def fit_arm(estimator: Any, study: Study, arm: str) -> Fitted:
    """Fit an estimator that we own a clone of. Metadata routing must be off."""
    if isinstance(estimator, Pipeline):
        steps, X = [s for _, s in estimator.steps[:-1] if s not in (None, "passthrough")], study.X
        for step in steps:
            X = step.fit_transform(X, study.y)
        fitted = fit_arm(estimator.steps[-1][1], replace(study, X=X), arm)
        return replace(fitted, transformers=steps + fitted.transformers)
    if is_search(estimator):
        estimator.estimator = Arm(estimator.estimator, study, arm)
        estimator.scoring = on_real_rows(estimator.scoring)
        if study.groups is not None:
            strata = study.strata(estimator)
            estimator.cv = inner_splits(check_cv(estimator.cv), study.X, strata, study.groups)
        estimator.fit(study.row_numbers(), study.y)
        return estimator.best_estimator_.fitted_

    X, priv, encoding = study.X, study.priv if arm in ("lupi", "shuffled") else None, None
    if arm == "all_features":
        transformer = (
            None if estimator.priv_transformer is None else clone(estimator.priv_transformer)
        )
        values, _ = encode_privileged(study.priv, study.y, transformer)
        encoding = transformer, measured_means(values, None)
        X = _append(X, fill_missing(values, encoding[1]))
    elif priv is not None and hasattr(priv, "iloc") and hasattr(X, "iloc"):
        priv = priv.set_axis(X.index)  # checked once at the start, and since shuffled on purpose
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MissingPrivilegedWarning)
        return Fitted([], estimator.fit(X, study.y, X_priv=priv, groups=study.groups), encoding)


def _forwarded(method: str) -> Any:
    def call(self: "Arm", X: Data, *args: Any) -> Any:
        features = self.fitted_.features(self.look_up(X))
        return getattr(self.fitted_.final, method)(features, *args)

    call.__name__ = method  # scorers tell the kind of output by it
    return available_if(lambda self: hasattr(self.estimator, method))(call)


class Arm(BaseEstimator):
    """An estimator on the row numbers of a study, with the parameters of the one it wraps."""

    def __init__(self, estimator: Any, study: Study, arm: str) -> None:
        self.estimator = estimator
        self.study = study
        self.arm = arm

    def __sklearn_clone__(self) -> "Arm":
        return Arm(clone(self.estimator), self.study, self.arm)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return self.estimator.get_params(deep)

    def set_params(self, **params: Any) -> Self:
        self.estimator.set_params(**params)
        return self

    def fit(self, rows: Array, y: Data = None) -> Self:
        return self.adopt(fit_arm(self.estimator, self.study[rows[:, 0]], self.arm))

    def adopt(self, fitted: Fitted) -> Self:
        self.fitted_ = fitted
        return self

    def look_up(self, X: Data) -> Study:
        return self.study[X[:, 0]]

    @property
    def classes_(self) -> Array:
        return self.fitted_.final.classes_

    predict = _forwarded("predict")
    predict_proba = _forwarded("predict_proba")
    decision_function = _forwarded("decision_function")
    score = _forwarded("score")


class _ArmOnTestRows(Arm):
    """A fitted arm whose study is one test set, and whose ``X`` is those rows themselves."""

    def look_up(self, X: Data) -> Study:
        return replace(self.study, X=X)


def score_rows(scorer: Any, arm: Arm, rows: Array, y: Array) -> Any:
    """Call a scorer with the rows that the numbers stand for, since it may read them."""
    test = arm.look_up(rows)
    return scorer(_ArmOnTestRows(arm.estimator, test, arm.arm).adopt(arm.fitted_), test.X, y)


def on_real_rows(scoring: Any) -> Any:
    """Adapt the callables in a search's ``scoring`` to row numbers."""
    if isinstance(scoring, dict):
        return {name: on_real_rows(scorer) for name, scorer in scoring.items()}
    return partial(score_rows, scoring) if callable(scoring) else scoring
