"""Fitting a child estimator, ours or the user's, with our seed, weights and groups."""

import inspect
import warnings
from contextvars import copy_context
from typing import Any

from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
from sklearn.utils import check_random_state
from sklearn.utils.validation import has_fit_parameter

from sidelearn._checks.features import densify
from sidelearn._checks.privileged import Privileged
from sidelearn._checks.unlabeled import IS_INNER_FIT
from sidelearn._core.base import Estimator
from sidelearn._core.nesting import last_step, nested_estimators, parts_of, route_groups
from sidelearn._core.rows import Rows
from sidelearn._runtime.extras import import_extra
from sidelearn._typing import Array, Data, Seed

# These pass weights on only under metadata routing.
_ROUTING_ONLY = (OneVsRestClassifier, OneVsOneClassifier, OutputCodeClassifier)


def draw_seed(random_state: Seed) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


def seeded_clone(estimator: Any, random_state: Seed) -> Any:
    """Clone an estimator, and seed whatever in it the user left unseeded."""
    estimator = clone(estimator)
    if random_state is None or isinstance(estimator, FrozenEstimator):
        return estimator
    parameters = estimator.get_params()
    rng = check_random_state(random_state)
    names = [name for name in sorted(parameters) if name.split("__")[-1] == "random_state"]
    seeds = {name: draw_seed(rng) for name in names if parameters[name] is None}
    return estimator.set_params(**seeds) if seeds else estimator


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
            UserWarning,
            stacklevel=2,
        )
        return f"{prefix}sample_weight"
    if argument is None:
        raise ValueError(
            f"{type(estimator).__name__} takes no sample_weight, but this fit weighs its rows. "
            "Use an estimator that does."
        )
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
            _request_weights(estimator)
        context = copy_context()
        context.run(IS_INNER_FIT.set, True)
        return context.run(estimator.fit, rows.X, rows.labels_with_gaps, **options)


def _request_weights(estimator: Any) -> None:
    """Route the sample weights to the predictors within an estimator, and to nothing else."""
    for part in nested_estimators(estimator):
        if has_fit_parameter(part, "sample_weight"):
            part.set_fit_request(sample_weight=hasattr(part, "predict"))


def named_columns(estimator: Any, X: Array) -> Data:
    """Return ``X`` under the column names that a frozen estimator was fitted with, if any."""
    names = getattr(estimator, "feature_names_in_", None)
    if names is None or len(names) != X.shape[1]:
        return X
    return import_extra("pandas", "examples").DataFrame(densify(X), columns=names).infer_objects()
