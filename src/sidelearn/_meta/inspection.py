"""What a user's estimator contains, and whether it takes NaN, sparse rows or labels."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from sklearn import base
from sklearn.base import BaseEstimator, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.validation import has_fit_parameter

from sidelearn._typing import Seed
from sidelearn._validation.parameters import draw_seed

_DEFAULT_TAGS = (BaseEstimator.__sklearn_tags__, base.TransformerMixin.__sklearn_tags__)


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
