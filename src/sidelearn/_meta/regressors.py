"""Fitting a user's regressor to a standardised target.

The penalty of a lasso, the tube of an SVR and the learning rate of a network all presume about
unit variance, and kernel ridge a mean of 0.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.utils import get_tags

from sidelearn._base.estimators import Estimator
from sidelearn._base.rows import Rows
from sidelearn._meta.fitting import fit_child
from sidelearn._meta.inspection import last_step, nested_estimators, own_params
from sidelearn._solvers.arrays import as_columns
from sidelearn._solvers.scaling import Standardizer, affine_scaler
from sidelearn._typing import Array, Data

# Ours and least squares do not depend on the units; in the other two the user has chosen them.
_KEEP_UNITS = (Estimator, LinearRegression, FrozenEstimator, TransformedTargetRegressor)

# Losses and scores that measure a target from 0. No tag tells of them in trees and searches.
_RATIO_LOSS = re.compile("poisson|gamma|tweedie|percentage|mape|squared_?log", re.IGNORECASE)


def fit_regressor(regressor: Any, rows: Rows, *, standardize: bool = True) -> Any:
    """Fit a regressor that we own a clone of, and return a model in the units of ``rows.y``."""
    _, last = last_step(regressor)
    if standardize and not isinstance(last, _KEEP_UNITS):
        return StandardizedRegressor(regressor).fit(rows)
    return fit_child(regressor, rows)


class StandardizedRegressor(RegressorMixin, Estimator):
    """Fits ``regressor`` to the standardised target, and predicts in the target's own units.

    The usual fitted attributes are shown here, if ``regressor`` has them. They refer to the
    standardised target. Any other is an attribute of ``regressor`` itself.
    """

    def __init__(self, regressor: Any) -> None:
        self.regressor = regressor

    def fit(self, rows: Rows) -> Self:
        Y = as_columns(rows.y)
        scaler = Standardizer().fit(Y, rows.sample_weight)
        if _needs_origin(self.regressor):
            scales = np.nan_to_num(scaler.scale_, posinf=1.0)
            scaler = affine_scaler(np.zeros_like(scaler.mean_), scales)
        self.target_scaler_ = scaler

        y = scaler.transform(Y).reshape(rows.y.shape)
        fit_child(self.regressor, replace(rows, y=y))
        return self

    def predict(self, X: Data) -> Array:
        standardized = np.asarray(self.regressor.predict(X))
        return self.target_scaler_.inverse_transform(standardized)

    @property
    def n_features_in_(self) -> int:
        return self.regressor.n_features_in_

    @property
    def coef_(self) -> Array:
        return self.regressor.coef_

    @property
    def intercept_(self) -> Array:
        return self.regressor.intercept_

    @property
    def feature_importances_(self) -> Array:
        return self.regressor.feature_importances_

    @property
    def best_params_(self) -> dict[str, Any]:
        return self.regressor.best_params_

    @property
    def best_score_(self) -> float:
        return self.regressor.best_score_

    @property
    def best_estimator_(self) -> Any:
        return self.regressor.best_estimator_

    @property
    def cv_results_(self) -> dict[str, Array]:
        return self.regressor.cv_results_


def _needs_origin(regressor: Any) -> bool:
    """Tell whether centring would spoil the target, as it would for a Poisson model."""
    for part in nested_estimators(regressor):
        if isinstance(part, TransformedTargetRegressor):
            return True
        if isinstance(part, RegressorMixin) and get_tags(part).target_tags.positive_only:
            return True

        params = own_params(part)
        if any(map(_is_ratio_loss, params.values())):
            return True

        for name, value in _searched_settings(params):
            is_tweedie_power = name.split("__")[-1] == "power"
            if is_tweedie_power or _is_ratio_loss(value):
                return True
            if isinstance(value, BaseEstimator) and _needs_origin(value):
                return True
    return False


def _is_ratio_loss(value: Any) -> bool:
    return isinstance(value, str) and _RATIO_LOSS.search(value) is not None


def _searched_settings(params: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield each name and value that a search may try. A distribution counts as one value."""
    grids = params.get("param_grid") or params.get("param_distributions") or []
    if isinstance(grids, Mapping):
        grids = [grids]

    for grid in grids:
        for name, values in grid.items():
            if not np.iterable(values):
                values = [values]
            for value in values:
                yield name, value
