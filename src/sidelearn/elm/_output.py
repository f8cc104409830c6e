"""Prediction from a hidden layer and output weights, ``f(x) = h(x)' B``, for the ELM and T-ELM."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, is_regressor

from sidelearn._base.estimators import Estimator, ProbabilisticClassifier, Regressor
from sidelearn._solvers.arrays import class_scores
from sidelearn._typing import Array, Data
from sidelearn._validation.features import check_new_rows, is_lazy
from sidelearn.elm._blocks import lazy_predictions
from sidelearn.elm._hidden import WithConstant, constant_unit, hidden_features, layer_blocks


class HiddenLayerModel(Estimator):
    """Stores B, and predicts in blocks of rows. A subclass turns the outputs into predictions."""

    def _set_weights(
        self, layer: Any, coef: Array, offsets: Array, y: Array, single: bool = False
    ) -> None:
        """Store (targets, units) weights that were fitted to the targets ``y`` less ``offsets``.

        ``single`` says whether they were found in single precision. Those found in double
        precision can cancel beyond the digits of single precision, and so are never applied in it.
        """
        coef = coef.copy()
        coef[:, -1] += offsets / (constant_unit(layer) or 1.0)
        if is_regressor(self) and y.ndim == 1:
            coef = coef[0]
        self.intercept_ = np.zeros(coef.shape[:-1])[()]
        if isinstance(layer, WithConstant):
            self.intercept_ = layer.constant * coef[..., -1]
            coef = coef[..., :-1]
            layer = layer.layer
        self.hidden_layer_ = layer
        self.coef_ = coef
        self._single_ = single

    def _check_and_predict(self, X: Data, convert: Callable[[Array], Array] = np.asarray) -> Array:
        if is_lazy(X):
            return lazy_predictions(self, X, convert)
        return self._predict(check_new_rows(self, X, as_stored=True), convert)

    def _predict(self, X: Array, convert: Callable[[Array], Array] = np.asarray) -> Array:
        """Return ``convert`` of the predicted targets or class probabilities of checked rows."""
        result = None
        for block in layer_blocks(X, max(self.coef_.shape), megabytes=8):
            H = hidden_features(self.hidden_layer_, X[block], self._single_)
            part = convert(self._from_outputs(self._outputs(H)))
            if result is None:
                result = np.empty((X.shape[0], *part.shape[1:]), dtype=part.dtype)
            result[block] = part
        return np.asarray(result)

    def _outputs(self, H: Array) -> Array:
        """Return ``H @ coef_.T + intercept_`` in double precision."""
        coef = np.atleast_2d(self.coef_)
        if H.dtype == np.float64:
            return H @ coef.T + self.intercept_

        # A constant unit's part is added apart, since it can dwarf the rest.
        constant = constant_unit(self.hidden_layer_)
        intercept = self.intercept_ + constant * coef[:, -1]
        coef = coef.copy()
        if constant:
            coef[:, -1] = 0
        size = np.abs(coef).max() or 1.0  # so that single precision can hold any weights
        return size * (H @ (coef.T / size).astype(H.dtype)).astype(np.float64) + intercept


class HiddenLayerClassifier(HiddenLayerModel, ProbabilisticClassifier):
    """Predicts class probabilities, by Platt scaling of the outputs."""

    _map_proba = HiddenLayerModel._check_and_predict
    _proba = HiddenLayerModel._predict

    def _from_outputs(self, outputs: Array) -> Array:
        return self._platt_.predict_proba(class_scores(outputs))


class HiddenLayerRegressor(MultiOutputMixin, HiddenLayerModel, Regressor):
    """Predicts the outputs themselves, in the shape of the ``y`` of the fit."""

    def _from_outputs(self, outputs: Array) -> Array:
        return outputs.reshape(-1, *self.coef_.shape[:-1])
