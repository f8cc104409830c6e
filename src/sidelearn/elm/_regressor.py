"""The extreme learning machine for regression."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from sidelearn._base import Estimator, fresh_fit, takes_only_X
from sidelearn._targets import check_sample_weight, or_ones, read_targets
from sidelearn._typing import Array, Data, Grid, Seed
from sidelearn._validation import check_new_rows, gather, is_lazy
from sidelearn.elm._base import BaseELM
from sidelearn.elm._dask import predict_lazily
from sidelearn.elm._hidden import apply_weights
from sidelearn.elm._summary import Encoder, Solution, Summary


class HiddenLayerRegressor(MultiOutputMixin, RegressorMixin, Estimator):
    """Predicts from a hidden layer and output weights, in row blocks."""

    # Targets come with any offset, which a large constant unit fits almost free of the ridge.
    _layer_defaults: ClassVar[dict[str, float]] = {"constant": 1000.0}
    hidden_layer_: Any
    coef_: Array
    _single_ = False  # whether it was fitted in single precision

    @takes_only_X
    def predict(self, X: Data) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            For Dask input, a lazy Dask array.
        """
        if is_lazy(X):
            return predict_lazily(self, X, type(self)._answer)
        return self._answer(check_new_rows(self, X, as_stored=True))

    def _check_offset(self, y: Array) -> None:
        layer = getattr(self.hidden_layer_, "estimator", self.hidden_layer_)  # unfrozen
        if not getattr(layer, "constant", 0) and (abs(y.mean(axis=0)) > 10 * y.std(axis=0)).any():
            warnings.warn(
                "y lies far from 0, and this hidden_layer has no constant unit to serve as an "
                "intercept. Center y, for example with TransformedTargetRegressor.",
                UserWarning,
                stacklevel=2,
            )

    def _answer(self, X: Array) -> Array:
        return apply_weights(self, X).reshape(-1, *self.coef_.shape[:-1])


class ELMRegressor(HiddenLayerRegressor, BaseELM):
    """Extreme learning machine: ridge regression on a random hidden layer.

    Time is linear in the rows, which are read in blocks. Several targets share one C.

    Parameters
    ----------
    n_hidden, C, hidden_layer, random_state, verbose
        As in `ELMClassifier`. The last unit of the default layer is a constant, which serves
        as the intercept.

    Attributes
    ----------
    hidden_layer_ : transformer
        The fitted layer.
    coef_ : ndarray of shape (n_hidden,) or (n_targets, n_hidden)
        The output weights.
    best_params_ : dict
        The chosen ``C``.

    Examples
    --------
    >>> import numpy as np
    >>> from sidelearn import ELMRegressor
    >>> X = np.linspace(0, 6, 50)[:, None]
    >>> ELMRegressor(random_state=0).fit(X, np.sin(X[:, 0])).predict([[np.pi / 2]]).round(2)
    array([1.])
    """

    def __init__(
        self,
        n_hidden: int = 1000,
        *,
        C: Grid = None,
        hidden_layer: Any = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_hidden = n_hidden
        self.C = C
        self.hidden_layer = hidden_layer
        self.random_state = random_state
        self.verbose = verbose

    @fresh_fit
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Draw the hidden layer, and solve for the output weights.

        Parameters
        ----------
        X : array-like, sparse matrix, or Dask array or DataFrame
            Training rows. Dask data stays on the workers.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the loss and the choice of C.

        Returns
        -------
        self
        """
        return self.partial_fit(X, y, sample_weight)

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Add rows, and solve as one fit to all rows so far would with the same hidden layer.

        The first call fixes the layer, so its rows should be typical of the rest.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        self
        """
        first = not self.__sklearn_is_fitted__()
        X = self._read_features(X, reset=first)
        y = read_targets(y, X.shape[0], multi_output=True)
        if not first and y.shape[1:] != self.coef_.shape[:-1]:
            raise ValueError(f"y has shape {y.shape}, unlike before. Pass the same targets.")
        self._learn(X, y, or_ones(check_sample_weight(sample_weight, len(y)), len(y)))
        return self

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return R² of the predictions for ``X``, which may be Dask data."""
        predicted = gather(self.predict(X))
        return float(r2_score(gather(y), predicted, sample_weight=gather(sample_weight)))

    def _encoder(self) -> Encoder:
        return as_columns

    def _finish(self, solution: Solution, summary: Summary) -> None:
        self._check_offset(summary["y"])
        self.coef_ = solution.coef.reshape(*summary["y"].shape[1:], -1)


def as_columns(y: Array) -> Array:
    return y[:, np.newaxis] if y.ndim == 1 else y
