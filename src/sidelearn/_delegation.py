"""Fitting the estimators that users plug in, with our seed, weights and groups."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state
from sklearn.utils.validation import has_fit_parameter

from sidelearn._splits import check_cv, inner_splits
from sidelearn._typing import Array, Seed


def draw_seed(random_state: Seed) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


def seeded_clone(estimator: Any, random_state: Seed) -> Any:
    """Clone an estimator, and seed whatever in it the user left unseeded."""
    estimator = clone(estimator)
    if random_state is None:
        return estimator
    parameters, rng = estimator.get_params(), check_random_state(random_state)
    names = [name for name in sorted(parameters) if name.split("__")[-1] == "random_state"]
    return estimator.set_params(**{n: draw_seed(rng) for n in names if parameters[n] is None})


def is_search(estimator: Any) -> bool:
    """Tell whether an estimator is a parameter search, such as ``GridSearchCV``."""
    return all(hasattr(estimator, name) for name in ("estimator", "refit", "error_score"))


def _weight_argument(estimator: Any) -> str | None:
    """Return the name under which ``fit`` takes sample weights, if it does."""
    if isinstance(estimator, Pipeline):
        name, step = estimator.steps[-1]
        inner = _weight_argument(step)
        return inner and f"{name}__{inner}"
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    return _weight_argument(estimator.estimator) if is_search(estimator) else None


def require_weights(estimator: Any) -> str:
    """Return the name under which ``fit`` takes sample weights."""
    argument = _weight_argument(estimator)
    if argument is None:
        raise ValueError(
            f"{type(estimator).__name__} takes no sample_weight, but this fit weighs its rows. "
            "Use an estimator that does."
        )
    return argument


def fit_delegate(
    estimator: Any, X: Array, y: Array, weights: Array | None, groups: Array | None
) -> Any:
    """Fit an estimator that we own a clone of, keeping groups whole in any splits it makes."""
    options = {} if weights is None else {require_weights(estimator): weights}
    if groups is not None and np.ptp(groups) > 0:
        prefix, last = "", estimator
        while isinstance(last, Pipeline):
            prefix, last = f"{prefix}{last.steps[-1][0]}__", last.steps[-1][1]
        if has_fit_parameter(last, "groups"):
            options[f"{prefix}groups"] = groups
        elif "cv" in last.get_params(deep=False):
            strata = np.unique(y, return_inverse=True)[1] if is_classifier(last) else 0 * groups
            last.set_params(cv=inner_splits(check_cv(last.cv), X, strata, groups))
    with config_context(enable_metadata_routing=False):
        return estimator.fit(X, y, **options)
