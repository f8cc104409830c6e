"""The extreme learning machine (ELM): ridge regression on a random hidden layer.

The model is ``f(x) = h(x)' B``. The hidden layer h is drawn at random and never trained. With
its outputs on the training rows as the rows of H, targets T and sample weights W, the output
weights are

    B = argmin |B|^2 / 2 + C sum_i w_i |h(x_i)' B - t_i|^2 / 2
      = inv(I / C + H'WH) H'WT            (the primal form)
      = H' inv(inv(W) / C + HH') T        (the dual form)

With W = I, the dual form is that of Scardapane, Comminiello, Scarpiniti and Uncini, "A Preliminary
Study on Transductive Extreme Learning Machines". Their beta is B, or ``coef_.T``, their C_S is
``C``, their L is ``n_hidden``, and their y is T. A classifier's targets are +1 for a row's own
class and -1 for the others, and Platt scaling turns f(x) into probabilities.

The dual form is solved unless the rows outnumber the units. The primal form depends on the rows
only through the sums H'WH and H'WT. So the rows can be read in blocks, whether those come from one
array, from calls of ``partial_fit``, or from the workers of a Dask cluster.

A fit and a prediction go through these modules in turn:

- `_blocks` checks the input, and supplies the blocks.
- `_layers` and `_hidden` make h.
- `_summary` keeps a sample of the rows, and takes the sums.
- `_selection` chooses C and solves for B, with the solvers of `sidelearn._solvers.ridge`.
- `_output` evaluates f.
"""

import warnings
from copy import copy, deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from sidelearn._base.estimators import (
    GROUPS_REQUESTED,
    Estimator,
    ProbabilisticClassifier,
    Regressor,
    fresh_fit,
)
from sidelearn._solvers import arrays
from sidelearn._solvers.platt import PlattScaler
from sidelearn._solvers.scaling import Standardizer
from sidelearn._typing import Array, ClassWeight, Data, Grid, Seed
from sidelearn._validation import class_labels, features, labels
from sidelearn._validation.parameters import check_grid, draw_seed
from sidelearn.elm import _layers
from sidelearn.elm._blocks import RowBlocks
from sidelearn.elm._dask import lazy_score
from sidelearn.elm._drift import describe_drift
from sidelearn.elm._hidden import RandomHiddenLayer
from sidelearn.elm._output import Convert, Network, split_weights
from sidelearn.elm._selection import Selection
from sidelearn.elm._summary import RowSummary, Summarizer, Sums

_MAX_CLIENT_ROWS = 10_000  # fetched from a Dask table to fit a user's layer
_NORM_ROWS = 100  # that measure the layer's outputs, to size a constant unit


class BaseELM(Estimator):
    """The training that `ELMClassifier` and `ELMRegressor` share."""

    __metadata_request__fit = GROUPS_REQUESTED

    n_hidden: int
    C: Grid
    hidden_layer: Any
    random_state: Seed
    verbose: int

    @fresh_fit
    def fit(self, X: Data, y: Data, sample_weight: Data = None, *, groups: Data = None) -> Self:
        """Draw the hidden layer, and solve for the output weights.

        Parameters
        ----------
        X : array-like, sparse matrix, or Dask array or DataFrame
            Training rows. Dask data stays on the workers.
        y : array-like of shape (n_samples,), or (n_samples, n_targets) for a regressor
            Labels or targets.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the loss, the choice of C and a classifier's calibration.
        groups : array-like of shape (n_samples,), optional
            Rows of one group are held out together when settings are chosen and calibrated.
        """
        # Check the input. Data in memory is a single block.
        blocks = RowBlocks(X, y, sample_weight, groups, classify=is_classifier(self))
        self._read_blocks(blocks)
        features.record_columns(self, *blocks.columns)

        # Draw h. The default layer adapts to data with many columns for its rows.
        _, deviations = blocks.column_moments()
        n_varying = int(np.count_nonzero(deviations))
        self._draw_hidden_layer(blocks, **_layers.options_for_shape(blocks.n_used, n_varying))

        # Keep the rows, or a sample of many. If they outnumber the units, sum H'WH and H'WT.
        summary, fold_sums = self._summarize(blocks)

        # Solve for B, at the C of the least held-out error.
        self._solve(summary, fold_sums)
        return self

    def _read_blocks(self, blocks: RowBlocks) -> None:
        """Finish checking the blocks. A classifier first determines ``classes_`` and weights."""
        blocks.read()

    def _draw_hidden_layer(self, blocks: RowBlocks, **options: Any) -> None:
        """Fix h, and all else that ``partial_fit`` must keep the same from call to call.

        The ``options`` are for the default layer.
        """
        check_grid(self.C, "C", 1)  # only to refuse a bad C before the work begins
        classify = is_classifier(self)
        layer = _layers.make_layer(
            self.hidden_layer,
            n_hidden=self.n_hidden,
            is_regression=not classify,
            random_state=self.random_state,
            **options,
        )

        if type(layer) is RandomHiddenLayer:  # its fit, from blocks that may be remote
            layer._draw(blocks)
        else:
            step = 1
            if blocks.is_lazy:
                step = 1 + blocks.n_used // _MAX_CLIENT_ROWS
            X, y = blocks.take(np.arange(0, blocks.n_used, step))
            layer = layer.fit(X, y)

        # `_layer_` is h with any constant unit that we add; `hidden_layer_` will be h without it.
        sample = np.arange(0, blocks.n_used, 1 + blocks.n_used // _NORM_ROWS)
        self._layer_ = _layers.with_intercept(layer, lambda: blocks.take_features(sample), classify)

        # The seed of the summary's sample, and what a regressor subtracts from y to get T.
        self._seed_ = draw_seed(self.random_state)
        self._offsets_ = np.zeros(1)
        if not classify:
            self._offsets_ = _layers.target_offsets(self._layer_, *blocks.target_moments())

        # The means and deviations of the rows that shaped the layer, for `_handle_drift`.
        self._first_rows_ = None
        if not isinstance(layer, FrozenEstimator) and getattr(layer, "init", None) != "uniform":
            self._first_rows_ = Standardizer().fit_moments(blocks.n_columns, blocks.column_moments)

    def _summarizer(self) -> Summarizer:
        n_classes = 0
        if is_classifier(self):
            n_classes = len(self.classes_)
        return Summarizer(self._layer_, n_classes, self._offsets_, self._seed_)

    def _summarize(self, blocks: RowBlocks) -> tuple[RowSummary, dict[int, Sums] | None]:
        """Return the summary of the rows, and the sums of each fold if C needs those."""
        summarizer = self._summarizer()
        summary = blocks.summarize(summarizer, first_row=0, verbose=self.verbose)
        if summary.needs_folds():
            return summary, blocks.sum_by_fold(summarizer, summary.single)
        return summary, None

    def _solve(self, summary: RowSummary, fold_sums: dict[int, Sums] | None = None) -> None:
        """Choose C, solve for B, and calibrate a classifier."""
        summarizer = self._summarizer()
        C, B, held_out = Selection(summarizer, summary).solve(self.C, fold_sums)

        self.best_params_ = {"C": C}
        self.hidden_layer_, self.coef_, self.intercept_ = split_weights(
            self._layer_, B, self._offsets_
        )
        self._single_ = summary.single  # whether B was found in single precision
        self._summary_ = summary  # which partial_fit adds to

        if summarizer.n_classes:
            # Platt scaling is fitted to the held-out outputs of the sampled rows.
            self._platt_ = PlattScaler().fit(
                arrays.class_scores(held_out),
                summary.sample.y,
                summary.represented_weights(summarizer.n_classes),
                known=summary.class_totals(summarizer.n_classes) > 0,
            )
        elif summary.sample.y.ndim == 1:  # a vector y gives a vector coef_, as in scikit-learn
            self.coef_ = self.coef_[0]
            self.intercept_ = self.intercept_[0]

    def _partial_fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data,
        classes: Array | None = None,
        class_weights: Array | None = None,
    ) -> Self:
        """Add rows to the summary, and solve again.

        A copy does the work, so that an error or an interruption leaves this model as it was.
        """
        first = not self.__sklearn_is_fitted__()
        formats = None if first else self._formats_
        blocks = RowBlocks(
            X, y, sample_weight, classify=is_classifier(self), formats=formats, classes=classes
        )
        blocks.read(classes, class_weights)

        model = copy(self)
        if first:
            if classes is not None:
                model.classes_ = classes
            features.record_columns(model, *blocks.columns)
            model._draw_hidden_layer(blocks)
            model._solve(*model._summarize(blocks))
        else:
            features.check_same_columns(self, blocks.header)
            model._scale_newly_varying(blocks)
            summarizer = model._summarizer()
            added = blocks.summarize(summarizer, self._summary_.n_rows, self.verbose)
            model._solve(summarizer.merge(self._summary_, added))

        model._handle_drift()
        self.__dict__.update(model.__dict__)
        return self

    def _scale_newly_varying(self, blocks: RowBlocks) -> None:
        """Give a scale to the columns that were constant so far, in copies of the scalers."""
        if not blocks.n_used:
            return
        if self._first_rows_ is not None:
            self._first_rows_ = deepcopy(self._first_rows_)
            self._first_rows_.scale_newly_varying(blocks.column_moments)
        if isinstance(self.hidden_layer_, RandomHiddenLayer):
            layer = self.hidden_layer_._with_newly_varying(blocks)
            if isinstance(self._layer_, _layers.WithConstant):
                layer = _layers.WithConstant(layer, self._layer_.constant)
            self._layer_ = layer

    def _handle_drift(self) -> None:
        """Start again if the rows that shaped the layer prove untypical, or warn if too late."""
        if self._first_rows_ is None:
            return
        where = describe_drift(self.hidden_layer_, self._summary_.sample.X, self._first_rows_)
        if where is None:
            return

        if self._summary_.is_complete:
            rows = self._summary_.sample.as_rows()
            blocks = RowBlocks(rows.X, rows.y, rows.weights, classify=is_classifier(self))
            blocks.read(rows.classes)
            self._draw_hidden_layer(blocks)
            self._solve(*self._summarize(blocks))
        else:
            warnings.warn(
                "The first rows given to partial_fit, which fixed the hidden layer, are unlike "
                f"later ones {where}, so the model may be poor: shuffle the stream, or fit a "
                "layer to a sample of it and pass hidden_layer=FrozenEstimator(layer).",
                stacklevel=4,
            )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")


class ELMClassifier(BaseELM, ProbabilisticClassifier):
    """Extreme learning machine: ridge regression of +1 and -1 on a random hidden layer.

    Time is linear in the rows, which are read in blocks. Platt scaling of leave-one-out outputs,
    on a sample of 2,000 rows where there are more, gives the probabilities. ``predict`` and
    ``decision_function`` follow from those, and not directly from the outputs.

    Parameters
    ----------
    n_hidden : int, default=1000
        Units of the default hidden layer.
    C : float, sequence of float or None, default=None
        The inverse of the ridge: a value, a grid, or None for a default grid. A grid is searched
        in closed form, by leave-one-out error.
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
        Added to the outputs. It is 0 with a `RandomHiddenLayer`, whose units can fit a constant.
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

    def _read_blocks(self, blocks: RowBlocks) -> None:
        class_labels.check_classes(blocks.classes)
        class_weights = labels.class_factors(self.class_weight, blocks.classes, blocks.class_totals)
        labels.require_two_weighted_classes(blocks.class_totals * class_weights)
        self.classes_ = blocks.classes
        blocks.read(self.classes_, class_weights)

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

        is_fitted = self.__sklearn_is_fitted__()
        if classes is not None:
            known, _ = class_labels.encode_labels(np.array([*classes]))
        elif is_fitted:
            known = self.classes_
        else:
            raise ValueError("The first call of partial_fit needs classes: every label to come.")
        if is_fitted and not np.array_equal(known, self.classes_):
            raise ValueError(f"classes is {known}, not {self.classes_} as before. Omit it.")

        class_weights = labels.class_factors(self.class_weight, known, np.ones(len(known)))
        return self._partial_fit(X, y, sample_weight, known, class_weights)

    def _map_proba(self, X: Data, convert: Convert) -> Array:
        """Serve the inherited ``predict``, ``predict_proba`` and ``decision_function``.

        Each passes a ``convert`` from probabilities to its result, which is applied by blocks.
        """
        check_is_fitted(self)
        network = Network(
            self.hidden_layer_,
            self.coef_,
            self.intercept_,
            single=self._single_,
            calibration=self._platt_,
        )
        return network.check_and_predict(self, X, convert)

    def _score(self, X: Data, y: Data, sample_weight: Data) -> float:
        if features.is_lazy(X):
            return lazy_score(self, X, y, sample_weight)
        return super()._score(X, y, sample_weight)


class ELMRegressor(MultiOutputMixin, BaseELM, Regressor):
    """Extreme learning machine: ridge regression on a random hidden layer.

    Time is linear in the rows, which are read in blocks. Several targets share one C.

    Parameters
    ----------
    n_hidden : int, default=1000
        Units of the default hidden layer. The last is a constant, which serves as the intercept.
    C : float, sequence of float or None, default=None
        The inverse of the ridge: a value, a grid, or None for a default grid. A grid is searched
        in closed form, by leave-one-out error.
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
        if self.__sklearn_is_fitted__() and np.shape(y)[1:] != self.coef_.shape[:-1]:
            raise ValueError(f"y has shape {np.shape(y)}, unlike before. Pass the same targets.")
        return self._partial_fit(X, y, sample_weight)

    def _check_and_predict(self, X: Data) -> Array:
        check_is_fitted(self)
        network = Network(self.hidden_layer_, self.coef_, self.intercept_, single=self._single_)
        return network.check_and_predict(self, X)

    def _score(self, X: Data, y: Data, sample_weight: Data) -> float:
        if features.is_lazy(X):
            return lazy_score(self, X, y, sample_weight)
        return super()._score(X, y, sample_weight)
