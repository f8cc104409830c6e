"""Joining ``X`` and ``X_priv`` into one table, for a model that sees all features.

The privileged columns are encoded as the estimator would encode them, and placed after those of
``X``. Everything is learned from the training rows, so new rows are joined in the same way.
"""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer

from sidelearn._base.rows import Rows
from sidelearn._meta.inspection import nested_estimators, privileged_parts
from sidelearn._meta.transformers import (
    clone_priv_transformer,
    fit_transformer,
    transform_privileged,
)
from sidelearn._solvers.arrays import join_columns
from sidelearn._storage import Part
from sidelearn._typing import Array, Data
from sidelearn._validation import features, privileged
from sidelearn._validation.features import as_raw_table
from sidelearn.preprocessing._encoder import TableEncoder
from sidelearn.synergy._synergy import Synergy


class FeatureJoiner(Part):
    """Appends the privileged columns to ``X``, as numbers."""

    def fit_encode(self, estimator: Any, rows: Rows) -> Array:
        """Learn to encode ``X_priv``, and return that of the rows, with NaN in its gaps."""
        self.transformer = None
        self.priv_encoder: Any = None
        learners = privileged_parts(estimator)
        if learners and getattr(learners[0], "priv_transformer", None) is not None:
            self.transformer = clone_priv_transformer(learners[0].priv_transformer, None)
            labels = rows.labels[rows.labeled]
            fit_transformer(self.transformer, rows.X_priv, labels, rows.labeled)
            return self.encode(rows.X_priv)
        self.priv_encoder = TableEncoder()._for_privileged()._fit(rows.X_priv)
        return self.priv_encoder._fit_target_encodings(rows.X_priv, self.encode(rows.X_priv), rows)

    def fit_transform(self, estimator: Any, rows: Rows) -> Data:
        """Learn the encoding from training rows, and return their joined table.

        ``estimator`` is the one that will be fitted to that table. Pass a clone, because each
        ``ColumnTransformer`` that ``X`` passes inside it is changed to let the new columns through.
        """
        priv = self.fit_encode(estimator, rows)
        selectors = _column_selectors(estimator)
        self.by_name = bool(selectors) and features.feature_names(rows.X) is not None
        # Synergy takes raw tables and learns from gaps. Other estimators get a gap's mean.
        is_synergy = any(isinstance(part, Synergy) for part in privileged_parts(estimator)[:1])
        self.means = np.nan if is_synergy else np.nan_to_num(privileged.measured_means(priv, None))
        self.encoder, X = None, rows.X
        if is_synergy and not selectors:
            X = as_raw_table(X)
            self.encoder = TableEncoder()._fit(X)
            X = self.encoder._fit_target_encodings(X, self.encoder._transform(X), rows)
        appended = ("privileged", "passthrough", list(range(-priv.shape[1], 0)))
        for selector in selectors:
            selector.transformers = [*selector.transformers, appended]
        return self._join(X, priv)

    def encode(self, X_priv: Data) -> Array:
        if self.priv_encoder is None:
            return transform_privileged(X_priv, self.transformer)
        return self.priv_encoder._transform(X_priv)

    def transform(self, X: Data, priv: Array) -> Data:
        """Return the joined table of new rows, whose privileged columns are encoded."""
        return self._join(X if self.encoder is None else self.encoder._transform(X), priv)

    def _join(self, X: Data, priv: Array) -> Data:
        priv = np.where(np.isnan(priv), self.means, priv)
        if not self.by_name:
            return join_columns([X if sparse.issparse(X) else np.asarray(X), priv])
        columns = {f"privileged {k}": values for k, values in enumerate(priv.T)}
        return nw.from_native(X, eager_only=True).with_columns(**columns).to_native()


def _column_selectors(estimator: Any) -> list[ColumnTransformer]:
    """Return the outermost column transformers that ``X`` meets on its way into a wrapper."""
    parts = list(nested_estimators(estimator))
    selectors = [part for part in parts if isinstance(part, ColumnTransformer)]
    owners = [*selectors, *privileged_parts(estimator)]
    inner = {id(part) for owner in owners for part in nested_estimators(owner) if part is not owner}
    return [selector for selector in selectors if id(selector) not in inner]
