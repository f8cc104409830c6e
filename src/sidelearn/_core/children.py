"""Fitting a child estimator, ours or the user's, with our seed, weights and groups."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state
from sklearn.utils.validation import has_fit_parameter

from sidelearn._core.rows import Rows
from sidelearn._core.splits import check_cv
from sidelearn._typing import Seed


def draw_seed(random_state: Seed) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


def seeded_clone(estimator: Any, random_state: Seed) -> Any:
    """Clone an estimator, and seed whatever in it the user left unseeded."""
    estimator = clone(estimator)
    if random_state is None:
        return estimator
    parameters = estimator.get_params()
    rng = check_random_state(random_state)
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


def fit_child(estimator: Any, rows: Rows) -> Any:
    """Fit an estimator that we own a clone of, keeping groups whole in any splits it makes."""
    prefix, last = _last_step(estimator)
    options = {}
    if rows.is_weighted:
        options[require_weights(estimator)] = rows.weights
    if rows.has_privileged:
        options[f"{prefix}X_priv"] = rows.X_priv
    if rows.groups is not None and np.ptp(rows.groups) > 0:
        if has_fit_parameter(last, "groups"):
            options[f"{prefix}groups"] = rows.groups
        elif "cv" in last.get_params(deep=False):
            last.set_params(cv=replace(rows, cv=check_cv(last.cv)).splits())
    with config_context(enable_metadata_routing=False):
        return estimator.fit(rows.X, rows.labels, **options)


def _last_step(estimator: Any) -> tuple[str, Any]:
    """Return the prefix of the fit arguments that reach a pipeline's last step, and that step."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator
