"""A parameter search whose candidates need more than scikit-learn can hand them.

A search cannot keep unlabelled rows out of its test sets, list the splits of an estimator inside
it, or pass ``X_priv`` to ``predict``. So it gets row numbers as its ``X``, and its candidates and
scorers look the real rows up. Which settings it tries, and which it chooses, stay its own work.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import check_scoring, get_scorer
from sklearn.utils import Tags, get_tags

from sidelearn._base.held_out import with_unlabeled
from sidelearn._base.rows import Rows
from sidelearn._meta.all_features import for_rows
from sidelearn._meta.groups import has_groups, splits_rows
from sidelearn._meta.inspection import nested_estimators
from sidelearn._meta.metadata import weight_request
from sidelearn._meta.privileged_cells import missing_cells, training_rows
from sidelearn._splitting.splits import check_cv
from sidelearn._typing import Array, Data, Splits
from sidelearn._validation.class_labels import as_declared

Fit: TypeAlias = Callable[[Any, Rows], Any]  # from a clone and its rows to a fitted model


def needs_row_numbers(search: Any, rows: Rows) -> bool:
    """Tell whether a search, left to itself, would mishandle these rows."""
    if not rows.labeled.all():
        return True

    # It weighs its scores only from scikit-learn 1.7 on, and never around a pipeline.
    if rows.is_weighted:
        return True

    # A fold may be left without any value in a column.
    if missing_cells(rows.X_priv).any():
        return True

    has_inner_splits = any(map(splits_rows, nested_estimators(search.estimator)))
    return has_inner_splits and rows.groups_or_copies() is not None


def fit_search(search: Any, rows: Rows, fit_candidate: Fit) -> Any:
    """Fit a search that we own a clone of. It keeps no trace of the row numbers."""
    estimator = search.estimator
    scoring = search.scoring
    cv = search.cv

    search.estimator = _Candidate(estimator, rows, fit_candidate)
    search.scoring = partial(_score_candidate, scoring)
    search.cv = _search_splits(cv, rows)
    with config_context(enable_metadata_routing=False):
        search.fit(np.arange(len(rows))[:, None], rows.labels)

    search.estimator = estimator
    search.scoring = scoring
    search.cv = cv
    search.best_estimator_ = search.best_estimator_.fitted_
    search.scorer_ = check_scoring(estimator, scoring)
    return search


class _Candidate(BaseEstimator):
    """What the search tunes: it has an estimator's parameters, and its ``X`` is row numbers."""

    def __init__(self, estimator: Any, rows: Rows, fit_estimator: Fit) -> None:
        self.estimator = estimator
        self.rows = rows
        self.fit_estimator = fit_estimator

    def __sklearn_clone__(self) -> "_Candidate":
        return _Candidate(clone(self.estimator), self.rows, self.fit_estimator)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    def __repr__(self) -> str:
        return repr(self.estimator)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return self.estimator.get_params(deep)

    def set_params(self, **params: Any) -> Self:
        self.estimator.set_params(**params)
        return self

    def fit(self, numbers: Array, y: Data = None) -> Self:
        train = training_rows(self.rows, numbers[:, 0])
        self.fitted_ = self.fit_estimator(self.estimator, train)
        return self


def _score_candidate(scoring: Any, candidate: _Candidate, numbers: Array, y: Array) -> Any:
    """Apply a search's ``scoring``, of one metric or several, to the rows with these numbers."""
    test = candidate.rows[numbers[:, 0]]
    model = for_rows(candidate.fitted_, test)

    if isinstance(scoring, list | tuple | set):
        return {name: _score(name, model, test) for name in scoring}
    if isinstance(scoring, dict):
        return {name: _score(scorer, model, test) for name, scorer in scoring.items()}
    return _score(scoring, model, test)


def _score(scoring: Any, model: Any, test: Rows) -> Any:
    """Return a score as a search does: weighted, if the scorer takes weights."""
    if scoring is None:
        score = partial(model.score, test.X, test.labels)
    else:
        scoring = get_scorer(scoring)
        score = partial(scoring, model, test.X, test.labels)

    if not test.is_weighted or weight_request(scoring, "score") is False:
        return score()

    try:
        return score(sample_weight=test.weights)
    except TypeError:  # no public attribute of a scorer tells whether its metric takes weights
        unweighted = score()

    warnings.warn(
        f"The search's scoring, {scoring!r}, takes no sample_weight, so its scores are not "
        "weighted. Use a metric that does.",
        stacklevel=2,
    )
    return unweighted


def _search_splits(cv: Any, rows: Rows) -> Any:
    """Return a search's ``cv``, made to respect groups, copies and unlabelled rows."""
    rows = replace(rows, given_X=None)
    if not has_groups(rows):
        rows = replace(rows, groups=None)

    is_number = cv is None or isinstance(cv, int)
    has_copies = is_number and rows.groups_or_copies() is not None
    if has_groups(rows) or has_copies or not rows.labeled.all():
        labeled = replace(rows, cv=check_cv(cv))[rows.labeled]
        return add_unlabeled(labeled.splits(), rows)

    if hasattr(cv, "split"):  # it is to read the rows, and not their numbers
        return list(cv.split(rows.X, as_declared(rows.labels)))
    return cv


def add_unlabeled(splits: Splits, rows: Rows) -> Splits:
    """Turn splits of the labelled rows into splits of all rows, which train on the unlabelled."""
    labeled = rows.labeled
    return with_unlabeled(splits, np.flatnonzero(labeled), np.flatnonzero(~labeled), rows)
