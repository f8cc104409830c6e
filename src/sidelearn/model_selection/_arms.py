"""Fitting a LUPI estimator, or a pipeline or search that ends in one, as one arm of a comparison.

scikit-learn has no way to hand privileged features to ``predict``, which the all-features arm
needs, also inside a search's own folds. So a search sees an `Arm`, whose ``X`` is row numbers. It
looks the rows up, which also takes ``X_priv`` and ``groups`` to the right place whatever the
metadata routing says.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from sidelearn._checks.features import densify
from sidelearn._checks.privileged import (
    encode_privileged,
    fill_missing,
    measured_means,
    transform_privileged,
)
from sidelearn._core.base import PrivilegedMixin
from sidelearn._core.children import fit_child, is_search
from sidelearn._core.reader import clone_priv_transformer
from sidelearn._core.rows import Rows
from sidelearn._core.splits import check_cv
from sidelearn._typing import Array, Data
from sidelearn.synergy._encoder import TableEncoder, as_raw_table
from sidelearn.synergy._extras import SynergyMixin

ARMS = ("standard", "lupi", "shuffled", "all_features")


def final_estimator(estimator: Any) -> Any:
    """Return the LUPI estimator that a pipeline or search ends in."""
    if isinstance(estimator, Pipeline):
        return final_estimator(estimator.steps[-1][1])
    if is_search(estimator):
        if not estimator.refit:
            raise ValueError(
                "The search in estimator has refit=False, so it has no model. Set refit."
            )
        return final_estimator(estimator.estimator)
    if not isinstance(estimator, PrivilegedMixin | SynergyMixin):
        raise ValueError(
            "estimator must be a sidelearn LUPI estimator, such as SKTLUPIClassifier(), or a "
            f"Pipeline or search that ends in one, but it ends in {estimator!r}."
        )
    return estimator


@dataclass
class FittedArm:
    """Fitted transformers and the estimator after them."""

    transformers: list[Any]
    final: Any
    appender: Callable[[Data, Data], Array] | None = None  # joins X and X_priv

    def features(self, rows: Rows) -> Data:
        X = rows.X
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X if self.appender is None else self.appender(X, rows.X_priv)


def _append(transformer: Any, means: Array, X: Data, X_priv: Data) -> Array:
    priv = fill_missing(transform_privileged(X_priv, transformer), means)
    return np.hstack([np.asarray(densify(X)), priv])


def _append_encoded(
    encoder: TableEncoder, priv_encoder: TableEncoder, X: Data, X_priv: Data
) -> Array:
    return np.hstack([encoder.transform(as_raw_table(X)), priv_encoder.transform(X_priv)])


def fit_arm(estimator: Any, rows: Rows, arm: str) -> FittedArm:
    """Fit an estimator that we own a clone of. Metadata routing must be off."""
    if isinstance(estimator, Pipeline):
        # The last step does nothing, so that each of the user's is fitted as in their pipeline.
        *steps, (name, last) = estimator.steps
        head = Pipeline([*steps, (name, FunctionTransformer())], memory=estimator.memory)
        fitted = fit_arm(last, replace(rows, X=head.fit_transform(rows.X, rows.labels)), arm)
        return replace(fitted, transformers=[head, *fitted.transformers])
    if is_search(estimator):
        estimator.estimator = Arm(estimator.estimator, rows, arm)
        estimator.scoring = on_real_rows(estimator.scoring)
        plain = estimator.cv is None or isinstance(estimator.cv, int)
        if rows.groups is not None or (plain and rows.units() is not None):
            estimator.cv = replace(rows, cv=check_cv(estimator.cv)).splits()
        return estimator.fit(np.arange(len(rows))[:, None], rows.labels).best_estimator_.fitted_

    appender = None
    if arm == "standard":
        rows = rows.with_features(rows.X)
    elif arm == "all_features" and isinstance(estimator, SynergyMixin):
        encoder = TableEncoder().fit(as_raw_table(rows.X))
        appender = partial(_append_encoded, encoder, TableEncoder("X_priv").fit(rows.X_priv))
        rows = rows.with_features(appender(rows.X, rows.X_priv))
    elif arm == "all_features":
        transformer = clone_priv_transformer(estimator.priv_transformer, None)
        values, _ = encode_privileged(rows.X_priv, rows.labels, transformer, rows.labeled)
        appender = partial(_append, transformer, measured_means(values, None))
        rows = rows.with_features(appender(rows.X, rows.X_priv))
    elif hasattr(rows.X_priv, "iloc") and hasattr(rows.X, "iloc"):
        # The index was checked once at the start, and may since have been shuffled on purpose.
        rows = replace(rows, X_priv=rows.X_priv.set_axis(rows.X.index))
    return FittedArm([], fit_child(estimator, rows), appender)


def _forwarded(method: str) -> Any:
    def call(self: "Arm", X: Data, *args: Any) -> Any:
        features = self.fitted_.features(self.look_up(X))
        return getattr(self.fitted_.final, method)(features, *args)

    call.__name__ = method  # scorers tell the kind of output by it
    return available_if(lambda self: hasattr(self.estimator, method))(call)


class Arm(BaseEstimator):
    """An estimator on the numbers of its rows, with the parameters of the one it wraps."""

    def __init__(self, estimator: Any, rows: Rows, arm: str) -> None:
        self.estimator = estimator
        self.rows = rows
        self.arm = arm

    def __sklearn_clone__(self) -> "Arm":
        return Arm(clone(self.estimator), self.rows, self.arm)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return self.estimator.get_params(deep)

    def set_params(self, **params: Any) -> Self:
        self.estimator.set_params(**params)
        return self

    def fit(self, numbers: Array, y: Data = None) -> Self:
        return self.adopt(fit_arm(self.estimator, self.look_up(numbers), self.arm))

    def adopt(self, fitted: FittedArm) -> Self:
        self.fitted_ = fitted
        return self

    def look_up(self, X: Data) -> Rows:
        return self.rows[X[:, 0]]

    @property
    def classes_(self) -> Array:
        return self.fitted_.final.classes_

    predict = _forwarded("predict")
    predict_proba = _forwarded("predict_proba")
    decision_function = _forwarded("decision_function")
    score = _forwarded("score")


class _ArmOnTestRows(Arm):
    """A fitted arm whose rows are one test set, and whose ``X`` is those rows themselves."""

    def look_up(self, X: Data) -> Rows:
        return replace(self.rows, X=X)


def score_rows(scorer: Any, arm: Arm, numbers: Array, y: Array) -> Any:
    """Call a scorer with the rows that the numbers stand for, since it may read them."""
    test = arm.look_up(numbers)
    return scorer(_ArmOnTestRows(arm.estimator, test, arm.arm).adopt(arm.fitted_), test.X, y)


def on_real_rows(scoring: Any) -> Any:
    """Adapt the callables in a search's ``scoring`` to row numbers."""
    if isinstance(scoring, dict):
        return {name: on_real_rows(scorer) for name, scorer in scoring.items()}
    return partial(score_rows, scoring) if callable(scoring) else scoring
