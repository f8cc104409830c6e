"""The all-features arm: privileged columns appended to ``X``, in training and in testing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer

from sidelearn._data.columns import as_raw_table
from sidelearn._data.encoder import TableEncoder
from sidelearn._data.features import feature_names
from sidelearn._data.parameters import nested_estimators, privileged_parts
from sidelearn._data.privileged import (
    clone_priv_transformer,
    fit_transformer,
    measured_means,
    transform_privileged,
)
from sidelearn._data.rows import Rows
from sidelearn._data.target_encoding import TargetEncoding
from sidelearn._solvers.arrays import join_columns
from sidelearn._typing import Array, Data
from sidelearn.synergy._synergy import Synergy


def fit_appender(estimator: Any, rows: Rows) -> tuple[Callable[[Data, Data], Data], Data]:
    """Return what encodes ``X`` and ``X_priv`` and joins them, and these rows.

    A ``ColumnTransformer`` that the estimator wraps is changed to let the new columns through.
    """
    reader = privileged_parts(estimator)[0]
    pickers = _column_pickers(estimator)
    encode_X: Callable[[Data], Data] = _unchanged
    encode_priv: Callable[[Data], Array]
    X = rows.X
    if isinstance(reader, Synergy):
        encode_priv, priv = _fit_encoder(rows.X_priv, "X_priv", rows)
        if not pickers:
            encode_X, X = _fit_encoder(as_raw_table(rows.X), "X", rows)
    else:
        transformer = clone_priv_transformer(getattr(reader, "priv_transformer", None), None)
        if transformer is not None:
            fit_transformer(transformer, rows.X_priv, rows.labels[rows.labeled], rows.labeled)
        means = measured_means(transform_privileged(rows.X_priv, transformer), None)
        encode_priv = partial(_filled, transformer, means)
        priv = encode_priv(rows.X_priv)

    for picker in pickers:
        appended = list(range(-priv.shape[1], 0))
        picker.transformers = [*picker.transformers, ("privileged", "passthrough", appended)]
    join = _join_by_name if pickers and feature_names(rows.X) is not None else _join
    return partial(_encode_and_join, join, encode_X, encode_priv), join(X, priv)


def _fit_encoder(table: Data, name: str, rows: Rows) -> tuple[Callable[[Data], Array], Array]:
    """Return the encoding of new rows, and that of these, whose scores are held out."""
    encoder = TableEncoder(name).fit(table)
    scores = TargetEncoding()
    encoded = scores.fit_append(encoder.transform(table), encoder.sparse_columns(table), rows)
    encoder.target_encoding_ = scores
    return encoder.transform, encoded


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


def _unchanged(X: Data) -> Data:
    return X


def _encode_and_join(join: Any, encode_X: Any, encode_priv: Any, X: Data, X_priv: Data) -> Data:
    return join(encode_X(X), encode_priv(X_priv))


def _join(X: Data, priv: Array) -> Data:
    return join_columns([X if sparse.issparse(X) else np.asarray(X), priv])


def _join_by_name(X: Data, priv: Array) -> Data:
    frame = nw.from_native(X, eager_only=True)
    columns = {f"privileged {k}": values for k, values in enumerate(priv.T)}
    return frame.with_columns(**columns).to_native()
