"""The transductive extreme learning machine for regression."""

from functools import partial
from typing import Any, Self

from sklearn.base import MultiOutputMixin
from sklearn.utils.validation import check_is_fitted

from sidelearn._base.estimators import GROUPS_REQUESTED, Regressor, fresh_fit
from sidelearn._base.rows import Rows, read_rows
from sidelearn._targets.values import Values
from sidelearn._typing import Array, Data, Grid, Seed
from sidelearn.elm._output import Network, split_weights
from sidelearn.transductive._start import StartSelection
from sidelearn.transductive._unlabeled import limit_unlabeled, without_outliers


class TELMRegressor(MultiOutputMixin, Regressor):
    """An ELM whose outputs are kept smooth along the neighbour graph of all rows.

    Free real targets for the unlabelled rows would simply equal the predictions, and leave the
    plain ELM. So those rows act through the graph alone, as in the start of `TELMClassifier`. Past
    30,000 of them, a sample of that size makes the graph.

    To tune or cross-validate it, pass ``cv=LabeledKFold()`` from `sidelearn.model_selection`.

    Parameters
    ----------
    n_hidden : int or None, default=None
        Units of the default hidden layer. None is 1000.
    C : float, sequence of float or None, default=None
        Weight of a labelled row's squared error.
    hidden_layer : transformer or None, default=None
        Replaces the default `RandomHiddenLayer`. A ``FrozenEstimator`` is used as fitted.
    random_state : int, RandomState or None, default=None
        Seeds the hidden layer.
    manifold : float, sequence of float or None, default=None
        Weight of the outputs' roughness on the graph: a value, a grid to search, or None to
        average several, 0 among them, by their leave-one-out error.

    Attributes
    ----------
    transduction_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        The given target of each labelled row, and the prediction for the others.
    best_params_ : dict
        The chosen ``C`` and ``manifold``.
    hidden_layer_ : transformer
        The fitted layer.
    coef_ : ndarray of shape (n_hidden,) or (n_targets, n_hidden)
        The output weights.
    intercept_ : float or ndarray of shape (n_targets,)
        Added to the outputs. It is 0 where the layer has its own constant unit, as the default has.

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

    _takes_unlabeled = True
    __metadata_request__fit = GROUPS_REQUESTED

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
    def fit(self, X: Data, y: Data, sample_weight: Data = None, *, groups: Data = None) -> Self:
        """Choose the settings, and solve for the output weights.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Labelled and unlabelled rows together.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets, missing in the unlabelled rows.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs each labelled row's loss. A row of weight 0 is left out of the graph too.
        groups : array-like of shape (n_samples,), optional
            Rows of one group are held out together when settings are chosen.
        """
        read = partial(read_rows, target=Values(several=True, allow_unlabeled=True), form="stored")
        return self.fit_rows(read(X, y, sample_weight=sample_weight, groups=groups))

    def fit_predict(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        groups: Data = None,
    ) -> Array:
        """Fit, and return ``transduction_``: the given or predicted target of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Labelled and unlabelled rows together.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets, missing in the unlabelled rows.
        sample_weight : array-like of shape (n_samples,), optional
            As in `fit`.
        groups : array-like of shape (n_samples,), optional
            As in `fit`.

        Returns
        -------
        ndarray of the shape of ``y``
        """
        return self.fit(X, y, sample_weight, groups=groups).transduction_

    def fit_rows(self, given: Rows) -> Self:
        """Fit to rows that another of sidelearn's estimators has checked. Users call `fit`.

        Parameters
        ----------
        given : Rows
            Labelled and unlabelled rows.
        """
        self._record_inputs(given)
        given = without_outliers(given)
        rows = given[limit_unlabeled(given, self.random_state)]

        selection = StartSelection(
            rows,
            n_hidden=self.n_hidden,
            hidden_layer=self.hidden_layer,
            C=self.C,
            manifold=self.manifold,
            sharpen=0,
            random_state=self.random_state,
            allow_single=True,
        )
        fit = selection.usual()
        shape = selection.of_shape()
        if shape is not None and selection.is_far_better(shape, fit):
            fit = shape
        self.best_params_ = {"C": fit.C, "manifold": fit.kernel.manifold}

        coef, intercept = fit.weights()
        self.hidden_layer_, self.coef_, self.intercept_ = split_weights(
            fit.features.layer,
            fit.features.layer_weights(coef),
            offsets=fit.offsets + intercept,
        )
        if rows.y.ndim == 1:
            self.coef_ = self.coef_[0]
            self.intercept_ = self.intercept_[0]

        completed = self._network().predict(given.X)
        completed[given.labeled] = given.y[given.labeled]
        self.transduction_ = given.by_given_row(completed)
        return self

    def _network(self) -> Network:
        check_is_fitted(self)
        return Network(self.hidden_layer_, self.coef_, self.intercept_, single=False)

    def _check_and_predict(self, X: Data) -> Array:
        return self._network().check_and_predict(self, X)
