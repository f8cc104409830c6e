"""What the ELM classifier and regressor share."""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from sidelearn._base import Estimator
from sidelearn._delegation import draw_seed
from sidelearn._parameters import check_grid
from sidelearn._scaling import column_moments
from sidelearn._typing import Array, Data, Grid, Seed
from sidelearn._validation import check_features, is_lazy
from sidelearn.elm._dask import Partitions
from sidelearn.elm._hidden import RandomHiddenLayer, make_layer
from sidelearn.elm._summary import Encoder, Solution, Summary, merge, solve, summarize


class BaseELM(Estimator):
    """Adds rows to a summary, and solves for the output weights."""

    _layer_defaults: ClassVar[dict[str, float]] = {}
    n_hidden: int
    C: Grid
    random_state: Seed
    verbose: int
    hidden_layer_: Any
    _summary_: Summary

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _read_features(self, X: Data, *, reset: bool) -> Any:
        if is_lazy(X):
            return Partitions.read(self, X, reset=reset)
        return check_features(self, X, reset=reset, as_stored=True)

    def _encoder(self) -> Encoder:
        raise NotImplementedError

    def _finish(self, solution: Solution, summary: Summary) -> None:
        """Store the output weights, and whatever else predictions need."""
        raise NotImplementedError

    def _start(self, X: Any, y: Array, weights: Array) -> None:
        """Fix the hidden layer from the first rows."""
        check_grid(self.C, "C", 1)
        layer = make_layer(self, self.n_hidden, **self._layer_defaults)
        if isinstance(X, Partitions):
            self.hidden_layer_ = X.fit_layer(layer, y, weights)
        else:
            self.hidden_layer_ = (
                layer.fit(X, y) if weights.all() else layer.fit(X[weights > 0], y[weights > 0])
            )
        self._seed_ = draw_seed(self.random_state)

    def _learn(self, X: Any, y: Array, weights: Array) -> None:
        earlier = self._summary_ if self.__sklearn_is_fitted__() else None
        lazy = isinstance(X, Partitions)
        if earlier is None:
            self._start(X, y, weights)
        elif isinstance(self.hidden_layer_, RandomHiddenLayer):
            moments = partial(X.moments if lazy else partial(column_moments, X), np.ones(len(y)))
            self.hidden_layer_.scaler_.scale_newly_varying(moments)
        layer, encode = self.hidden_layer_, self._encoder()
        rows = y, weights, self._seed_, earlier["n_rows"] if earlier else 0
        summary = (
            X.summarize(layer, encode, *rows)
            if lazy
            else summarize(layer, encode, X, *rows, self.verbose)
        )
        if earlier:
            summary = merge(layer, encode, earlier, summary)
        solution = solve(layer, encode, summary, self.C)
        self._finish(solution, summary)
        self._summary_, self.best_params_ = summary, {"C": solution.C}
        self._single_ = summary["single"]
