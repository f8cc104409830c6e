"""Knowledge transfer for regression."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, get_tags

from sidelearn._checks.features import check_new_rows
from sidelearn._checks.parameters import check_regressor, check_unused
from sidelearn._core.base import Estimator, PrivilegedMixin, fresh_fit, takes_only_X
from sidelearn._core.children import fit_child, seeded_clone
from sidelearn._core.reader import read_rows
from sidelearn._core.rows import Rows
from sidelearn._core.scoring import labeled_r2
from sidelearn._typing import Array, Data, Grid, Seed
from sidelearn.lupi._kernel_ridge import TunedKernelRidge
from sidelearn.lupi._options import (
    check_rule_parameters,
    drops_privileged,
    make_transfer,
    rule_allows_nan,
)
from sidelearn.lupi._transfer import by_name


class KTLUPIRegressor(PrivilegedMixin, RegressorMixin, Estimator):
    """Knowledge transfer: regress on the features plus estimates of the privileged ones.

    Parameters
    ----------
    regressor : {"ridge", "linear", "kernel_ridge", "drop"} or regressor, default="ridge"
        The transfer: ridge or RBF kernel ridge tuned for each column, least squares ("linear"),
        or any regressor. A ``FrozenEstimator`` reads raw rows. "drop" ignores ``X_priv``, which
        gives the baseline.
    scale : {"auto", "robust"} or bool, default="auto"
        "robust" scales ``X`` by quantiles, True standardises, and False changes
        nothing. "auto" is "robust", or True where ``gamma`` is given.
    priv_transformer : transformer or None, default=None
        Fitted to the training rows of ``X_priv``, for example to encode text.
    random_state : int, RandomState or None, default=None
        Seeds any regressor that has no seed of its own.
    final_regressor : regressor or None, default=None
        None is RBF kernel ridge regression on the centred target, tuned by cross-validation.
        It is tuned on at most 1,000 rows, and past 2,000 is a Nyström approximation of that rank.
    C : float, sequence of float or None, default=None
        Its inverse ridge: a value, a grid, or None for a default grid.
    gamma : float, sequence of float or None, default=None
        Its kernel coefficient, likewise.
    cv : int, splitter or list of splits, default=6
        The splits that tune it.
    scoring : str, scorer or None, default=None
        The metric that tunes it. None is squared error.
    verbose : int, default=0
        Whether to show a progress bar while it is tuned.

    Attributes
    ----------
    final_regressor_ : regressor
        Fitted to the augmented features.
    transfer_, transfer_scores_, best_params_, scaler_, priv_feature_names_in_, priv_transformer_
        As in `KTLUPIClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> from sidelearn import KTLUPIRegressor
    >>> from sidelearn.datasets import make_diagonal
    >>> X, X_priv, _ = make_diagonal(80, random_state=0)
    >>> model = KTLUPIRegressor().fit(X, np.sin(3 * X_priv[:, 0]), X_priv=X_priv)
    >>> model.predict([[0.25, 0.25]]).round(1)
    array([1.])
    """

    _takes_unlabeled = True

    def __init__(
        self,
        regressor: Any = "ridge",
        *,
        final_regressor: Any = None,
        C: Grid = None,
        gamma: Grid = None,
        cv: Any = 6,
        scoring: Any = None,
        scale: bool | str = "auto",
        priv_transformer: Any = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.regressor = regressor
        self.final_regressor = final_regressor
        self.C = C
        self.gamma = gamma
        self.cv = cv
        self.scoring = scoring
        self.scale = scale
        self.priv_transformer = priv_transformer
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = rule_allows_nan(self.regressor, self.final_regressor)
        return tags

    @fresh_fit
    def fit(
        self,
        X: Data,
        y: Data,
        *,
        X_priv: Data = None,
        sample_weight: Data = None,
        groups: Data = None,
    ) -> Self:
        """Learn the transfer and the final model.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Standard features.
        y : array-like of shape (n_samples,)
            Target. A missing value marks an unlabelled row, from which only the transfer learns.
        X_priv : array-like of shape (n_samples, n_privileged) or (n_samples,), optional
            Privileged features, row for row with ``X``. NaN means "not measured". Without
            them, fit warns and learns from ``X`` alone.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the rows in the transfer and in the final model.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side of every inner split.

        Returns
        -------
        self
        """
        rows = self._read(X, y, X_priv, sample_weight, groups)
        if not drops_privileged(self.regressor):
            self._warn_if_missing(X_priv)
        self._fit_rule(rows, np.ones(len(rows), dtype=bool), rows.labeled)
        return self

    def _read(self, X: Data, y: Data, X_priv: Data, sample_weight: Data, groups: Data) -> Rows:
        """Check the parameters, and the arguments of ``fit``."""
        check_rule_parameters(self.regressor, self.scale, self.scoring, self.C, self.gamma)
        if self.final_regressor is not None:
            check_regressor(self.final_regressor, "final_regressor")
            check_unused("final_regressor", C=self.C, gamma=self.gamma)
        return read_rows(
            X,
            y,
            target="value",
            X_priv=None if drops_privileged(self.regressor) else X_priv,
            sample_weight=sample_weight,
            groups=groups,
            cv=self.cv,
            priv_transformer=self.priv_transformer,
            children={"regressor": self.regressor, "final_regressor": self.final_regressor},
            allow_unlabeled=True,
            allow_nan=get_tags(self).input_tags.allow_nan,
            random_state=self.random_state,
        )

    def _fit_rule(
        self, rows: Rows, teaches: Array, learns: Array, tests: Array | None = None
    ) -> None:
        """Fit the transfer and the final model, each to its rows; see `Transfer.fit_augment`."""
        self._record_inputs(rows)
        self._record_privileged(rows)
        self.transfer_ = make_transfer(self.regressor, self.scale, self.gamma, self.random_state)
        augmented = self.transfer_.fit_augment(rows, teaches, learns, tests)
        self.scaler_ = self.transfer_.scaler_
        self.transfer_scores_ = by_name(rows, self.transfer_.scores_)
        self.final_regressor_ = fit_child(self._new_final_regressor(augmented.cv), augmented)
        self.best_params_ = dict(getattr(self.final_regressor_, "best_params_", {}))

    def _new_final_regressor(self, cv: Any) -> Any:
        if self.final_regressor is not None:
            return seeded_clone(self.final_regressor, self.random_state)
        return TunedKernelRidge(
            self.C, gamma=self.gamma, cv=cv, scoring=self.scoring, verbose=self.verbose
        )

    @takes_only_X
    def predict(self, X: Data) -> Array:
        """Predict the target.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Standard features.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._predict(check_new_rows(self, X))

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return R² on the labelled rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to predict.
        y : array-like of shape (n_samples,)
            The truth. Rows where it is missing are ignored.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the rows.

        Returns
        -------
        float
        """
        return labeled_r2(self.predict(X), y, sample_weight)

    @takes_only_X
    def predict_privileged(self, X: Data) -> Array:
        """Estimate the privileged features of new rows, in their own units.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Standard features.

        Returns
        -------
        ndarray of shape (n_samples, n_privileged)
            Columns in the order of ``transfer_scores_``. A column is NaN if it had under two
            measured values.
        """
        X = check_new_rows(self, X)
        return self.transfer_.estimate(X)

    def _predict(self, X: Array) -> Array:
        return np.ravel(self.final_regressor_.predict(self.transfer_.augment(X)))
