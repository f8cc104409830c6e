"""The all-features arm: privileged columns appended to ``X``, in training and in testing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer

from sidelearn._checks.features import feature_names
from sidelearn._checks.privileged import measured_means, transform_privileged
from sidelearn._core.nesting import nested_estimators, privileged_parts
from sidelearn._core.rows import Rows
from sidelearn._core.transformers import clone_priv_transformer, fit_transformer
from sidelearn._math.sparse import join_columns
from sidelearn._tables.encoder import TableEncoder, as_raw_table
from sidelearn._typing import Array, Data
from sidelearn.synergy._base import Synergy


def fit_appender(estimator: Any, rows: Rows) -> Callable[[Data, Data], Data]:
    """Return what joins ``X`` and ``X_priv``, having encoded them as the estimator would.

    A ``ColumnTransformer`` that the estimator wraps is changed to let the new columns through.
    """
    reader = privileged_parts(estimator)[0]
    encode_priv: Callable[[Data], Array]
    encodes_tables = isinstance(reader, Synergy)
    if encodes_tables:
        encode_priv = TableEncoder("X_priv").fit(rows.X_priv).transform
    else:
        transformer = clone_priv_transformer(getattr(reader, "priv_transformer", None), None)
        if transformer is not None:
            fit_transformer(transformer, rows.X_priv, rows.labels[rows.labeled], rows.labeled)
        means = measured_means(transform_privileged(rows.X_priv, transformer), None)
        encode_priv = partial(_filled, transformer, means)

    pickers = _column_pickers(estimator)
    for picker in pickers:
        appended = list(range(-encode_priv(rows.X_priv).shape[1], 0))
        picker.transformers = [*picker.transformers, ("privileged", "passthrough", appended)]
    if pickers and feature_names(rows.X) is not None:
        return partial(_append_by_name, encode_priv)
    encoder = TableEncoder().fit(as_raw_table(rows.X)) if encodes_tables and not pickers else None
    return partial(_append, encoder, encode_priv)


def _column_pickers(estimator: Any) -> list[ColumnTransformer]:
    """Return the outermost column transformers that ``X`` meets on its way into a wrapper."""
    parts = list(nested_estimators(estimator))
    pickers = [part for part in parts if isinstance(part, ColumnTransformer)]
    owners = [*pickers, *privileged_parts(estimator)]
    inner = {id(part) for owner in owners for part in nested_estimators(owner) if part is not owner}
    return [picker for picker in pickers if id(picker) not in inner]


def _filled(transformer: Any, means: Array, X_priv: Data) -> Array:
    priv = transform_privileged(X_priv, transformer)
    return np.where(np.isnan(priv), means, priv)


def _append(
    encoder: TableEncoder | None, encode_priv: Callable[[Data], Array], X: Data, X_priv: Data
) -> Data:
    if encoder is not None:
        X = encoder.transform(as_raw_table(X))
    return join_columns([X if sparse.issparse(X) else np.asarray(X), encode_priv(X_priv)])


def _append_by_name(encode_priv: Callable[[Data], Array], X: Data, X_priv: Data) -> Data:
    columns = {f"privileged {k}": values for k, values in enumerate(encode_priv(X_priv).T)}
    return X.assign(**columns) if hasattr(X, "iloc") else X.with_columns(**columns)
