"""The extreme learning machine for classification."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from sidelearn._core.base import GROUPS_REQUESTED, fresh_fit
from sidelearn._core.search import PlattScaler
from sidelearn._data.features import check_same_columns, is_lazy, record_columns
from sidelearn._data.labels import (
    check_classes,
    class_factors,
    encode_labels,
    may_be_marker,
    require_two_weighted_classes,
)
from sidelearn._data.parameters import check_grid, draw_seed
from sidelearn._data.rows import Rows
from sidelearn._data.targets import Classes
from sidelearn._learners.markers import check_minus_one
from sidelearn._solvers.arrays import class_scores, signed_targets
from sidelearn._typing import ClassWeight, Data, Grid, Seed
from sidelearn.elm._layers import make_layer, options_for_shape, split_intercept
from sidelearn.elm._learning import fit_layer, learn
from sidelearn.elm._output import HiddenLayerClassifier
from sidelearn.elm._scores import lazy_accuracy
from sidelearn.elm._solution import calibration_weights
from sidelearn.elm._source import RowSource
from sidelearn.elm._stream import rows_to_relearn, watch_inputs
from sidelearn.elm._summary import Summary


class ELMClassifier(HiddenLayerClassifier):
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
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
        Added to the outputs. It is 0 with a `RandomHiddenLayer`, whose units span a constant.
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

    __metadata_request__fit: ClassVar[dict[str, bool]] = GROUPS_REQUESTED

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
    def fit(self, X: Data, y: Data, sample_weight: Data = None, *, groups: Data = None) -> Self:
        """Draw the hidden layer, and solve for the output weights.

        Parameters
        ----------
        X : array-like, sparse matrix, or Dask array or DataFrame
            Training rows. Dask data stays on the workers.
        y : array-like of shape (n_samples,)
            Labels.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the loss, the choice of C and the calibration.
        groups : array-like of shape (n_samples,), optional
            Rows of one group are held out together when settings are chosen and calibrated.
        """
        source = RowSource(X, y, sample_weight, groups, classify=True)
        check_classes(source.classes)
        class_weights = class_factors(self.class_weight, source.classes, source.totals)
        require_two_weighted_classes(source.totals * class_weights)
        self.classes_ = source.classes
        source.open(self.classes_, class_weights)
        if may_be_marker(self.classes_.tolist()):
            X, y = source.take(np.random.RandomState(0).permutation(source.n_used)[:1000])
            check_minus_one(Rows(X, y, X[:, :0], target=Classes(self.classes_)))
        record_columns(self, *source.columns)
        self._fit_layer(source, streamed=False)
        self._learn(source, None)
        return self

    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None
    ) -> Self:
        """Add rows, and solve as one fit to all rows so far would with the same hidden layer.

        The first call fixes the layer, so its rows should be typical of the rest. If they prove
        not to be, the layer is drawn again within the first 2,000 rows; later, this warns.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            More training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        classes : array-like, optional
            Every label that will occur. The first call needs it.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the loss, the choice of C and the calibration.
        """
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all labels at once, which partial_fit lacks. Pass "
                "a dict of weights, for example from sklearn.utils.compute_class_weight."
            )
        first = not self.__sklearn_is_fitted__()
        if first and classes is None:
            raise ValueError("The first call of partial_fit needs classes: every label to come.")
        known = self.classes_ if classes is None else encode_labels(np.asarray(list(classes)))[0]
        if not first and not np.array_equal(known, self.classes_):
            raise ValueError(f"classes is {known}, not {self.classes_} as before. Omit it.")
        formats = None if first else getattr(self, "_formats_", {})
        source = RowSource(X, y, sample_weight, classify=True, formats=formats)
        source.open(known, class_factors(self.class_weight, known, np.ones(len(known))))
        if first:
            self.classes_ = known
            record_columns(self, *source.columns)
            self._fit_layer(source, streamed=True)
        else:
            check_same_columns(self, source.header)
        self._learn(source, None if first else self._summary_)
        if everything := rows_to_relearn(self._first_rows_, self._summary_, source):
            self._fit_layer(everything, streamed=True)
            self._learn(everything, None)
        return self

    def _score(self, X: Data, y: Data, sample_weight: Data) -> float:
        if is_lazy(X):
            return lazy_accuracy(self, X, y, sample_weight)
        return super()._score(X, y, sample_weight)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _fit_layer(self, source: RowSource, *, streamed: bool) -> None:
        check_grid(self.C, "C", 1)
        # The first rows of a stream do not span those to come.
        options = {} if streamed else options_for_shape(source.n_used, source.header.shape[1])
        layer = make_layer(self.hidden_layer, self.n_hidden, self.random_state, **options)
        self._layer_ = fit_layer(layer, source, classify=True)
        self._first_rows_ = watch_inputs(layer, source)
        self._seed_ = draw_seed(self.random_state)

    def _learn(self, source: RowSource, earlier: Summary | None) -> None:
        """Add rows to those learned earlier, and solve."""
        encode = partial(signed_targets, n_classes=len(self.classes_))
        summary, solution = learn(
            earlier, source, self._layer_, encode, self.C, self._seed_, self.verbose
        )
        scores = class_scores(solution.held_out)
        self._platt_ = PlattScaler().fit(scores, summary["y"], calibration_weights(summary))
        self.hidden_layer_, self.coef_, self.intercept_ = split_intercept(
            self._layer_, solution.coef
        )
        self.best_params_ = {"C": solution.C}
        self._summary_ = summary
        self._single_ = summary["single"]
