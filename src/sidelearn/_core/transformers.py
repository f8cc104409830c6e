"""Fitting the user's transformers to rows of which only some may have a label."""

import inspect
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags

from sidelearn._checks.features import densify, take_rows
from sidelearn._checks.parameters import check_estimator_parameter
from sidelearn._checks.privileged import as_numbers, as_table, column_names
from sidelearn._core.children import seeded_clone
from sidelearn._core.nesting import parts_of
from sidelearn._typing import Array, Data, Seed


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


def fit_transformer(transformer: Any, table: Data, labels: Array, labeled: Array) -> Any:
    """Fit a transformer to all rows, or to the labelled ones if it needs their ``labels``."""
    if isinstance(transformer, FrozenEstimator):
        return transformer
    if labeled.all() or needs_labels(transformer):
        return transformer.fit(take_rows(table, np.flatnonzero(labeled)), labels)
    return transformer.fit(table)


def clone_priv_transformer(transformer: Any, random_state: Seed) -> Any:
    """Return an unfitted, seeded copy of the ``priv_transformer`` parameter, or None."""
    if transformer is None:
        return None
    check_estimator_parameter(transformer, "priv_transformer", "transform", "OneHotEncoder()")
    return seeded_clone(transformer, random_state)


def encode_privileged(
    table: Data, labels: Array, transformer: Any, labeled: Array
) -> tuple[Array, list[str]]:
    """Fit ``transformer``, if any, and return the features as numbers, with their names."""
    if transformer is not None and labeled.all():
        table = densify(make_pipeline(transformer).fit_transform(table, labels))
    elif transformer is not None:
        table = densify(fit_transformer(transformer, table, labels, labeled).transform(table))
    values = as_numbers(table)
    names = column_names(as_table(table))
    if transformer is not None:
        with suppress(AttributeError):  # a step has no names to give
            names = [str(name) for name in transformer.get_feature_names_out()]
    for name, column in zip(names, values.T, strict=True):
        if np.isinf(column).any():
            raise ValueError(
                f"Column {name!r} of X_priv has infinite values. Use NaN for 'not measured'."
            )
        if np.isnan(column).all():
            raise ValueError(
                f"Column {name!r} of X_priv has no value in the rows given to fit. Drop it."
            )
    return values, names
