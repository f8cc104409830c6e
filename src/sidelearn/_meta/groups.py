"""Making the splits inside a user's estimator keep groups, and the copies of a row, whole.

A part whose ``fit`` takes ``groups`` is given them. A part with a ``cv`` gets a list of splits in
its place, since scikit-learn ignores groups where ``cv`` is a number.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.model_selection import GroupShuffleSplit
from sklearn.pipeline import FeatureUnion, Pipeline

from sidelearn._base.estimators import Estimator
from sidelearn._base.rows import Rows
from sidelearn._meta.inspection import (
    fit_takes,
    is_among,
    is_predictor,
    last_step,
    nested_estimators,
    own_params,
    parts_of,
)
from sidelearn._splitting.splits import check_cv
from sidelearn._typing import Splits

# These hand every row to their parts, in order, so row numbers mean the same inside them.
_KEEP_ROWS = (
    ColumnTransformer,
    FeatureUnion,
    Pipeline,
    TransformedTargetRegressor,
    VotingClassifier,
    VotingRegressor,
)


def has_groups(rows: Rows) -> bool:
    """Tell whether the rows are of several groups. Those of an inner split may all be of one."""
    return rows.groups is not None and np.ptp(rows.groups) > 0


def splits_rows(estimator: Any) -> bool:
    """Tell whether an estimator itself holds out some of its training rows."""
    params = own_params(estimator)
    if "cv" in params:
        return not isinstance(params["cv"], str)  # such as "prefit"
    return fit_takes(estimator, "groups")


def takes_listed_splits(estimator: Any) -> list[Any]:
    """Return the predictors within an estimator whose ``cv`` may be a list of row numbers."""
    found = []
    for part in _seeing_all_rows(estimator):
        params = own_params(part)
        if "cv" not in params or isinstance(params["cv"], str) or not is_predictor(part):
            continue

        # RidgeCV has these options only with its own leave-one-out error.
        if not (params.get("store_cv_results") or params.get("alpha_per_target")):
            found.append(part)
    return found


def group_receivers(estimator: Any) -> list[Any]:
    """Return the parts that are to get ``groups`` as an argument of their ``fit``."""
    _, model = last_step(estimator)
    if isinstance(model, TransformedTargetRegressor):
        _, model = last_step(model.regressor)

    return [
        part
        for part in _seeing_all_rows(estimator)
        if (part is model or not is_predictor(part)) and fit_takes(part, "groups")
    ]


def keep_groups_whole(estimator: Any, rows: Rows, *, warn: bool) -> None:
    """List the splits of the parts that cannot be given the groups themselves.

    Where neither is possible for a part that splits rows, ``warn`` says so.
    """
    if not has_groups(rows):
        _keep_copies_whole(estimator, replace(rows, groups=None))
        return

    served: list[Any] = []
    for receiver in group_receivers(estimator):
        served += nested_estimators(receiver)  # it sees to its own parts

    for part in takes_listed_splits(estimator):
        if not is_among(part, served):
            part.cv = list_splits(part, rows)
            served.append(part)

    if not warn:
        return
    for part in nested_estimators(estimator):
        if not is_among(part, served) and splits_rows(part):
            warnings.warn(
                f"groups cannot reach the {type(part).__name__} in {type(estimator).__name__}, "
                "so its own splits mix the rows of a group, and its choices are optimistic. Fix "
                "its settings, or pass it without a wrapper and with a cv.",
                stacklevel=2,
            )


def _keep_copies_whole(estimator: Any, rows: Rows) -> None:
    """Replace only a mere number of folds. Our own estimators find the copies themselves."""
    if isinstance(estimator, Estimator):
        return

    for part in takes_listed_splits(estimator):
        is_number = part.cv is None or isinstance(part.cv, int)
        if is_number and not isinstance(part, Estimator) and rows.groups_or_copies() is not None:
            part.cv = list_splits(part, rows)


def list_splits(estimator: Any, rows: Rows) -> Splits:
    """Return the splits of the labelled rows that an estimator's ``cv`` asks for."""
    cv = estimator.cv
    if isinstance(cv, float) and 0 < cv < 1:  # the share that a tuned threshold holds out
        seed = getattr(estimator, "random_state", None)
        cv = GroupShuffleSplit(n_splits=1, test_size=cv, random_state=seed)

    # Its splitter reads the same X as it would alone: the estimator's own input.
    return replace(rows, cv=check_cv(cv), given_X=None).splits()


def _seeing_all_rows(estimator: Any) -> Iterator[Any]:
    yield estimator
    if isinstance(estimator, _KEEP_ROWS):
        for part in parts_of(estimator):
            yield from _seeing_all_rows(part)
