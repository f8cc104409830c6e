"""The extreme learning machine for regression."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from sidelearn._core.base import GROUPS_REQUESTED, fresh_fit
from sidelearn._data.features import check_same_columns, is_lazy, record_columns
from sidelearn._data.labels import as_columns
from sidelearn._data.parameters import check_grid, draw_seed
from sidelearn._typing import Array, Data, Grid, Seed
from sidelearn.elm._layers import (
    INTERCEPT_UNIT,
    make_layer,
    options_for_shape,
    split_intercept,
    target_offsets,
    with_offsets,
)
from sidelearn.elm._learning import fit_layer, learn
from sidelearn.elm._output import HiddenLayerRegressor
from sidelearn.elm._scores import lazy_r2
from sidelearn.elm._source import RowSource
from sidelearn.elm._stream import rows_to_relearn, watch_inputs
from sidelearn.elm._summary import Summary


class ELMRegressor(HiddenLayerRegressor):
    """Extreme learning machine: ridge regression on a random hidden layer.

    Time is linear in the rows, which are read in blocks. Several targets share one C.

    Parameters
    ----------
    n_hidden : int, default=1000
        Units of the default hidden layer. The last is a constant, which serves as the intercept.
    C : float, sequence of float or None, default=None
        The inverse of the ridge: a value, a grid, or None for a default grid. A grid is searched
        in closed form, by leave-one-out error, or past 2,000 rows by generalised cross-validation.
    hidden_layer : transformer or None, default=None
        Replaces the default `RandomHiddenLayer`. A ``FrozenEstimator`` is used as fitted.
    random_state : int, RandomState or None, default=None
        Seeds the hidden layer and the sample of rows that is kept.
    verbose : int, default=0
        Whether to show a progress bar over the blocks, when local rows outnumber the units.

    Attributes
    ----------
    hidden_layer_ : transformer
        The fitted layer.
    coef_ : ndarray of shape (n_hidden,) or (n_targets, n_hidden)
        The output weights.
    intercept_ : float or ndarray of shape (n_targets,)
        Added to the outputs. It is 0 where the layer has its own constant unit, as the default has.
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

    __metadata_request__fit: ClassVar[dict[str, bool]] = GROUPS_REQUESTED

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
    def fit(self, X: Data, y: Data, sample_weight: Data = None, *, groups: Data = None) -> Self:
        """Draw the hidden layer, and solve for the output weights.

        Parameters
        ----------
        X : array-like, sparse matrix, or Dask array or DataFrame
            Training rows. Dask data stays on the workers.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the loss and the choice of C.
        groups : array-like of shape (n_samples,), optional
            Rows of one group are held out together when settings are chosen.
        """
        source = RowSource(X, y, sample_weight, groups, classify=False)
        source.open()
        record_columns(self, *source.columns)
        self._fit_layer(source, streamed=False)
        self._learn(source, None)
        return self

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Add rows, and solve as one fit to all rows so far would with the same hidden layer.

        The first call fixes the layer, so its rows should be typical of the rest. If they prove
        not to be, the layer is drawn again within the first 2,000 rows; later, this warns.

        Parameters
        ----------
        X : array-like, sparse matrix, or Dask array or DataFrame
            Training rows. Dask data stays on the workers.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the loss and the choice of C.
        """
        first = not self.__sklearn_is_fitted__()
        formats = None if first else getattr(self, "_formats_", {})
        source = RowSource(X, y, sample_weight, classify=False, formats=formats)
        source.open()
        if first:
            record_columns(self, *source.columns)
            self._fit_layer(source, streamed=True)
        else:
            check_same_columns(self, source.header)
            if np.shape(y)[1:] != self.coef_.shape[:-1]:
                raise ValueError(
                    f"y has shape {np.shape(y)}, unlike before. Pass the same targets."
                )
        self._learn(source, None if first else self._summary_)
        if everything := rows_to_relearn(self._first_rows_, self._summary_, source):
            self._fit_layer(everything, streamed=True)
            self._learn(everything, None)
        return self

    def _score(self, X: Data, y: Data, sample_weight: Data) -> float:
        if is_lazy(X):
            return lazy_r2(self, X, y, sample_weight)
        return super()._score(X, y, sample_weight)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _fit_layer(self, source: RowSource, *, streamed: bool) -> None:
        check_grid(self.C, "C", 1)
        # The first rows of a stream do not span those to come.
        options = {} if streamed else options_for_shape(source.n_used, source.header.shape[1])
        layer = make_layer(
            self.hidden_layer, self.n_hidden, self.random_state, constant=INTERCEPT_UNIT, **options
        )
        self._layer_ = fit_layer(layer, source, classify=False)
        self._first_rows_ = watch_inputs(layer, source)
        self._seed_ = draw_seed(self.random_state)
        self._offsets_ = target_offsets(self._layer_, *source.target_moments())

    def _learn(self, source: RowSource, earlier: Summary | None) -> None:
        """Add rows to those learned earlier, and solve."""
        encode = partial(_centered, offsets=self._offsets_)
        summary, solution = learn(
            earlier, source, self._layer_, encode, self.C, self._seed_, self.verbose
        )
        coef = with_offsets(self._layer_, solution.coef, self._offsets_)
        coef = coef.reshape(*summary["y"].shape[1:], -1)
        self.hidden_layer_, self.coef_, self.intercept_ = split_intercept(self._layer_, coef)
        self.best_params_ = {"C": solution.C}
        self._summary_ = summary
        self._single_ = summary["single"]


def _centered(y: Array, offsets: Array) -> Array:
    return as_columns(y) - offsets
