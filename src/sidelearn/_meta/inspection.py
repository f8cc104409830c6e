"""What a user's estimator contains, and whether it takes NaN, sparse rows or labels."""

import inspect
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import check_random_state, get_tags

from sidelearn._typing import Seed
from sidelearn._validation.parameters import draw_seed

# A class with one of these as its method declares no tags of its own.
_DEFAULT_TAGS = (BaseEstimator.__sklearn_tags__, TransformerMixin.__sklearn_tags__)


def seeded_clone(estimator: Any, random_state: Seed) -> Any:
    """Clone an estimator, and seed whatever in it the user left unseeded."""
    estimator = clone(estimator)
    if random_state is None or isinstance(estimator, FrozenEstimator):
        return estimator

    rng = check_random_state(random_state)
    parameters = estimator.get_params()
    seeds = {}
    for name in sorted(parameters):
        if name.split("__")[-1] == "random_state" and parameters[name] is None:
            seeds[name] = draw_seed(rng)

    if seeds:
        estimator.set_params(**seeds)
    return estimator


# A transfer fits an estimator hundreds of times, and reading a signature takes longer than all else
# that is done for each fit.


@lru_cache
def _argument_names(function: Any) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def fit_takes(estimator: Any, name: str) -> bool:
    """Tell whether ``fit`` names an argument, as scikit-learn's ``has_fit_parameter`` does."""
    fit = getattr(estimator, "fit", None)
    if fit is None:
        return False
    return name in _argument_names(getattr(fit, "__func__", fit))


def own_params(estimator: Any) -> dict[str, Any]:
    """Return what ``get_params(deep=False)`` does. "passthrough" and the like have none."""
    cls = type(estimator)
    if not hasattr(cls, "get_params"):
        return {}
    if cls.get_params is not BaseEstimator.get_params:
        return estimator.get_params(deep=False)

    names = sorted(_argument_names(cls.__init__)[1:])
    return {name: getattr(estimator, name) for name in names if hasattr(estimator, name)}


# What it contains


def parts_of(estimator: Any) -> Iterator[Any]:
    """Yield the estimators that are parameters of this one, or stand in a list of named parts."""
    for value in own_params(estimator).values():
        candidates = [value]
        if isinstance(value, list):
            candidates = [item[1] for item in value if isinstance(item, tuple) and len(item) > 1]

        for part in candidates:
            is_estimator = hasattr(part, "fit") and hasattr(part, "get_params")
            if is_estimator and not isinstance(part, type | FrozenEstimator):
                yield part


def nested_estimators(estimator: Any) -> Iterator[Any]:
    """Yield an estimator and all that will be fitted within it."""
    yield estimator
    for part in parts_of(estimator):
        yield from nested_estimators(part)


def privileged_parts(estimator: Any) -> list[Any]:
    """Return the estimators within this one, itself included, whose ``fit`` takes ``X_priv``."""
    return [part for part in nested_estimators(estimator) if fit_takes(part, "X_priv")]


def is_among(part: Any, parts: list[Any]) -> bool:
    return any(part is other for other in parts)


def is_predictor(estimator: Any) -> bool:
    """Tell a model from a transformer, also if it shows ``predict`` only once it is fitted."""
    return hasattr(type(estimator), "predict")


def is_search(estimator: Any) -> bool:
    """Tell whether an estimator is a parameter search, such as ``GridSearchCV``."""
    # Not by attributes alone, which a FrozenEstimator takes from the model that it holds.
    if isinstance(estimator, FrozenEstimator):
        return False
    return all(hasattr(estimator, name) for name in ("estimator", "refit", "error_score"))


def last_step(estimator: Any) -> tuple[str, Any]:
    """Return the prefix of the fit arguments that reach a pipeline's last step, and that step."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def final_estimator(estimator: Any) -> Any:
    """Return the estimator that an unfitted pipeline or search ends in."""
    _, last = last_step(estimator)
    if not is_search(last):
        return last

    if not last.refit:
        raise ValueError("The search in estimator has refit=False, so it has no model. Set refit.")
    return final_estimator(last.estimator)


def steps_and_model(fitted: Any) -> tuple[list[Any], Any]:
    """Return the transformers that ``X`` passes in a fitted pipeline or search, and its model."""
    if is_search(fitted):
        return steps_and_model(fitted.best_estimator_)
    if not isinstance(fitted, Pipeline):
        return [], fitted

    *steps, last = (step for _, step in fitted.steps)
    transformers = [step for step in steps if hasattr(step, "transform")]
    later_transformers, model = steps_and_model(last)
    return transformers + later_transformers, model


# What it takes


def allows_nan(estimator: Any) -> bool:
    """Tell whether a parameter is an estimator that may take NaN in ``X``."""
    if not isinstance(estimator, BaseEstimator):
        return False
    if not isinstance(estimator, Pipeline):
        return get_tags(estimator).input_tags.allow_nan

    # A pipeline's own tags do not say. Scalers and selectors pass missing values on. Any other
    # step that takes them, or that declares no tags, may fill them in.
    *steps, last = (step for _, step in estimator.steps)
    for step in steps:
        if not isinstance(step, BaseEstimator):
            continue
        if not isinstance(step, OneToOneFeatureMixin | SelectorMixin):
            is_untagged = type(step).__sklearn_tags__ in _DEFAULT_TAGS
            return is_untagged or any(map(allows_nan, nested_estimators(step)))
        if not allows_nan(step):
            return False
    return allows_nan(last)


def reads_raw_tables(estimator: Any) -> bool:
    """Tell whether an estimator takes text and missing values as they are, as Synergy does."""
    if not isinstance(estimator, BaseEstimator) or not fit_takes(estimator, "X_priv"):
        return False

    tags = get_tags(estimator).input_tags
    return tags.string and tags.allow_nan


def name_dense_only(children: Mapping[str, Any]) -> str | None:
    """Name the first of some parameters that is an estimator and may not take sparse rows."""
    for name, child in children.items():
        is_default = child is None or isinstance(child, str)
        if not is_default and not _takes_sparse(child):
            return f"{name}={type(child).__name__}"
    return None


def _takes_sparse(estimator: Any) -> bool:
    if not isinstance(estimator, BaseEstimator) or not get_tags(estimator).input_tags.sparse:
        return False

    # A frozen model, or the function in a FunctionTransformer, may not whatever its tags say.
    parts = nested_estimators(estimator)
    return not any(isinstance(part, FrozenEstimator | FunctionTransformer) for part in parts)


def needs_labels(transformer: Any) -> bool:
    """Tell from tags and signatures whether a transformer, or a part of it, learns from ``y``."""
    if isinstance(transformer, FrozenEstimator):
        return False

    # A filter such as SelectKBest leaves y to its function.
    if _requires_second_argument(getattr(transformer, "score_func", transformer.fit)):
        return True
    if hasattr(transformer, "__sklearn_tags__") and get_tags(transformer).target_tags.required:
        return True
    if hasattr(transformer, "missing_values"):  # an imputer's regressor learns the columns
        return False
    return any(map(needs_labels, parts_of(transformer)))


def _requires_second_argument(function: Any) -> bool:
    parameters = list(inspect.signature(function).parameters.values())
    if len(parameters) < 2:
        return False

    second = parameters[1]
    return second.kind is second.POSITIONAL_OR_KEYWORD and second.default is second.empty
