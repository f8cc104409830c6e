"""Fitting a user's regressor so that the units of its target do not matter.

The penalty of a lasso, the tube of an SVR and the learning rate of a network all presume a target
of about unit variance, and kernel ridge presumes a mean of 0.
"""

import re
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.utils import get_tags

from sidelearn._checks.targets import as_columns
from sidelearn._core.base import Estimator
from sidelearn._core.children import fit_child
from sidelearn._core.nesting import last_step, nested_estimators
from sidelearn._core.rows import Rows
from sidelearn._core.scaling import Standardizer, affine_scaler
from sidelearn._core.semi_supervised import fit_semi_supervised, learns_from_unlabeled
from sidelearn._typing import Array, Data

# Ours and least squares do not depend on the units; in the other two the user has chosen them.
_KEEP_UNITS = (Estimator, LinearRegression, FrozenEstimator, TransformedTargetRegressor)
# Losses and scores that measure a target from 0. No tag tells of them in trees and searches.
_RATIO_LOSS = re.compile("poisson|gamma|tweedie|percentage|mape|squared_?log", re.IGNORECASE)


def fit_regressor(regressor: Any, rows: Rows, *, standardize: bool = True) -> Any:
    """Fit a regressor that we own a clone of, and return a model in the units of ``rows.y``."""
    if learns_from_unlabeled(regressor):
        return fit_semi_supervised(regressor, rows)
    if standardize and not isinstance(last_step(regressor)[1], _KEEP_UNITS):
        return StandardizedRegressor(regressor).fit(rows)
    return fit_child(regressor, rows)


class StandardizedRegressor(RegressorMixin, Estimator):
    """Fits ``regressor`` to the standardised target, and predicts in the target's own units.

    Any other attribute, such as ``best_params_`` or ``coef_``, is that of the fitted ``regressor``.
    """

    def __init__(self, regressor: Any) -> None:
        self.regressor = regressor

    def __getattr__(self, name: str) -> Any:
        # While it is being unpickled, this has no regressor yet.
        return getattr(None if name.startswith("_") else vars(self).get("regressor"), name)

    def fit(self, rows: Rows) -> Self:
        scaler = Standardizer().fit(as_columns(rows.y), rows.sample_weight)
        if any(map(_needs_origin, nested_estimators(self.regressor))):
            scaler = affine_scaler(0 * scaler.mean_, np.nan_to_num(scaler.scale_, posinf=1.0))
        self.target_scaler_ = scaler
        y = self.target_scaler_.transform(as_columns(rows.y)).reshape(rows.y.shape)
        fit_child(self.regressor, replace(rows, y=y))
        return self

    def predict(self, X: Data) -> Array:
        return self.target_scaler_.inverse_transform(np.asarray(self.regressor.predict(X)))


def _needs_origin(estimator: Any) -> bool:
    """Tell whether centring would spoil the target, as it would for a Poisson model."""
    options = [value for value in estimator.get_params().values() if isinstance(value, str)]
    if any(map(_RATIO_LOSS.search, options)) or isinstance(estimator, TransformedTargetRegressor):
        return True
    return isinstance(estimator, RegressorMixin) and get_tags(estimator).target_tags.positive_only
