"""Fitting the user's transformers, among them the ``priv_transformer``.

A transformer is fitted to all rows, or to the labelled ones if it learns from ``y``.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.utils import check_array

from sidelearn._base.rows import Rows
from sidelearn._meta.inspection import needs_labels, nested_estimators, seeded_clone
from sidelearn._typing import Array, Data, Seed
from sidelearn._validation import features, parameters
from sidelearn._validation.privileged import as_numbers, as_table, column_names


def encode_privileged(
    table: Data, labels: Array, transformer: Any, labeled: Array
) -> tuple[Array, list[str]]:
    """Fit ``transformer``, if any, and return the features as numbers, with their names."""
    if transformer is not None:
        table = as_table(fit_and_transform(transformer, table, labels, labeled))
    values, names = as_numbers(table), column_names(table)
    with suppress(AttributeError):  # there is no transformer, or a step has no names to give
        names = [str(name) for name in transformer.get_feature_names_out()]
    for name, column in zip(names, values.T, strict=True):
        label = f"Column {name!r} of X_priv"
        if np.isinf(column).any():
            raise ValueError(f"{label} has infinite values. Use NaN for 'not measured'.")
        if np.isnan(column).all():
            raise ValueError(f"{label} has no value in the rows given to fit. Drop it.")
    return values, names


def clone_priv_transformer(transformer: Any, random_state: Seed) -> Any:
    """Return an unfitted, seeded copy of the ``priv_transformer`` parameter, or None."""
    if transformer is None:
        return None
    name = "priv_transformer"
    parameters.check_estimator_parameter(transformer, name, "transform", "OneHotEncoder()")
    transformer = seeded_clone(transformer, random_state)
    for part in nested_estimators(transformer):
        if hasattr(part, "_for_privileged"):  # a TableEncoder, which must leave the gaps
            part._for_privileged()
    return transformer


def fit_transformer(transformer: Any, table: Data, labels: Array, labeled: Array) -> Any:
    """Fit a transformer to all rows, or to the labelled ones if it needs their ``labels``."""
    if isinstance(transformer, FrozenEstimator):
        return transformer
    if labeled.all() or needs_labels(transformer):
        return transformer.fit(features.take_rows(table, np.flatnonzero(labeled)), labels)
    return transformer.fit(table)


def fit_and_transform(transformer: Any, table: Data, labels: Array, labeled: Array) -> Data:
    """Fit as `fit_transformer` does, and transform all rows. A target encoder cross-fits them."""
    if labeled.all():
        return make_pipeline(transformer).fit_transform(table, labels)
    return fit_transformer(transformer, table, labels, labeled).transform(table)


def transform_privileged(table: Data, transformer: Any) -> Array:
    """Return the features as numbers, through a fitted ``transformer``, if any."""
    values = as_numbers(table if transformer is None else transformer.transform(table))
    return check_array(values, ensure_all_finite="allow-nan", input_name="X_priv")


def with_encoded_privileged(rows: Rows, *, transformer: Any, random_state: Seed) -> Rows:
    """Return the rows with ``X_priv`` as numbers, through a clone of any ``priv_transformer``."""
    transformer = clone_priv_transformer(transformer, random_state)
    labeled = rows.labeled
    values, names = encode_privileged(rows.X_priv, rows.labels[labeled], transformer, labeled)
    header = replace(
        rows.header,
        priv_columns=column_names(rows.X_priv),
        priv_names=names,
        priv_transformer=transformer,
    )
    return replace(rows, X_priv=values, header=header)
