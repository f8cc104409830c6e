"""Fitting the user's transformers: a pipeline's step, a hidden layer or the ``priv_transformer``.

A transformer is fitted to all rows, or to the labelled ones if it needs ``y``. Its training rows
come from ``fit_transform``, which is the only method in which a target encoder cross-fits.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array

from sidelearn._base.rows import Rows
from sidelearn._meta.inspection import needs_labels, nested_estimators, seeded_clone
from sidelearn._meta.metadata import call_with_metadata
from sidelearn._solvers.arrays import join_rows
from sidelearn._typing import Array, Data, Seed
from sidelearn._validation.features import take_rows
from sidelearn._validation.parameters import check_estimator_parameter
from sidelearn._validation.privileged import as_numbers, as_table, column_names
from sidelearn.preprocessing._encoder import TableEncoder


def fit_transformer(transformer: Any, table: Data, labels: Array, labeled: Array) -> Any:
    """Fit a transformer to all rows, or to the labelled ones if it needs their ``labels``."""
    if isinstance(transformer, FrozenEstimator):
        return transformer
    if labeled.all() or needs_labels(transformer):
        return transformer.fit(take_rows(table, np.flatnonzero(labeled)), labels)
    return transformer.fit(table)


def fit_and_transform(
    transformer: Any,
    rows: Rows,
    *,
    memory: Any = None,
    warn: bool = True,
) -> tuple[Any, Data]:
    """Fit a transformer as a pipeline with this ``memory`` would. Return it, and its rows."""
    labeled = rows.labeled
    training = rows
    if labeled.all() or needs_labels(transformer):
        if not labeled.all():
            training = rows[labeled]
        y = training.labels
    elif any(isinstance(part, TableEncoder) for part in nested_estimators(transformer)):
        y = rows.labels_with_missing
    else:
        y = None  # it may check a y that it does not use

    pipeline = Pipeline([("step", transformer), ("end", "passthrough")], memory=memory)
    transformed = call_with_metadata(pipeline, "fit_transform", training, y, warn=warn)
    fitted = pipeline["step"]

    if training is not rows:
        others = fitted.transform(take_rows(rows.X, np.flatnonzero(~labeled)))
        transformed = _interleave(transformed, others, is_first=labeled)
    return fitted, transformed


def _interleave(first: Data, second: Data, *, is_first: Array) -> Data:
    """Return the rows of two tables as one, in which a mask marks those of the first."""
    if hasattr(first, "columns"):
        stacked = nw.concat([nw.from_native(first), nw.from_native(second)]).to_native()
    else:
        stacked = join_rows([first, second])

    destinations = np.argsort(~is_first, kind="stable")
    return take_rows(stacked, np.argsort(destinations))


# The priv_transformer


def clone_priv_transformer(transformer: Any, random_state: Seed) -> Any:
    """Return an unfitted, seeded copy of the ``priv_transformer`` parameter, or None."""
    if transformer is None:
        return None

    check_estimator_parameter(transformer, "priv_transformer", "transform", "OneHotEncoder()")
    transformer = seeded_clone(transformer, random_state)

    for part in nested_estimators(transformer):
        if isinstance(part, TableEncoder):
            part.name = "X_priv"
            part.fill = False  # a missing value means "not measured"
    return transformer


def fit_transform_privileged(transformer: Any, rows: Rows) -> Data:
    """Fit what `clone_priv_transformer` returned, and return the rows' transformed ``X_priv``."""
    if transformer is None:
        return rows.X_priv

    _, transformed = fit_and_transform(transformer, rows.with_features(rows.X_priv))
    return as_table(transformed)


def transform_privileged(table: Data, transformer: Any) -> Array:
    """Return the features as numbers, through a fitted ``transformer``, if any."""
    if transformer is not None:
        table = transformer.transform(table)
    return check_array(as_numbers(table), ensure_all_finite="allow-nan", input_name="X_priv")


def with_encoded_privileged(rows: Rows, *, transformer: Any, random_state: Seed) -> Rows:
    """Return the rows with ``X_priv`` as numbers, through a clone of any ``priv_transformer``."""
    transformer = clone_priv_transformer(transformer, random_state)
    table = fit_transform_privileged(transformer, rows)
    values = as_numbers(table)

    names = column_names(table)
    with suppress(AttributeError):  # there is no transformer, or a step has no names to give
        names = [str(name) for name in transformer.get_feature_names_out()]

    for name, column in zip(names, values.T, strict=True):
        label = f"Column {name!r} of X_priv"
        if np.isinf(column).any():
            raise ValueError(f"{label} has infinite values. Use NaN for 'not measured'.")
        if np.isnan(column).all():
            raise ValueError(f"{label} has no value in the rows given to fit. Drop it.")

    header = replace(
        rows.header,
        priv_columns=column_names(rows.X_priv),
        priv_names=names,
        priv_transformer=transformer,
    )
    return replace(rows, X_priv=values, header=header)
