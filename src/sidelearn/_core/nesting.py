"""The estimators within a child estimator, and how groups reach those that split rows."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from sidelearn._core.base import Estimator
from sidelearn._core.rows import Rows
from sidelearn._core.splits import check_cv

# These hand every row to their parts, in order, so row numbers mean the same inside them.
_KEEP_ROWS = (Pipeline, TransformedTargetRegressor, VotingClassifier, VotingRegressor)
_DEFAULT_TAGS = (BaseEstimator.__sklearn_tags__, TransformerMixin.__sklearn_tags__)


def last_step(estimator: Any) -> tuple[str, Any]:
    """Return the prefix of the fit arguments that reach a pipeline's last step, and that step."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def parts_of(estimator: Any) -> Iterator[Any]:
    """Yield the estimators that are parameters of this one, or stand in a list of named parts."""
    for value in estimator.get_params(deep=False).values():
        entries = value if isinstance(value, list) else [("", value)]
        for entry in entries:
            part = entry[1] if isinstance(entry, tuple) and len(entry) > 1 else None
            is_estimator = hasattr(part, "fit") and hasattr(part, "get_params")
            if is_estimator and not isinstance(part, type | FrozenEstimator):
                yield part


def nested_estimators(estimator: Any) -> Iterator[Any]:
    """Yield an estimator and all that will be fitted within it."""
    yield estimator
    for part in parts_of(estimator):
        yield from nested_estimators(part)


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
        _keep_copies_together(estimator, replace(rows, groups=None))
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
                UserWarning,
                stacklevel=2,
            )
    return options


def _splits_rows(estimator: Any) -> bool:
    params = estimator.get_params(deep=False)
    if "cv" in params:
        return not isinstance(params["cv"], str)
    return has_fit_parameter(estimator, "groups")


def _keep_copies_together(estimator: Any, rows: Rows) -> None:
    """Replace a mere number of folds if rows have copies. Our own estimators find those alone."""
    for part in takes_listed_splits(estimator):
        plain = part.cv is None or isinstance(part.cv, int)
        if plain and not isinstance(part, Estimator) and rows.units() is not None:
            part.cv = replace(rows, cv=check_cv(part.cv)).splits()


def allows_nan(estimator: Any) -> bool:
    """Tell whether a parameter is an estimator that may take NaN in ``X``."""
    if not isinstance(estimator, BaseEstimator):
        return False
    if not isinstance(estimator, Pipeline):
        return get_tags(estimator).input_tags.allow_nan
    # A pipeline's own tags do not say. Scalers and selectors pass gaps on. Any other step that
    # takes them, or that declares no tags, may fill them.
    *steps, last = (step for _, step in estimator.steps)
    for step in (step for step in steps if isinstance(step, BaseEstimator)):
        if not isinstance(step, OneToOneFeatureMixin | SelectorMixin):
            is_untagged = type(step).__sklearn_tags__ in _DEFAULT_TAGS
            return is_untagged or any(map(allows_nan, nested_estimators(step)))
        if not allows_nan(step):
            return False
    return allows_nan(last)


def name_dense_only(children: Mapping[str, Any]) -> str | None:
    """Name the first of some parameters that is an estimator and may not take sparse rows.

    A frozen model, or the function in a ``FunctionTransformer``, may not whatever its tags say.
    """
    for name, child in children.items():
        if child is None or isinstance(child, str):
            continue
        takes_sparse = isinstance(child, BaseEstimator) and get_tags(child).input_tags.sparse
        unknown = FrozenEstimator | FunctionTransformer
        if not takes_sparse or any(isinstance(part, unknown) for part in nested_estimators(child)):
            return f"{name}={type(child).__name__}"
    return None


def privileged_parts(estimator: Any) -> list[Any]:
    """Return the estimators within this one, itself included, whose ``fit`` takes ``X_priv``."""
    return [part for part in nested_estimators(estimator) if has_fit_parameter(part, "X_priv")]
