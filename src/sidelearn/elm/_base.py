"""What the ELM classifier and regressor share."""

from typing import Any, ClassVar

from sidelearn._base import Estimator
from sidelearn._delegation import draw_seed
from sidelearn._parameters import check_grid
from sidelearn._typing import Array, Grid, Seed
from sidelearn.elm._hidden import RandomHiddenLayer, make_layer
from sidelearn.elm._summary import Encoder, Solution, Summary, merge, solve, summarize


class BaseELM(Estimator):
    """Adds rows to a summary, and solves for the output weights."""

    _layer_defaults: ClassVar[dict[str, float]] = {}
    n_hidden: int
    C: Grid
    random_state: Seed
    hidden_layer_: Any
    _summary_: Summary

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _encoder(self) -> Encoder:
        raise NotImplementedError

    def _finish(self, solution: Solution, summary: Summary) -> None:
        """Store the output weights, and whatever else predictions need."""
        raise NotImplementedError

    def _start(self, X: Array, y: Array, weights: Array) -> None:
        """Fix the hidden layer from the first rows."""
        check_grid(self.C, "C", 1)
        if not weights.all():
            X, y = X[weights > 0], y[weights > 0]
        self.hidden_layer_ = make_layer(self, self.n_hidden, **self._layer_defaults).fit(X, y)
        self._seed_ = draw_seed(self.random_state)

    def _learn(self, X: Array, y: Array, weights: Array) -> None:
        earlier = self._summary_ if self.__sklearn_is_fitted__() else None
        if earlier is None:
            self._start(X, y, weights)
        elif isinstance(self.hidden_layer_, RandomHiddenLayer):
            self.hidden_layer_.scaler_.scale_newly_varying(X)
        layer, encode = self.hidden_layer_, self._encoder()
        seed = [self._seed_, earlier["n_rows"] if earlier else 0]
        summary = summarize(layer, encode, X, y, weights, seed)
        self._solve(merge(layer, encode, earlier, summary) if earlier else summary)

    def _solve(self, summary: Summary) -> None:
        solution = solve(self.hidden_layer_, self._encoder(), summary, self.C)
        self._finish(solution, summary)
        self._summary_, self.best_params_ = summary, {"C": solution.C}
