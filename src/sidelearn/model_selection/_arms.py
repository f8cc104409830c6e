"""Fitting an estimator, or a pipeline or search that ends in one, as one arm of a comparison.

scikit-learn has no way to hand privileged features to ``predict``, which the all-features arm
needs, also inside a search's own folds. So a search sees an `Arm`, whose ``X`` is row numbers. It
looks the rows up, which also takes ``X_priv`` and ``groups`` to the right place whatever the
metadata routing says.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from sidelearn._core.base import Estimator
from sidelearn._core.children import (
    CodedClassifier,
    fit_child,
    is_search,
    require_weights,
    route_groups,
)
from sidelearn._data.features import take_rows
from sidelearn._data.parameters import needs_labels, nested_estimators, privileged_parts
from sidelearn._data.privileged import Privileged
from sidelearn._data.rows import Rows
from sidelearn._data.splits import check_cv
from sidelearn._runtime import import_extra
from sidelearn._solvers.arrays import join_rows
from sidelearn._typing import Array, Data
from sidelearn.model_selection._all_features import fit_appender
from sidelearn.model_selection._columns import fill_empty_columns
from sidelearn.model_selection._splits import lend_unlabeled


@dataclass(frozen=True)
class Variant:
    """An estimator, and what it gets of the training rows."""

    estimator: Any
    privileged: Literal["none", "true", "shuffled", "appended"] = "none"
    unlabeled: bool = True
    left_out: Sequence[int] = ()  # columns of X_priv
    is_baseline: bool = False


def final_estimator(estimator: Any) -> Any:
    """Return the estimator that a pipeline or search ends in."""
    if isinstance(estimator, Pipeline):
        return final_estimator(estimator.steps[-1][1])
    if not is_search(estimator):
        return estimator
    if not estimator.refit:
        raise ValueError("The search in estimator has refit=False, so it has no model. Set refit.")
    return final_estimator(estimator.estimator)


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


def training_part(rows: Rows, train: Array) -> Rows:
    """Return some of the rows, in which no privileged column is left without a value."""
    part = rows[train]
    return replace(part, X_priv=fill_empty_columns(part.X_priv, rows.X_priv))


def fit_arm(estimator: Any, rows: Rows, variant: Variant) -> FittedArm:
    """Fit an estimator that we own a clone of. Metadata routing must be off."""
    if isinstance(estimator, Pipeline):
        # The last step does nothing, so that each of the user's is fitted as in their pipeline.
        *steps, (name, last) = estimator.steps
        head = Pipeline([*steps, (name, FunctionTransformer())], memory=estimator.memory)
        fitted = fit_arm(last, replace(rows, X=_fit_transform(head, rows)), variant)
        return replace(fitted, transformers=[head, *fitted.transformers])
    if is_search(estimator):
        estimator.estimator = Arm(estimator.estimator, rows, variant)
        estimator.scoring = on_real_rows(estimator.scoring)
        estimator.cv = _search_splits(estimator.cv, rows)
        return estimator.fit(np.arange(len(rows))[:, None], rows.labels).best_estimator_.fitted_

    appender = None
    if variant.privileged == "appended":
        appender, joined = fit_appender(estimator, rows)
        rows = rows.with_features(joined)
    return FittedArm([], _fit_final(estimator, rows, variant.is_baseline), appender)


def _fit_transform(head: Pipeline, rows: Rows) -> Data:
    """Fit transformers to all rows, or to the labelled ones if they need their labels."""
    labeled = rows.labeled
    if labeled.all():
        return head.fit_transform(rows.X, rows.labels)
    if not needs_labels(head):
        return head.fit_transform(rows.X)
    known = rows[labeled]
    first = head.fit_transform(known.X, known.labels)  # a target encoder cross-fits only here
    rest = head.transform(rows[~labeled].X)
    if hasattr(first, "iloc"):
        stacked = import_extra("pandas", "examples").concat([first, rest])
    else:
        stacked = first.vstack(rest) if hasattr(first, "vstack") else join_rows([first, rest])
    return take_rows(stacked, np.argsort(np.argsort(~labeled, kind="stable")))


def _search_splits(cv: Any, rows: Rows) -> Any:
    """Return a search's ``cv``, made to respect groups, copies and unlabelled rows."""
    plain = cv is None or isinstance(cv, int)
    if (
        rows.labeled.all()
        and rows.groups is None
        and not (plain and rows.groups_or_copies() is not None)
    ):
        return cv
    return lend_unlabeled(replace(rows, cv=check_cv(cv))[rows.labeled].splits(), rows)


def _fit_final(estimator: Any, rows: Rows, is_baseline: bool) -> Any:
    """Fit with the privileged columns that the rows have, however the estimator takes them."""
    for part in nested_estimators(estimator):
        if isinstance(part, Estimator) and hasattr(part, "unlabeled"):
            part.unlabeled = None  # the marker has become a missing label
    priv = rows.X_priv
    if hasattr(priv, "iloc") and hasattr(rows.X, "iloc"):
        # The index was checked once at the start, and may since have been shuffled on purpose.
        priv = priv.set_axis(rows.X.index)
    rows = replace(rows, X_priv=priv)
    readers = privileged_parts(estimator)
    if isinstance(estimator, Estimator):
        return fit_child(estimator, rows)
    if not readers:
        # Another library's classifier that is under test reads -1 as unlabelled, in either arm.
        coded = rows.n_classes and not is_baseline
        if coded and rows.is_weighted:
            raise ValueError(
                f"sample_weight cannot reach {type(estimator).__name__}. Leave it out, or compare "
                "an estimator of sidelearn."
            )
        return CodedClassifier(estimator).fit(rows) if coded else fit_child(estimator, rows)

    options = route_groups(estimator, rows, warn=True)
    options["X_priv"] = priv if rows.has_privileged else _no_privileged(readers, len(rows))
    is_wrapper = readers[0] is not estimator
    requests = {"X_priv": True}
    if rows.is_weighted:
        require_weights(readers[0])
        options["sample_weight"] = rows.weights
        requests["sample_weight"] = True
    with config_context(enable_metadata_routing=is_wrapper):
        for reader in readers if is_wrapper else []:
            reader.set_fit_request(**requests)
        return estimator.fit(rows.X, rows.labels_with_gaps, **options)


def _no_privileged(readers: list[Any], n_rows: int) -> Any:
    """Return the ``X_priv`` that stands for none: a constant, if some estimator needs one."""
    if all(isinstance(reader, Estimator) for reader in readers):
        return Privileged.WITHHELD
    defaults = [inspect.signature(reader.fit).parameters["X_priv"].default for reader in readers]
    return None if all(default is None for default in defaults) else np.zeros((n_rows, 1))


def _forwarded(method: str) -> Any:
    def call(self: "Arm", X: Data, *args: Any, **kwargs: Any) -> Any:
        return self.answer(method, X, *args, **kwargs)

    call.__name__ = method  # scorers tell the kind of output by it
    return available_if(lambda self: hasattr(self.estimator, method))(call)


class Arm(BaseEstimator):
    """An estimator on the numbers of its rows, with the parameters of the one it wraps."""

    def __init__(self, estimator: Any, rows: Rows, variant: Variant) -> None:
        self.estimator = estimator
        self.rows = rows
        self.variant = variant

    def __sklearn_clone__(self) -> "Arm":
        return Arm(clone(self.estimator), self.rows, self.variant)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return self.estimator.get_params(deep)

    def set_params(self, **params: Any) -> Self:
        self.estimator.set_params(**params)
        return self

    def fit(self, numbers: Array, y: Data = None) -> Self:
        self.fitted_ = fit_arm(
            self.estimator, training_part(self.rows, numbers[:, 0]), self.variant
        )
        return self

    def look_up(self, X: Data) -> Rows:
        return self.rows[X[:, 0]]

    def answer(self, method: str, X: Data, *args: Any, **kwargs: Any) -> Any:
        features = self.fitted_.features(self.look_up(X))
        return getattr(self.fitted_.final, method)(features, *args, **kwargs)

    @property
    def classes_(self) -> Array:
        return self.fitted_.final.classes_

    predict = _forwarded("predict")
    predict_proba = _forwarded("predict_proba")
    decision_function = _forwarded("decision_function")
    predict_survival = _forwarded("predict_survival")
    predict_survival_function = _forwarded("predict_survival_function")
    score = _forwarded("score")


class TestedArm(Arm):
    """A fitted arm whose rows are one test set, and whose ``X`` is those rows themselves."""

    def __init__(self, fitted: FittedArm, rows: Rows) -> None:
        super().__init__(fitted.final, rows, Variant(fitted.final))
        self.fitted_ = fitted
        self.answers: dict[str, Array] = {}  # several metrics read the same ones

    def look_up(self, X: Data) -> Rows:
        return replace(self.rows, X=X)

    def answer(self, method: str, X: Data, *args: Any, **kwargs: Any) -> Any:
        if args or kwargs or X is not self.rows.X:
            return super().answer(method, X, *args, **kwargs)
        if method not in self.answers:
            self.answers[method] = super().answer(method, X)
        return self.answers[method].copy()


def score_rows(scoring: Any, arm: Arm, numbers: Array, y: Array) -> Any:
    """Call a scorer with the rows that the numbers stand for, and with their weights."""
    test = arm.look_up(numbers)
    model = TestedArm(arm.fitted_, test)
    weights = {} if test.sample_weight is None else {"sample_weight": test.sample_weight}
    if scoring is None:
        return model.score(test.X, y, **weights)
    return get_scorer(scoring)(model, test.X, y, **weights)


def on_real_rows(scoring: Any) -> Any:
    """Adapt a search's ``scoring`` to row numbers."""
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, dict):
        return {name: on_real_rows(scorer) for name, scorer in scoring.items()}
    return partial(score_rows, scoring)
