"""Prediction from a hidden layer and output weights, ``f(x) = h(x)' B``, for the ELM and T-ELM."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sidelearn._solvers.arrays import class_scores
from sidelearn._solvers.platt import PlattScaler
from sidelearn._typing import Array, Data
from sidelearn._validation.features import check_new_rows, is_lazy
from sidelearn.elm._dask import lazy_predictions
from sidelearn.elm._layers import WithConstant, constant_unit, hidden_features, layer_blocks

Convert = Callable[[Array], Array]  # from probabilities to labels, say


def split_weights(layer: Any, B: Array, offsets: Array | float = 0.0) -> tuple[Any, Array, Array]:
    """Return an estimator's ``hidden_layer_``, ``coef_`` and ``intercept_``.

    B holds the (units, targets) weights that were fitted to the targets less ``offsets``.
    """
    # The constant unit, which is the last, adds the offsets again. Without one they are 0.
    coef = B.T.copy()
    coef[:, -1] += offsets / (constant_unit(layer) or 1.0)

    if isinstance(layer, WithConstant):  # a unit that we added is shown as the intercept
        return layer.layer, coef[:, :-1], layer.constant * coef[:, -1]
    return layer, coef, np.zeros(len(coef))


@dataclass(frozen=True)
class Network:
    """A fitted layer with its output weights.

    Attributes
    ----------
    single : bool
        Whether the weights were found in single precision. Those found in double precision can
        cancel beyond the digits of single precision, and so are never applied in it.
    calibration : PlattScaler or None
        Turns a classifier's outputs into probabilities. A regression has None.
    """

    layer: Any
    coef: Array
    intercept: Array | float
    single: bool
    calibration: PlattScaler | None = None

    def check_and_predict(self, estimator: Any, X: Data, convert: Convert = np.asarray) -> Array:
        """Predict the user's rows, which must have the columns of the ``estimator``'s fit."""
        if not is_lazy(X):
            return self.predict(check_new_rows(estimator, X, as_stored=True), convert)

        # Dask must be told the dtype and shape of the result before it computes any.
        n_outputs = len(np.atleast_2d(self.coef))
        example = convert(self._to_predictions(np.zeros((1, n_outputs))))
        return lazy_predictions(estimator, X, self.predict, convert, example[:0])

    def predict(self, X: Array, convert: Convert = np.asarray) -> Array:
        """Return ``convert`` of the predicted targets or class probabilities of checked rows."""
        result = None
        for block in layer_blocks(X, max(self.coef.shape), megabytes=8):
            H = hidden_features(self.layer, X[block], self.single)
            part = convert(self._to_predictions(self._outputs(H)))
            if result is None:
                result = np.empty((X.shape[0], *part.shape[1:]), dtype=part.dtype)
            result[block] = part
        return np.asarray(result)

    def _outputs(self, H: Array) -> Array:
        """Return ``H @ coef.T + intercept`` in double precision."""
        coef = np.atleast_2d(self.coef)
        if H.dtype == np.float64:
            return H @ coef.T + self.intercept

        # A constant unit's part is added apart, since it can dwarf the rest.
        constant = constant_unit(self.layer)
        intercept = self.intercept + constant * coef[:, -1]
        coef = coef.copy()
        if constant:
            coef[:, -1] = 0

        size = np.abs(coef).max() or 1.0  # so that single precision can hold any weights
        outputs = H @ (coef.T / size).astype(H.dtype)
        return size * outputs.astype(np.float64) + intercept

    def _to_predictions(self, outputs: Array) -> Array:
        """Turn f(x) into a classifier's probabilities, or into targets of the shape of ``y``."""
        if self.calibration is not None:
            return self.calibration.predict_proba(class_scores(outputs))
        return outputs.reshape(-1, *self.coef.shape[:-1])
