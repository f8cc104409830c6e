"""Reading and fitting on behalf of a user's estimator, which gets the tables as they were given.

The comparisons and the two-stage models fit variants of one estimator to parts of the data. They
read the rows once, as that estimator would, and leave the columns for each variant to read.
"""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.semi_supervised import SelfTrainingClassifier

from sidelearn._base.estimators import Estimator, takes_unlabeled
from sidelearn._base.rows import Rows, read_rows
from sidelearn._meta.all_features import FeatureJoiner, FittedModel, bypassed_scaler
from sidelearn._meta.fitting import fit_child, fit_final_with
from sidelearn._meta.inspection import (
    final_estimator,
    fit_takes,
    is_search,
    privileged_parts,
    reads_raw_tables,
    steps_and_model,
)
from sidelearn._meta.privileged_cells import missing_cells
from sidelearn._meta.semi_supervised import SEMI_SUPERVISED, CodedClassifier
from sidelearn._splitting.splits import check_cv
from sidelearn._targets.base import Target
from sidelearn._targets.classes import Classes
from sidelearn._targets.values import Values
from sidelearn._typing import Data
from sidelearn._validation.features import as_raw_table, is_dict_of_columns
from sidelearn._validation.privileged import column_names
from sidelearn.preprocessing._ids import find_id_groups


def target_for(estimator: Any, y: Data) -> Target:
    """Return the reader of classes or numbers that finds unlabelled rows as the estimator would."""
    if not is_classifier(estimator):
        return Values(allow_unlabeled=True)

    learner = final_estimator(estimator)
    if not isinstance(learner, Estimator):
        learner = next(iter(privileged_parts(learner)), learner)

    if isinstance(learner, SEMI_SUPERVISED):
        # It has no parameter by which to resolve a doubtful text, so its own rule is applied.
        unlabeled: Any = -1
        if np.asarray(y).dtype.kind in "iuf":
            unlabeled = "auto"
        return Classes(allow_unlabeled=True, unlabeled=unlabeled, is_transductive=True)

    return Classes(
        allow_unlabeled=True,
        unlabeled=getattr(learner, "unlabeled", None),
        is_transductive=takes_unlabeled(learner) and not fit_takes(learner, "X_priv"),
    )


def read_raw_rows(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    target: Target,
    X_priv: Data,
    sample_weight: Data,
    groups: Data,
    cv: Any,
    keep_cv: bool,
) -> Rows:
    """Check the data for an estimator.

    With ``keep_cv``, the rows carry ``cv`` as their own, for a fit that splits them itself.
    """
    if is_dict_of_columns(X):
        X = as_raw_table(X)

    rows = read_rows(
        X,
        y,
        target=target,
        X_priv=X_priv,
        sample_weight=sample_weight,
        groups=groups,
        cv=cv if keep_cv else None,
        form="raw",
    )
    if reads_raw_tables(final_estimator(estimator)) and isinstance(check_cv(cv), int):
        rows = find_id_groups(rows)

    known = rows.labeled & (rows.weights > 0)
    target.adapt_to(rows.y[known], rows.weights[known])

    is_empty = missing_cells(rows.X_priv).all(axis=0)
    if is_empty.any():
        name = column_names(rows.X_priv)[is_empty.argmax()]
        raise ValueError(f"Column {name!r} of X_priv has no value. Drop it.")
    return rows


def fit_model(estimator: Any, rows: Rows, *, semi_supervised: bool) -> Any:
    """Fit a clone, and return it with each search replaced by its best estimator.

    With ``semi_supervised``, a classifier of another library gets -1 for no label.
    """
    if semi_supervised and _takes_coded_labels(final_estimator(estimator), rows):
        fitted = fit_final_with(_fit_semi_supervised, estimator, rows)
    else:
        fitted = fit_child(estimator, rows)
    return _without_searches(fitted)


def fit_all_features(
    estimator: Any, rows: Rows, *, semi_supervised: bool, is_encoded: bool = False
) -> FittedModel:
    """Do the same, with ``X_priv`` as further columns of the final estimator's ``X``.

    With ``is_encoded``, they are numbers already.
    """
    fit_final = partial(
        _fit_joined,
        semi_supervised=semi_supervised,
        scaler=bypassed_scaler(estimator),
        is_encoded=is_encoded,
    )
    transformers, model = steps_and_model(fit_final_with(fit_final, estimator, rows))
    return FittedModel(model.final, model.joiner, transformers)


def _fit_joined(
    estimator: Any, rows: Rows, *, semi_supervised: bool, scaler: Any, is_encoded: bool
) -> FittedModel:
    joiner = FeatureJoiner()
    joined = joiner.fit_transform(estimator, rows, scaler=scaler, is_encoded=is_encoded)
    rows = rows.with_features(joined)
    return FittedModel(fit_model(estimator, rows, semi_supervised=semi_supervised), joiner)


def _takes_coded_labels(estimator: Any, rows: Rows) -> bool:
    if isinstance(estimator, Estimator) or privileged_parts(estimator):
        return False
    return rows.n_classes > 0


def _fit_semi_supervised(estimator: Any, rows: Rows) -> Any:
    if not _takes_coded_labels(estimator, rows):  # a search may try several kinds of model
        return fit_child(estimator, rows)

    # With nothing to label, self-training warns, and fits the estimator inside it.
    is_idle = isinstance(estimator, SelfTrainingClassifier) and rows.labeled.all()
    if is_idle and estimator.estimator is not None:
        estimator = estimator.estimator
    return CodedClassifier(estimator).fit(rows)


def _without_searches(fitted: Any) -> Any:
    if is_search(fitted):
        return _without_searches(fitted.best_estimator_)

    if isinstance(fitted, Pipeline):
        name, last = fitted.steps[-1]
        fitted.steps[-1] = (name, _without_searches(last))
    return fitted
