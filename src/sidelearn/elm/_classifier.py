"""The extreme learning machine for classification."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.metrics import accuracy_score

from sidelearn._base import ProbabilisticClassifier, fresh_fit
from sidelearn._platt import PlattScaler, class_scores, signed_targets
from sidelearn._targets import (
    check_sample_weight,
    class_factors,
    encode_labels,
    loss_weights,
    or_ones,
    read_labels,
    settle_labels,
)
from sidelearn._typing import Array, ClassWeight, Data, Grid, Seed
from sidelearn._validation import check_new_rows, gather, is_lazy
from sidelearn.elm._base import BaseELM
from sidelearn.elm._dask import predict_lazily
from sidelearn.elm._hidden import apply_weights
from sidelearn.elm._summary import Encoder, Solution, Summary


class HiddenLayerClassifier(ProbabilisticClassifier):
    """Predicts from a hidden layer, output weights and their calibration, in row blocks."""

    hidden_layer_: Any
    coef_: Array
    _single_ = False  # whether it was fitted in single precision
    _platt_: PlattScaler

    def _map_proba(self, X: Data, convert: Callable[[Array], Array]) -> Array:
        if is_lazy(X):
            return predict_lazily(self, X, partial(type(self)._answer, convert=convert))
        return self._answer(check_new_rows(self, X, as_stored=True), convert)

    def _proba(self, X: Array) -> Array:
        return self._answer(X, np.asarray)

    def _answer(self, X: Array, convert: Callable[[Array], Array]) -> Array:
        def from_outputs(outputs: Array) -> Array:
            return convert(self._platt_.predict_proba(class_scores(outputs)))

        return apply_weights(self, X, from_outputs)


class ELMClassifier(HiddenLayerClassifier, BaseELM):
    """Extreme learning machine: ridge regression of +1 and -1 on a random hidden layer.

    Time is linear in the rows, which are read in blocks. Platt scaling of leave-one-out outputs,
    on a sample of 2,000 rows where there are more, gives the probabilities.

    Parameters
    ----------
    n_hidden : int, default=1000
        Units of the default hidden layer.
    C : float, sequence of float or None, default=None
        The inverse of the ridge: a value, a grid, or None for a default grid. A grid is searched
        in closed form, by leave-one-out error, or past 2,000 rows by generalised cross-validation.
    hidden_layer : transformer or None, default=None
        Replaces the default `RandomHiddenLayer`. A ``FrozenEstimator`` is used as fitted.
    class_weight : dict, "balanced" or None, default=None
        Weighs the loss, the choice of C and the calibration.
    random_state : int, RandomState or None, default=None
        Seeds the hidden layer and the calibration sample.
    verbose : int, default=0
        Whether to show a progress bar over the blocks, when local rows outnumber the units.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    hidden_layer_ : transformer
        The fitted layer.
    coef_ : ndarray of shape (n_classes, n_hidden), or (1, n_hidden) for two classes
        The output weights.
    best_params_ : dict
        The chosen ``C``.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sidelearn import ELMClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> ELMClassifier(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        n_hidden: int = 1000,
        *,
        C: Grid = None,
        hidden_layer: Any = None,
        class_weight: ClassWeight = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_hidden = n_hidden
        self.C = C
        self.hidden_layer = hidden_layer
        self.class_weight = class_weight
        self.random_state = random_state
        self.verbose = verbose

    @fresh_fit
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Draw the hidden layer, and solve for the output weights.

        Parameters
        ----------
        X : array-like, sparse matrix, or Dask array or DataFrame
            Training rows. Dask data stays on the workers.
        y : array-like of shape (n_samples,)
            Labels.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the loss, the choice of C and the calibration.

        Returns
        -------
        self
        """
        X = self._read_features(X, reset=True)
        self.classes_, codes = encode_labels(read_labels(y, X.shape[0]))
        weights = check_sample_weight(sample_weight, len(codes))
        self._learn(X, codes, loss_weights(self.class_weight, self.classes_, codes, weights))
        return self

    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None
    ) -> Self:
        """Add rows, and solve as one fit to all rows so far would with the same hidden layer.

        The first call fixes the layer, so its rows should be typical of the rest.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            More training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        classes : array-like, optional
            Every label that will occur. The first call needs it.
        sample_weight : array-like of shape (n_samples,), optional
            As in `fit`.

        Returns
        -------
        self
        """
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all labels at once, which partial_fit lacks. Pass "
                "a dict of weights, for example from sklearn.utils.compute_class_weight."
            )
        first = not self.__sklearn_is_fitted__()
        if first and classes is None:
            raise ValueError("The first call of partial_fit needs classes: every label to come.")
        X = self._read_features(X, reset=first)
        known = self.classes_ if classes is None else encode_labels(np.asarray(list(classes)))[0]
        if not first and not np.array_equal(known, self.classes_):
            raise ValueError(f"classes is {known}, not {self.classes_} as before. Omit it.")
        seen, codes = np.unique(settle_labels(read_labels(y, X.shape[0])), return_inverse=True)
        if unknown := set(seen.tolist()) - set(known.tolist()):
            raise ValueError(f"y has {unknown}, which classes lacks. List all in the first call.")
        codes = np.searchsorted(known, seen)[codes]
        weights = or_ones(check_sample_weight(sample_weight, len(codes)), len(codes))
        self.classes_ = known
        self._learn(
            X, codes, weights * class_factors(self.class_weight, known, np.ones(len(known)))[codes]
        )
        return self

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the accuracy of the predictions for ``X``, which may be Dask data."""
        predicted = gather(self.predict(X))
        return float(accuracy_score(gather(y), predicted, sample_weight=gather(sample_weight)))

    def _encoder(self) -> Encoder:
        return partial(signed_targets, n_classes=len(self.classes_))

    def _finish(self, solution: Solution, summary: Summary) -> None:
        scores, codes, weights = class_scores(solution.held_out), summary["y"], summary["weights"]
        self._platt_ = PlattScaler().fit(scores, codes, weights)
        self.coef_ = solution.coef
