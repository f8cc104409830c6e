"""Knowledge transfer for regression."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from sidelearn._core.base import Regressor, fresh_fit
from sidelearn._core.children import fit_regressor
from sidelearn._data.features import densify
from sidelearn._data.parameters import seeded_clone
from sidelearn._data.rows import Rows
from sidelearn._data.targets import Values
from sidelearn._learners.guard import Guard
from sidelearn._learners.kernel_ridge import TunedKernelRidge
from sidelearn._typing import Array, Data, Grid, Seed
from sidelearn.lupi._rules import TransferMixin


class KTLUPIRegressor(TransferMixin, Regressor):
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
        Any other, like a ``regressor``, learns its target standardised, unless ``scale=False``.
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
        Fitted to the augmented features. It predicts in the units of ``y``.
    transfer_ : estimator
        Its ``estimators_`` are the fitted regressors, and ``columns_`` what each estimates.
    transfer_scores_ : dict of str to float
        Held-out R² of each privileged column. Near 0 or below, ``X`` does not predict it.
    best_params_ : dict
        What the final regressor's search chose; empty if it has none.
    scaler_ : transformer
        The scaling of ``X``.
    priv_feature_names_in_ : ndarray of str
        The columns of ``X_priv``: "priv0", "priv1" and so on where it has no names.
    priv_transformer_ : transformer or None
        The fitted ``priv_transformer``.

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

    _final_parameter = "final_regressor"
    _guard_: Guard | None = None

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
        target = Values(allow_unlabeled=True)
        rows = self._read(X, y, X_priv, target, sample_weight=sample_weight, groups=groups)
        self._fit_rule(rows, np.ones(len(rows), dtype=bool), rows.labeled)
        return self

    def _fit_rule(
        self, rows: Rows, transfer_rows: Array, final_rows: Array, test_rows: Array | None = None
    ) -> None:
        """Fit the transfer and the final model, each to its rows; see `Transfer.fit_augment`."""
        augmented = self._fit_transfer(rows, transfer_rows, final_rows, test_rows)
        final = self._new_final_regressor(augmented.cv)
        self.final_regressor_ = fit_regressor(final, augmented, standardize=bool(self.scale))
        self.best_params_ = dict(getattr(self.final_regressor_, "best_params_", {}))
        if self._has_own_defaults() and not sparse.issparse(rows.X):
            known = rows[final_rows & (rows.weights > 0)]
            self._guard_ = Guard().fit(known.X, known.y, known.weights)

    def _new_final_regressor(self, cv: Any) -> Any:
        if self.final_regressor is not None:
            return seeded_clone(self.final_regressor, self.random_state)
        return TunedKernelRidge(
            self.C, gamma=self.gamma, cv=cv, scoring=self.scoring, verbose=self.verbose
        )

    def _predict(self, X: Array) -> Array:
        if self._guard_ is None:
            return self._unguarded(X)
        held, rise = self._guard_.hold(densify(X))
        return self._guard_.bound(self._unguarded(held)) + rise[:, 0]

    def _unguarded(self, X: Array) -> Array:
        return np.ravel(self.final_regressor_.predict(self.transfer_.transform(X)))
