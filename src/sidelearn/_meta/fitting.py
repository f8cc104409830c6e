"""Fitting an estimator, pipeline or search with whatever side data it takes.

`fit_model` unwraps pipelines and searches itself, so ``X_priv``, groups, weights and unlabelled
rows reach the final estimator whatever the user has set up for metadata routing.

A search needs one indirection. scikit-learn cannot hand privileged features to ``predict``, which
a model of all features needs inside the search's own folds. So the search is given row numbers as
its ``X``, and its candidates and scorers look the real rows up.
"""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from sidelearn._base.estimators import Estimator
from sidelearn._base.held_out import with_unlabeled
from sidelearn._base.rows import Rows
from sidelearn._meta import children
from sidelearn._meta.all_features import FeatureJoiner
from sidelearn._meta.children import CodedClassifier
from sidelearn._meta.inspection import needs_labels, nested_estimators, privileged_parts
from sidelearn._solvers.arrays import join_rows
from sidelearn._splitting.splits import check_cv
from sidelearn._storage import Part
from sidelearn._typing import Array, Data, Splits
from sidelearn._validation import spelling
from sidelearn._validation.features import take_rows
from sidelearn._validation.privileged import Privileged
from sidelearn.preprocessing._columns import split_columns


def _delegated(method: str) -> Any:
    """Return a method of `FittedModel`: it preprocesses ``X``, and calls the final estimator's."""

    def call(self: "FittedModel", X: Data, *args: Any, **kwargs: Any) -> Any:
        X = self.preprocess(X)
        if self.joiner is not None:
            X = self.joiner.transform(X, self.priv)
        return getattr(self.final, method)(X, *args, **kwargs)

    call.__name__ = method  # scorers tell the kind of output by it
    return available_if(lambda self: hasattr(self.final, method))(call)


@dataclass(repr=False, eq=False)
class FittedModel(Part):
    """A fitted estimator behind its fitted preprocessing. Call `for_rows` before predicting."""

    final: Any
    joiner: Any = None  # a FeatureJoiner, if the estimator reads X_priv too
    transformers: Sequence[Any] = ()
    test: Any = None
    priv: Any = None  # the encoded X_priv of the rows to predict

    def for_rows(self, test: Rows) -> Self:
        """Return the model that predicts ``test.X``, with ``test.X_priv`` if it joins the two."""
        return replace(self, test=test, priv=self.joiner and self.joiner.encode(test.X_priv))

    def preprocess(self, X: Data) -> Data:
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X

    def unwrapped(self) -> Any:
        """Return the same as an ordinary estimator or pipeline, if it reads ``X`` alone."""
        model = self.final
        for head in reversed(self.transformers):
            model = Pipeline([*head.steps[:-1], (head.steps[-1][0], model)])
        return model

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.final)

    @property
    def classes_(self) -> Array:
        return self.final.classes_

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    decision_function = _delegated("decision_function")
    predict_survival = _delegated("predict_survival")
    predict_survival_function = _delegated("predict_survival_function")
    predict_cumulative_incidence = _delegated("predict_cumulative_incidence")
    score = _delegated("score")


def fit_model(
    estimator: Any, rows: Rows, *, join: bool = False, plain: bool = False
) -> FittedModel:
    """Fit an estimator, pipeline or search in place. Pass a clone, with metadata routing off.

    With ``join``, the final estimator gets ``X_priv`` as more columns of ``X``. A classifier of
    another library gets integer classes with -1 for no label, as semi-supervised ones expect,
    unless ``plain`` says that it is an ordinary supervised one.
    """
    fit = partial(fit_model, join=join, plain=plain)
    if isinstance(estimator, Pipeline):
        # The last step does nothing, so that each of the user's is fitted as in their pipeline.
        *steps, (name, last) = estimator.steps
        head = Pipeline([*steps, (name, FunctionTransformer())], memory=estimator.memory)
        fitted = fit(last, replace(rows, X=_fit_transform(head, rows)))
        return replace(fitted, transformers=[head, *fitted.transformers])
    if children.is_search(estimator):
        estimator.estimator = _Candidate(estimator.estimator, rows, fit)
        estimator.scoring = partial(_score_candidate, estimator.scoring)
        estimator.cv = _search_splits(estimator.cv, rows)
        return estimator.fit(np.arange(len(rows))[:, None], rows.labels).best_estimator_.fitted_
    joiner = FeatureJoiner() if join else None
    if joiner is not None:
        rows = rows.with_features(joiner.fit_transform(estimator, rows))
    return FittedModel(_fit_final(estimator, rows, plain), joiner)


def final_estimator(estimator: Any) -> Any:
    """Return the estimator that a pipeline or search ends in."""
    if isinstance(estimator, Pipeline):
        return final_estimator(estimator.steps[-1][1])
    if not children.is_search(estimator):
        return estimator
    if not estimator.refit:
        raise ValueError("The search in estimator has refit=False, so it has no model. Set refit.")
    return final_estimator(estimator.estimator)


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
    parts = [nw.from_native(part, pass_through=True) for part in (first, rest)]
    stacked = nw.concat(parts).to_native() if hasattr(first, "columns") else join_rows(parts)
    return take_rows(stacked, np.argsort(np.argsort(~labeled, kind="stable")))


def _fit_final(estimator: Any, rows: Rows, plain: bool) -> Any:
    """Fit with the privileged columns that the rows have, however the estimator takes them."""
    for part in nested_estimators(estimator):
        if isinstance(part, Estimator) and hasattr(part, "unlabeled"):
            part.unlabeled = None  # the marker has become a missing label
    if hasattr(rows.X_priv, "iloc") and hasattr(rows.X, "iloc"):
        # The index was checked once at the start, and may since have been shuffled on purpose.
        rows = replace(rows, X_priv=rows.X_priv.set_axis(rows.X.index))
    learners = privileged_parts(estimator)
    if isinstance(estimator, Estimator) or (not learners and (plain or not rows.n_classes)):
        return children.fit_child(estimator, rows)
    if not learners:
        if rows.is_weighted:
            raise ValueError(
                f"sample_weight cannot reach {type(estimator).__name__}. Leave it out, or compare "
                "an estimator of sidelearn."
            )
        return CodedClassifier(estimator).fit(rows)

    # What is left is another library's estimator that takes X_priv, or a wrapper around any.
    data = {"X_priv": rows.X_priv if rows.has_privileged else _no_privileged(learners, len(rows))}
    if rows.is_weighted:
        children.require_weights(learners[0])
        data["sample_weight"] = rows.weights
    groups = children.route_groups(estimator, rows, warn=True)
    is_wrapper = learners[0] is not estimator
    with config_context(enable_metadata_routing=is_wrapper):
        for learner in learners if is_wrapper else []:
            learner.set_fit_request(**dict.fromkeys(data, True))
        return estimator.fit(rows.X, rows.labels_with_gaps, **groups, **data)


def _no_privileged(learners: list[Any], n_rows: int) -> Any:
    """Return the ``X_priv`` that stands for none: a constant, if some estimator needs one."""
    if all(isinstance(learner, Estimator) for learner in learners):
        return Privileged.WITHHELD
    defaults = [inspect.signature(learner.fit).parameters["X_priv"].default for learner in learners]
    return None if all(default is None for default in defaults) else np.zeros((n_rows, 1))


@dataclass(repr=False, eq=False)
class _Candidate(BaseEstimator):
    """What a search tunes: it has an estimator's parameters, and its ``X`` is row numbers."""

    estimator: Any
    rows: Rows
    fit_rows: Any  # `fit_model` with its options

    def __sklearn_clone__(self) -> Self:
        return replace(self, estimator=clone(self.estimator))

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return self.estimator.get_params(deep)

    def set_params(self, **params: Any) -> Self:
        self.estimator.set_params(**params)
        return self

    def fit(self, numbers: Array, y: Data = None) -> Self:
        self.fitted_ = self.fit_rows(self.estimator, training_rows(self.rows, numbers[:, 0]))
        return self


def _score_candidate(scoring: Any, candidate: _Candidate, numbers: Array, y: Array) -> Any:
    """Apply a search's ``scoring``, of one metric or several, to the rows with these numbers."""
    model = candidate.fitted_.for_rows(candidate.rows[numbers[:, 0]])
    if isinstance(scoring, list | tuple | set):
        return {name: call_scorer(name, model) for name in scoring}
    if isinstance(scoring, dict):
        return {name: call_scorer(scorer, model) for name, scorer in scoring.items()}
    return call_scorer(scoring, model)


def call_scorer(scoring: Any, model: FittedModel) -> Any:
    """Return a model's weighted score on its test rows. None is the estimator's own score."""
    test = model.test
    weights = {} if test.sample_weight is None else {"sample_weight": test.sample_weight}
    scorer = model.score if scoring is None else partial(get_scorer(scoring), model)
    return scorer(test.X, test.labels, **weights)


def _search_splits(cv: Any, rows: Rows) -> Any:
    """Return a search's ``cv``, made to respect groups, copies and unlabelled rows."""
    groups = rows.groups_or_copies() if cv is None or isinstance(cv, int) else rows.groups
    if rows.labeled.all() and groups is None:
        return cv
    return add_unlabeled(replace(rows, cv=check_cv(cv))[rows.labeled].splits(), rows)


def add_unlabeled(splits: Splits, rows: Rows) -> Splits:
    """Turn splits of the labelled rows into splits of all rows, which train on the unlabelled."""
    return with_unlabeled(splits, np.flatnonzero(rows.labeled), np.flatnonzero(~rows.labeled), rows)


def training_rows(rows: Rows, train: Array) -> Rows:
    """Return some of the rows, in which no privileged column is left without a value.

    Such a column is filled with one value from the other rows. A constant carries no information,
    and keeps the column's position and type.
    """
    part = rows[train]
    for k in np.flatnonzero(missing_cells(part.X_priv).all(axis=0)).tolist():
        source = np.full(len(part), missing_cells(rows.X_priv)[:, k].argmin())
        part = replace(part, X_priv=with_column(part.X_priv, k, take_rows(rows.X_priv, source)))
    return part


def missing_cells(X_priv: Data) -> Array:
    """Return which cells are missing, also in a table whose columns have no type in common."""
    if isinstance(X_priv, np.ndarray):
        return spelling.is_missing(X_priv)
    columns = split_columns(X_priv, "X_priv")
    return spelling.is_missing(np.column_stack([column.cells.astype(object) for column in columns]))


def with_column(table: Data, k: int, source: Data) -> Data:
    """Return a copy of the table with column k from another like it."""
    if isinstance(table, np.ndarray):
        table = table.copy()
        table[:, k] = source[:, k]
    elif hasattr(table, "iloc"):  # narwhals would align the rows by their index
        table = table.copy()
        table.isetitem(k, source.iloc[:, k].array)
    else:
        table = nw.from_native(table).with_columns(nw.from_native(source)[:, k]).to_native()
    return table
