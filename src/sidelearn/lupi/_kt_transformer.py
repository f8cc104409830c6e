"""Knowledge transfer without a final model, and so without labels.

These are the first two steps of KT (`sidelearn.lupi._kt`), for privileged features X*::

    1. phi_j = regression of column j of X* on X, for j = 1, ..., m
    2. X_bar = [X, phi_1(X), ..., phi_m(X)]

A clustering, a plot or any model can then use X_bar. Gauraha, Söderdahl and Spjuth, "Split
Knowledge Transfer in Learning Under Privileged Information Framework", name unsupervised learning
as future work.

A regression partly memorises its training rows, whose X* may reveal their labels. So for the
training rows X_bar is cross-fitted: each row's phi_j were fitted to the other folds.
"""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedGroupKFold, StratifiedKFold
from sklearn.utils import Tags

from sidelearn._base.estimators import PRIVILEGED_REQUESTED, Estimator, fresh_fit, takes_only_X
from sidelearn._base.rows import Rows
from sidelearn._learners.ridge import TunedRidge
from sidelearn._meta.inspection import allows_nan, needs_labels
from sidelearn._splitting.splits import DEFAULT_FOLDS
from sidelearn._targets.values import NoTarget
from sidelearn._typing import Array, Data, Scale, Seed, Splits
from sidelearn._validation import parameters
from sidelearn._validation.features import check_new_rows
from sidelearn._validation.privileged import Privileged, measured_means
from sidelearn.lupi import _guards
from sidelearn.lupi._base import SupportsFit, read_privileged_rows
from sidelearn.lupi._kt import by_column_name, new_transfer
from sidelearn.lupi._regressors import RegressorName, check_transfer_regressor
from sidelearn.lupi._transfer_scores import TransferValidation


class KTLUPITransformer(TransformerMixin, Estimator):
    """Knowledge transfer as a transformer: the features, beside estimates of the privileged ones.

    Each privileged column is regressed on ``X``, as in `KTLUPIClassifier`. No labels are needed,
    so the result suits clustering and plots, and any model in a ``Pipeline``.

    As with ``TargetEncoder``, ``fit_transform(X)`` differs from ``fit(X).transform(X)``. It is
    cross-fitted, so that no row's estimates were learned from its own ``X_priv``. Train a
    supervised model on what ``fit_transform`` returns, as a ``Pipeline`` does.

    Parameters
    ----------
    regressor : {"ridge", "linear", "kernel_ridge", "drop"} or regressor, default="ridge"
        The transfer: ridge or RBF kernel ridge tuned for each column, least squares ("linear"),
        or any regressor. A ``FrozenEstimator`` reads raw rows. "drop" ignores ``X_priv``, which
        gives the baseline.
    cv : int, splitter or list of splits, default=5
        The splits of the cross-fitting, which must hold out every row. A number of folds keeps a
        group, or duplicate rows, together. A splitter gets no ``y``.
    scale : {"auto", "robust"} or bool, default="auto"
        "robust" scales ``X`` by quantiles, True standardises, and False changes nothing.
        "auto" is "robust", or True without guards. It leaves wide rows of length 1, such as
        TF-IDF weights, as they are.
    guards : "auto" or bool, default="auto"
        With guards, the estimates together get the variance of the scaled ``X``, each by its
        held-out R², and one that ``X`` does not predict is 0. The default ridge is also rounded,
        so that it cannot be solved for ``X_priv``. With False, every estimate is scaled as ``X``
        is. "auto" is True, except for ``regressor="linear"`` or ``"kernel_ridge"`` together with
        ``scale=True`` or ``scale=False``.
    priv_transformer : transformer or None, default=None
        Fitted to the training rows of ``X_priv``, for example to encode text. It gets no ``y``.
    random_state : int, RandomState or None, default=None
        Seeds any regressor that has no seed of its own.

    Attributes
    ----------
    transfer_ : estimator
        Its ``estimators_`` are the fitted regressors, and ``columns_`` what each estimates.
    transfer_scores_ : dict of str to float
        Held-out R² of each privileged column. Near 0 or below, ``X`` does not predict it.
    priv_feature_names_in_ : ndarray of str
        The columns of ``X_priv``: "priv0", "priv1" and so on where it has no names.
    priv_transformer_ : transformer or None
        The fitted ``priv_transformer``.

    Examples
    --------
    >>> from sidelearn import KTLUPITransformer
    >>> from sidelearn.datasets import make_diagonal
    >>> X, X_priv, _ = make_diagonal(60, random_state=0)
    >>> transformer = KTLUPITransformer().fit(X, X_priv=X_priv)
    >>> transformer.transform([[0.5, 0.4]]).shape
    (1, 3)
    >>> transformer.get_feature_names_out().tolist()
    ['x0', 'x1', 'estimated_priv0']
    """

    __metadata_request__fit = PRIVILEGED_REQUESTED

    def __init__(
        self,
        regressor: RegressorName | SupportsFit = "ridge",
        *,
        cv: Any = DEFAULT_FOLDS,
        scale: Scale = "auto",
        guards: bool | Literal["auto"] = "auto",
        priv_transformer: SupportsFit | None = None,
        random_state: Seed = None,
    ) -> None:
        self.regressor = regressor
        self.cv = cv
        self.scale = scale
        self.guards = guards
        self.priv_transformer = priv_transformer
        self.random_state = random_state

    @fresh_fit
    def fit(
        self,
        X: Data,
        y: Data = None,
        *,
        X_priv: Data = None,
        sample_weight: Data = None,
        groups: Data = None,
    ) -> Self:
        """Learn the transfer.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Standard features.
        y : None
            Ignored.
        X_priv : array-like of shape (n_samples, n_privileged) or (n_samples,), optional
            Privileged features, row for row with ``X``. NaN means "not measured". Without
            them, fit warns, and the transformer only scales ``X``.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the rows in the transfer and in the scaling.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side of every inner split.
        """
        rows = self._check_input(X, y, X_priv, sample_weight=sample_weight, groups=groups)
        if self.regressor != "drop":
            self._warn_if_missing(X_priv)

        self._fit_transfer(rows)
        return self

    @fresh_fit
    def fit_transform(
        self,
        X: Data,
        y: Data = None,
        *,
        X_priv: Data = None,
        sample_weight: Data = None,
        groups: Data = None,
    ) -> Array:
        """Learn the transfer, and return the training rows with cross-fitted estimates.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Standard features.
        y : None
            Ignored.
        X_priv : array-like of shape (n_samples, n_privileged) or (n_samples,), optional
            As for `fit`.
        sample_weight : array-like of shape (n_samples,), optional
            As for `fit`.
        groups : array-like of shape (n_samples,), optional
            A row's estimates are then learned from no row of its own group.

        Returns
        -------
        ndarray or sparse matrix of shape (n_samples, n_features_out)
            The columns of `transform`.
        """
        rows = self._check_input(X, y, X_priv, sample_weight=sample_weight, groups=groups)
        if self.regressor != "drop":
            self._warn_if_missing(X_priv, stacklevel=5)  # set_output adds a wrapper

        validation = self._fit_transfer(rows)
        augmented = self.transfer_.append(rows.X, _held_out_estimates(validation))

        # The checks may have repeated the rows of a frequency table.
        return augmented[rows.by_given_row(np.arange(len(rows)))]

    @takes_only_X
    def transform(self, X: Data) -> Array:
        """Return the scaled features, and after them the scaled estimates.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Standard features.

        Returns
        -------
        ndarray or sparse matrix of shape (n_samples, n_features_out)
            A privileged column with fewer than two measured values has no estimate. The result
            is sparse if ``X`` is, and that of ``fit`` was large and mostly zeros.
        """
        X = check_new_rows(self, X)
        return self.transfer_.transform(X)

    @takes_only_X
    def predict_privileged(self, X: Data) -> Array:
        """Estimate the privileged features of new rows, in their own units.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Standard features.

        Returns
        -------
        ndarray of shape (n_samples, n_privileged)
            Columns in the order of ``transfer_scores_``. A column is NaN if it had fewer than two
            measured values to learn from.
        """
        X = check_new_rows(self, X)
        return self.transfer_.estimate(X)

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """Return the names of ``X``, and then "estimated_<name>" for each privileged column.

        Parameters
        ----------
        input_features : sequence of str, optional
            The names of the columns of ``fit``, if those had none.
        """
        standard = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names = standard.tolist()

        for column in self._estimated_columns_:
            name = f"estimated_{column}"
            while name in names:  # as when X comes from another such transformer
                name += "_"
            names.append(name)
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._allows_nan()
        return tags

    def _allows_nan(self) -> bool:
        return self.regressor == "drop" or allows_nan(self.regressor)

    def _check_input(
        self,
        X: Data,
        y: Data,
        X_priv: Data,
        *,
        sample_weight: Data,
        groups: Data,
    ) -> Rows:
        """Refuse bad parameters, record the columns, and return the checked rows."""
        check_transfer_regressor(self.regressor)
        parameters.check_option(self.guards, "guards", ("auto", True, False))
        parameters.resolve_scale(self.scale, None)
        _refuse_supervised(self.priv_transformer)
        _refuse_stratified(self.cv)

        if self.regressor == "drop":
            X_priv = Privileged.WITHHELD
        rows = read_privileged_rows(
            X,
            y,
            X_priv,
            target=NoTarget(),
            sample_weight=sample_weight,
            groups=groups,
            cv=self.cv,
            class_weight=None,
            priv_transformer=self.priv_transformer,
            random_state=self.random_state,
            parts={"regressor": self.regressor},
            allow_nan=self._allows_nan(),
        )

        self._record_inputs(rows)
        self._record_privileged(rows)
        return rows

    def _fit_transfer(self, rows: Rows) -> TransferValidation:
        """Fit, score and scale ``transfer_``, and return what cross-validates it."""
        transfer = self.transfer_ = new_transfer(
            self.regressor,
            scale=self.scale,
            guards=self.guards,
            random_state=self.random_state,
        )
        if self.scale == "auto":
            _guards.keep_unit_length(transfer, rows.X[rows.weights > 0])

        weights = rows.sample_weight
        groups = rows.groups_or_copies()
        if isinstance(transfer.regressor, TunedRidge):  # without groups, it would seek copies again
            groups = rows.group_codes()
        transfer.fit(rows.X, rows.X_priv, sample_weight=weights, groups=groups)

        validation = TransferValidation(
            transfer,
            rows.X,
            rows.X_priv,
            sample_weight=weights,
            groups=groups,
            cv=_cross_fitting_splits(rows),
        )
        r2 = validation.r2()
        self.transfer_scores_ = by_column_name(rows, r2)

        names = np.array(rows.header.priv_names, dtype=object)
        self._estimated_columns_ = names[transfer.learned_].tolist()

        if transfer.guarded and transfer.estimators_:
            if isinstance(transfer.regressor, TunedRidge):
                scored = rows.weights > 0
                _guards.drop_unpredictable(
                    transfer,
                    rows.X_priv,
                    r2=r2,
                    scored=scored,
                    sample_weight=weights,
                )
            _guards.balance_estimates(transfer, rows, transfer.estimate(rows.X), r2=r2)
        return validation


def _cross_fitting_splits(rows: Rows) -> int | Splits:
    """Return the number of folds, or the user's splits if they hold out every row."""
    if isinstance(rows.cv, int):
        return rows.cv

    splits = rows.cv
    if hasattr(rows.cv, "split"):
        splits = list(rows.cv.split(rows.given_X, None, rows.groups))

    is_held_out = np.zeros(len(rows), dtype=bool)
    for _, test in splits:
        is_held_out[test] = True

    if not is_held_out.all():
        raise ValueError(
            f"cv never holds out {np.count_nonzero(~is_held_out)} of the rows, so they cannot be "
            "cross-fitted. Pass a number of folds, or a splitter such as KFold or GroupKFold."
        )
    return splits


def _held_out_estimates(validation: TransferValidation) -> Array:
    """Return each training row's estimates by the regressors of the other folds."""
    transfer = validation.transfer
    if not transfer.estimators_:
        return transfer.estimate(validation.X)

    # Where the other folds have too few values of a column, its mean stands in.
    means = measured_means(validation.X_priv, validation.sample_weight)
    return np.where(np.isnan(validation.estimates), means, validation.estimates)


def _refuse_supervised(priv_transformer: Any) -> None:
    if hasattr(priv_transformer, "__sklearn_tags__") and needs_labels(priv_transformer):
        raise ValueError(
            f"priv_transformer={type(priv_transformer).__name__} needs y, which KTLUPITransformer "
            "ignores. Pass one that needs no labels, such as OneHotEncoder() or TableEncoder()."
        )


def _refuse_stratified(cv: Any) -> None:
    if isinstance(cv, StratifiedKFold | StratifiedGroupKFold | RepeatedStratifiedKFold):
        raise ValueError(
            f"cv={type(cv).__name__} needs y, which KTLUPITransformer ignores. Pass a number of "
            "folds, KFold or GroupKFold, or the splits themselves: cv=list(cv.split(X, y))."
        )
