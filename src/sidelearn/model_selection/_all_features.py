"""Joining ``X`` and ``X_priv`` into one table, for a model that sees all features.

The privileged columns are encoded as the estimator would encode them, and placed after those of
``X``. Everything is learned from the training rows, so new rows are joined in the same way.
"""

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


class FeatureJoiner:
    """Appends the privileged columns to ``X``, as numbers without gaps."""

    def fit_transform(self, estimator: Any, rows: Rows) -> Data:
        """Learn the encoding from training rows, and return their joined table.

        ``estimator`` is the one that will be fitted to that table. It takes ``X_priv``, or wraps
        one that does. Pass a clone, because each ``ColumnTransformer`` that ``X`` passes inside it
        is changed to let the new columns through.
        """
        learner = privileged_parts(estimator)[0]
        selectors = _column_selectors(estimator)
        self.by_name = bool(selectors) and feature_names(rows.X) is not None
        self.encoder = self.priv_encoder = None
        X = rows.X
        if isinstance(learner, Synergy):  # which takes raw tables, with text and dates
            self.priv_encoder, priv = _fit_encoder(rows.X_priv, "X_priv", rows)
            if not selectors:
                self.encoder, X = _fit_encoder(as_raw_table(X), "X", rows)
        else:
            transformer = clone_priv_transformer(getattr(learner, "priv_transformer", None), None)
            if transformer is not None:
                fit_transformer(transformer, rows.X_priv, rows.labels[rows.labeled], rows.labeled)
            self.transformer = transformer
            self.means = measured_means(transform_privileged(rows.X_priv, transformer), None)
            priv = self._encode_privileged(rows.X_priv)
        for selector in selectors:
            appended = ("privileged", "passthrough", list(range(-priv.shape[1], 0)))
            selector.transformers = [*selector.transformers, appended]
        return self._join(X, priv)

    def transform(self, X: Data, X_priv: Data) -> Data:
        """Return the joined table of new rows."""
        X = X if self.encoder is None else self.encoder.transform(X)
        return self._join(X, self._encode_privileged(X_priv))

    def _encode_privileged(self, X_priv: Data) -> Array:
        if self.priv_encoder is not None:
            return self.priv_encoder.transform(X_priv)
        priv = transform_privileged(X_priv, self.transformer)
        return np.where(np.isnan(priv), self.means, priv)

    def _join(self, X: Data, priv: Array) -> Data:
        if not self.by_name:
            return join_columns([X if sparse.issparse(X) else np.asarray(X), priv])
        columns = {f"privileged {k}": values for k, values in enumerate(priv.T)}
        return nw.from_native(X, eager_only=True).with_columns(**columns).to_native()


def _fit_encoder(table: Data, name: str, rows: Rows) -> tuple[Any, Array]:
    """Return a fitted encoder, and the training table with cross-fitted target encodings."""
    encoder = TableEncoder(name).fit(table)
    encoding = TargetEncoding()
    encoded = encoding.fit_append(encoder.transform(table), encoder.sparse_columns(table), rows)
    encoder.target_encoding_ = encoding
    return encoder, encoded


def _column_selectors(estimator: Any) -> list[ColumnTransformer]:
    """Return the outermost column transformers that ``X`` meets on its way into a wrapper."""
    parts = list(nested_estimators(estimator))
    selectors = [part for part in parts if isinstance(part, ColumnTransformer)]
    owners = [*selectors, *privileged_parts(estimator)]
    inner = {id(part) for owner in owners for part in nested_estimators(owner) if part is not owner}
    return [selector for selector in selectors if id(selector) not in inner]
