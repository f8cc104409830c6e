"""A model that sees all features: ``X``, and ``X_priv`` as further columns.

The privileged columns are encoded as the estimator would encode them, and placed after those of
``X``. Everything is learned from the training rows, so new rows are joined in the same way.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from sidelearn._base.rows import Rows
from sidelearn._meta.inspection import (
    final_estimator,
    is_among,
    nested_estimators,
    parts_of,
    privileged_parts,
    reads_raw_tables,
    steps_and_model,
)
from sidelearn._meta.transformers import (
    clone_priv_transformer,
    fit_transform_privileged,
    transform_privileged,
)
from sidelearn._solvers.arrays import join_columns
from sidelearn._storage import Part
from sidelearn._typing import Array, Data
from sidelearn._validation.features import as_raw_table, feature_names
from sidelearn._validation.privileged import measured_means
from sidelearn.preprocessing._table_encoding import TableEncoding, privileged_encoding

_SCALERS = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)


class FeatureJoiner(Part):
    """Appends the privileged columns to ``X``, as numbers.

    Attributes
    ----------
    transformer, priv_encoder
        What encodes ``X_priv``: the estimator's ``priv_transformer``, or else a `TableEncoding`.
    encoder : TableEncoding or None
        That of ``X``, if the estimator reads raw tables.
    means : ndarray or NaN
        What stands for a missing privileged value.
    scaler : transformer or None
        A clone of the scaler in the user's pipeline, which the privileged columns would bypass.
    by_name : bool
        Whether ``X`` stays a data frame, since the estimator picks its columns or reads categories.
    """

    transformer: Any
    priv_encoder: TableEncoding | None
    encoder: TableEncoding | None
    means: Array | float
    scaler: Any = None
    by_name: bool

    def fit_encode(self, estimator: Any, rows: Rows) -> Array:
        """Learn to encode ``X_priv``, and return that of the rows, with NaN for a missing value."""
        transformer = getattr(_first_learner(estimator), "priv_transformer", None)
        self.transformer = clone_priv_transformer(transformer, random_state=None)

        if self.transformer is not None:
            self.priv_encoder = None
            table = fit_transform_privileged(self.transformer, rows)
            return transform_privileged(table, transformer=None)

        self.priv_encoder = privileged_encoding()
        return _fit_transform(self.priv_encoder, rows.X_priv, rows)

    def fit_transform(self, estimator: Any, rows: Rows, *, scaler: Any, is_encoded: bool) -> Data:
        """Learn the encoding from training rows, and return their joined table.

        ``estimator`` is the one that will be fitted to that table. Pass a clone, because each
        ``ColumnTransformer`` that ``X`` passes inside it is changed to let the new columns through.
        ``scaler`` is the `bypassed_scaler`. With ``is_encoded``, ``X_priv`` is taken as it is.
        """
        if is_encoded:
            self.transformer = None
            self.priv_encoder = None
            priv = rows.X_priv
        else:
            priv = self.fit_encode(estimator, rows)

        selectors = _column_selectors(estimator)
        new_columns = list(range(-priv.shape[1], 0))
        for selector in selectors:
            appended = ("privileged", "passthrough", new_columns)
            selector.transformers = [*selector.transformers, appended]

        X = rows.X
        self.encoder = None
        if reads_raw_tables(_first_learner(estimator)):
            self.means = np.nan  # it learns from missing values
            if not selectors:
                self.encoder = TableEncoding()
                X = _fit_transform(self.encoder, as_raw_table(X), rows)
        else:
            self.means = np.nan_to_num(measured_means(priv, weights=None))

        has_names = feature_names(X) is not None
        self.by_name = has_names and (bool(selectors) or _has_categories(X))

        if scaler is not None:
            self.scaler = clone(scaler).fit(np.where(np.isnan(priv), self.means, priv))
        return self._join(X, priv)

    def encode(self, X_priv: Data) -> Array:
        if self.priv_encoder is None:
            return transform_privileged(X_priv, self.transformer)
        return self.priv_encoder.transform(X_priv)

    def transform(self, X: Data, priv: Array) -> Data:
        """Return the joined table of new rows, whose privileged columns are encoded."""
        if self.encoder is not None:
            X = self.encoder.transform(X)
        return self._join(X, priv)

    def _join(self, X: Data, priv: Array) -> Data:
        priv = np.where(np.isnan(priv), self.means, priv)
        if self.scaler is not None:
            priv = np.asarray(self.scaler.transform(priv))

        if self.by_name:
            columns = {f"privileged {k}": values for k, values in enumerate(priv.T)}
            return nw.from_native(X, eager_only=True).with_columns(**columns).to_native()

        if not sparse.issparse(X):
            X = np.asarray(X)
        return join_columns([X, priv])


def bypassed_scaler(estimator: Any) -> Any:
    """Return the last scaler that ``X`` passes before it is joined, or in a column transformer."""
    final = final_estimator(estimator)
    after_join = list(nested_estimators(final))
    parts = [part for part in nested_estimators(estimator) if not is_among(part, after_join)]
    for selector in _column_selectors(final):
        parts += nested_estimators(selector)

    scalers = [part for part in parts if isinstance(part, _SCALERS)]
    return next(reversed(scalers), None)


def _has_categories(frame: Data) -> bool:
    types = nw.from_native(frame, eager_only=True).schema.dtypes()
    return any(kind in (nw.Categorical, nw.Enum) for kind in types)


def _first_learner(estimator: Any) -> Any:
    """Return the first estimator within this one that takes ``X_priv``, or None."""
    return next(iter(privileged_parts(estimator)), None)


def _fit_transform(encoding: TableEncoding, table: Data, rows: Rows) -> Array:
    encoded = encoding.fit(table).transform(table)
    return encoding.fit_target_encodings(table, encoded, rows)


def _column_selectors(estimator: Any) -> list[ColumnTransformer]:
    """Return the outermost column transformers that ``X`` meets on its way into a wrapper."""
    parts = nested_estimators(estimator)
    selectors = [part for part in parts if isinstance(part, ColumnTransformer)]

    inner: list[Any] = []
    for owner in [*selectors, *privileged_parts(estimator)]:
        for part in parts_of(owner):
            inner += nested_estimators(part)
    return [selector for selector in selectors if not is_among(selector, inner)]


def _final_has(method: str) -> Callable[["FittedModel"], bool]:
    return lambda model: hasattr(model.final, method)


@dataclass(repr=False, eq=False)
class FittedModel(Part):
    """A fitted model of all features, which predicts the rows whose ``X_priv`` it holds.

    So a scorer, which passes only ``X``, can score it. `for_rows` gives it that ``X_priv``.
    """

    final: Any
    joiner: FeatureJoiner
    transformers: Sequence[Any] = ()  # that X passes before the join
    priv: Any = None  # encoded

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.final)

    @property
    def classes_(self) -> Array:
        return self.final.classes_

    def preprocess(self, X: Data) -> Data:
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X

    def _features(self, X: Data) -> Data:
        return self.joiner.transform(self.preprocess(X), self.priv)

    def predict(self, X: Data, **options: Any) -> Array:
        return self.final.predict(self._features(X), **options)

    @available_if(_final_has("predict_proba"))
    def predict_proba(self, X: Data) -> Array:
        return self.final.predict_proba(self._features(X))

    @available_if(_final_has("decision_function"))
    def decision_function(self, X: Data) -> Array:
        return self.final.decision_function(self._features(X))

    @available_if(_final_has("predict_survival"))
    def predict_survival(self, X: Data, *args: Any, **options: Any) -> Array:
        return self.final.predict_survival(self._features(X), *args, **options)

    @available_if(_final_has("predict_survival_function"))
    def predict_survival_function(self, X: Data, *args: Any, **options: Any) -> Array:
        return self.final.predict_survival_function(self._features(X), *args, **options)

    @available_if(_final_has("predict_cumulative_incidence"))
    def predict_cumulative_incidence(self, X: Data, *args: Any, **options: Any) -> Array:
        return self.final.predict_cumulative_incidence(self._features(X), *args, **options)

    @available_if(_final_has("score"))
    def score(self, X: Data, y: Data, **options: Any) -> float:
        return self.final.score(self._features(X), y, **options)


def for_rows(fitted: Any, test: Rows) -> Any:
    """Return the model that predicts ``test.X``, with ``test.X_priv`` if it sees all features."""
    transformers, model = steps_and_model(fitted)
    if not isinstance(model, FittedModel):
        return fitted

    return replace(
        model,
        transformers=[*transformers, *model.transformers],
        priv=model.joiner.encode(test.X_priv),
    )
