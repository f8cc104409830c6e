"""Checks of constructor parameters, made when ``fit`` is called.

First come numbers and options. The rest inspects the estimators that users pass as parameters: what
they contain, and whether they take NaN, sparse rows or labels.
"""

import inspect
from collections.abc import Collection, Iterator, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn import base
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.validation import has_fit_parameter

from sidelearn._typing import Array, Grid, Seed

_DEFAULT_TAGS = (BaseEstimator.__sklearn_tags__, base.TransformerMixin.__sklearn_tags__)


def check_grid(value: Grid, name: str, default: Any, *, allow_zero: bool = False) -> Array:
    """Return the candidates for a setting: a number, a sequence, or ``default`` for None."""
    grid = np.atleast_1d(np.asarray(default if value is None else value))
    numbers = grid.ndim == 1 and grid.size > 0 and grid.dtype.kind in "iuf"
    if not (numbers and np.isfinite(grid).all() and (grid >= 0 if allow_zero else grid > 0).all()):
        raise ValueError(
            f"{name} must be a {'non-negative' if allow_zero else 'positive'} finite number, a "
            f"sequence of them to search, or None to choose automatically, not {value!r}."
        )
    return grid.astype(np.float64)


def check_number(value: Any, name: str, *, allow_zero: bool = False) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) < np.inf and (value or allow_zero)):
        kind = "non-negative" if allow_zero else "positive"
        raise ValueError(f"{name} must be a {kind} finite number, not {value!r}.")
    return float(value)


def check_option(value: Any, name: str, options: Collection[Any]) -> None:
    if not isinstance(value, str | bool | np.bool_ | None) or value not in options:
        listed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {listed}, not {value!r}.")


def check_count(value: Any, name: str, minimum: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    return int(value)


def check_estimator_parameter(value: Any, name: str, method: str, example: str) -> None:
    """Require an estimator instance that has ``fit`` and ``method``."""
    # A stack shows its methods only once fitted.
    has_method = hasattr(value, method) or hasattr(value, "final_estimator")
    if isinstance(value, type) or not (hasattr(value, "fit") and has_method):
        raise ValueError(
            f"{name} must be an estimator instance with fit and {method}, such as {example}, "
            f"not {value!r}."
        )


def check_classifier(value: Any, name: str) -> None:
    check_estimator_parameter(value, name, "predict", "LogisticRegression()")
    if is_regressor(value):
        raise ValueError(f"{name} is a regressor, {value!r}. Pass a classifier.")


def check_regressor(value: Any, name: str) -> None:
    check_estimator_parameter(value, name, "predict", "Ridge()")
    if is_classifier(value):
        raise ValueError(f"{name} is a classifier, {value!r}. Pass a regressor.")


def check_unused(given: str, **settings: Any) -> None:
    """Refuse settings of the default model when the parameter ``given`` replaces that model."""
    for name, value in settings.items():
        if value is not None:
            raise ValueError(
                f"{name} sets the default model, so it cannot be given together with {given}. "
                f"Leave {name}=None, and set it on the {given} itself."
            )


def check_scoring(scoring: Any) -> Any:
    """Return the scorer for one metric, or None for the estimator's default."""
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise ValueError(f"scoring must be one metric's name or a scorer, not {scoring!r}.")
    return get_scorer(scoring)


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
        if not isinstance(step, base.OneToOneFeatureMixin | SelectorMixin):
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


def needs_labels(transformer: Any) -> bool:
    """Tell from tags and signatures whether a transformer, or a part of it, learns from ``y``."""
    if isinstance(transformer, FrozenEstimator):
        return False
    learn = getattr(transformer, "score_func", transformer.fit)  # a filter leaves y to its function
    y = list(inspect.signature(learn).parameters.values())[1:2]
    if any(p.kind is p.POSITIONAL_OR_KEYWORD and p.default is p.empty for p in y):
        return True
    if hasattr(transformer, "__sklearn_tags__") and get_tags(transformer).target_tags.required:
        return True
    if hasattr(transformer, "missing_values"):  # an imputer's regressor learns the columns
        return False
    return any(map(needs_labels, parts_of(transformer)))
