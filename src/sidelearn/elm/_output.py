"""Bases of the estimators that predict from a hidden layer and output weights."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin

from sidelearn._core.base import ProbabilisticClassifier, Regressor
from sidelearn._core.search import PlattScaler
from sidelearn._data.features import check_new_rows, is_lazy
from sidelearn._solvers.arrays import class_scores
from sidelearn._typing import Array, Data
from sidelearn.elm._dask import predict_lazily
from sidelearn.elm._layers import apply_weights


class HiddenLayerClassifier(ProbabilisticClassifier):
    """Predicts from a hidden layer, output weights and their calibration, in row blocks."""

    hidden_layer_: Any
    coef_: Array
    intercept_: Array
    _single_ = False  # whether it was fitted in single precision
    _platt_: PlattScaler

    def _map_proba(self, X: Data, convert: Callable[[Array], Array]) -> Array:
        if is_lazy(X):
            return predict_lazily(self, X, partial(type(self)._answer, convert=convert))
        return self._answer(check_new_rows(self, X, as_stored=True), convert)

    def _proba(self, X: Array) -> Array:
        return self._answer(X, np.asarray)

    def _answer(self, X: Array, convert: Callable[[Array], Array]) -> Array:
        def finish(outputs: Array) -> Array:
            return convert(self._platt_.predict_proba(class_scores(outputs)))

        return apply_weights(
            self.hidden_layer_, self.coef_, self.intercept_, X, single=self._single_, convert=finish
        )


class HiddenLayerRegressor(MultiOutputMixin, Regressor):
    """Predicts from a hidden layer and output weights, in row blocks."""

    hidden_layer_: Any
    coef_: Array
    intercept_: Array
    _single_ = False  # whether it was fitted in single precision

    def _check_and_predict(self, X: Data) -> Array:
        if is_lazy(X):
            return predict_lazily(self, X, type(self)._predict)
        return self._predict(check_new_rows(self, X, as_stored=True))

    def _predict(self, X: Array) -> Array:
        outputs = apply_weights(
            self.hidden_layer_, self.coef_, self.intercept_, X, single=self._single_
        )
        return outputs.reshape(-1, *self.coef_.shape[:-1])
