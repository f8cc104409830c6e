"""The transductive extreme learning machine for regression."""

from typing import Any, Self

import numpy as np
from sklearn.metrics import r2_score

from sidelearn._base import fresh_fit
from sidelearn._targets import check_sample_weight, or_ones, read_targets, take
from sidelearn._typing import Array, Data, Grid, Seed
from sidelearn._validation import check_features
from sidelearn.elm._hidden import apply_weights
from sidelearn.elm._regressor import HiddenLayerRegressor, as_columns
from sidelearn.transductive._settings import Candidates

# The graph has several tries at a low leave-one-out error, so it must win by a margin.
_GRAPH_HANDICAP = 1.2


class TELMRegressor(HiddenLayerRegressor):
    """An ELM whose outputs are kept smooth along the neighbour graph of all rows.

    Free real targets for the unlabelled rows would simply equal the predictions, and leave the
    plain ELM. So those rows act through the graph term of `TELMClassifier` alone.

    Parameters
    ----------
    n_hidden, C, hidden_layer, random_state
        As in `TELMClassifier`.
    manifold : float, sequence of float or None, default=None
        Weight of the outputs' roughness on the graph: a value, a grid, or None for a default
        grid. A search keeps 0 unless the graph clearly lowers the leave-one-out error.

    Attributes
    ----------
    transduction_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        The given target of each labelled row, and the prediction for the others.
    best_params_ : dict
        The chosen ``C`` and ``manifold``.
    hidden_layer_, coef_
        As in `ELMRegressor`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_swiss_roll
    >>> from sidelearn import TELMRegressor
    >>> X, position = make_swiss_roll(500, random_state=0)
    >>> y = np.where(np.arange(500) < 30, position, np.nan)
    >>> TELMRegressor(random_state=0).fit(X, y).score(X, position) > 0.9
    True
    """

    def __init__(
        self,
        n_hidden: int | None = None,
        *,
        C: Grid = None,
        manifold: Grid = None,
        hidden_layer: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.C = C
        self.manifold = manifold
        self.hidden_layer = hidden_layer
        self.random_state = random_state

    @fresh_fit
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Choose the settings, and solve for the output weights.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Labelled and unlabelled rows together.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets, missing in the unlabelled rows.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs each labelled row's loss. A row of weight 0 is left out of the graph too.

        Returns
        -------
        self
        """
        X = check_features(self, X, reset=True, as_stored=True).astype(np.float64, copy=False)
        y, known = _read_partial_targets(y, X.shape[0])
        weights = or_ones(check_sample_weight(sample_weight, len(y)), len(y))
        used, rows = weights > 0, known & (weights > 0)
        if not rows.any():
            raise ValueError("Every labelled row has sample_weight zero. Give some a weight.")
        candidates = Candidates(
            self,
            X[used],
            np.flatnonzero(known[used]),
            as_columns(y[rows]),
            weights[rows],
            self._layer_defaults,
        )
        model = min(
            candidates.by_held_out_error(sharpen=0),
            key=lambda model: model.error * (_GRAPH_HANDICAP if model.manifold else 1),
        )
        self.hidden_layer_, self.coef_ = model.space.layer, model.coef.reshape(*y.shape[1:], -1)
        self._check_offset(y[rows])
        self.best_params_ = {"C": model.C, "manifold": model.manifold}
        self.transduction_ = apply_weights(self, X).reshape(y.shape)
        self.transduction_[known] = y[known]
        return self

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return R² on the rows that have a target.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        float
        """
        predicted = self.predict(X)
        y, known = _read_partial_targets(y, len(predicted))
        weights = take(check_sample_weight(sample_weight, len(y)), known)
        return float(r2_score(y[known], predicted[known], sample_weight=weights))


def _read_partial_targets(y: Data, n_rows: int) -> tuple[Array, Array]:
    """Return the targets, and which rows have them."""
    targets = read_targets(y, n_rows, multi_output=True, allow_missing=True)
    missing = np.isnan(as_columns(targets))
    if missing.all():
        raise ValueError("y has no labelled row: every target is NaN. Give some rows a value.")
    if (missing.any(axis=1) != missing.all(axis=1)).any():
        raise ValueError("y has rows that lack only some targets. Fit one model for each target.")
    return targets, ~missing[:, 0]
