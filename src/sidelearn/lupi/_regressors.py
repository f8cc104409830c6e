"""Knowledge transfer and split knowledge transfer for regression."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from sidelearn._base import Estimator, takes_only_X
from sidelearn._delegation import fit_delegate, seeded_clone
from sidelearn._parameters import check_grid, check_regressor, check_unused
from sidelearn._targets import read_targets
from sidelearn._typing import Array, Data, Grid, Seed
from sidelearn._validation import check_new_rows
from sidelearn.lupi._folds import FoldEnsemble
from sidelearn.lupi._kernel_ridge import TunedKernelRidge
from sidelearn.lupi._rule import Rule, TrainingSet
from sidelearn.lupi._synergy import FOR_VALUES, check_combiner, combine_values


class TransferRegressor(RegressorMixin, Estimator):
    """How KT and SKT read targets, check the parameters of their final regressor, and predict."""

    final_regressor: Any
    C: Grid
    gamma: Grid

    def _read_target(
        self, y: Data, n_rows: int, sample_weight: Array | None
    ) -> tuple[Array, Array]:
        if self.final_regressor is not None:
            check_regressor(self.final_regressor, "final_regressor")
            check_unused(self, "final_regressor", ("C", "gamma"))
        check_grid(self.C, "C", 1)
        check_grid(self.gamma, "gamma", 1)
        return read_targets(y, n_rows), np.zeros(n_rows, dtype=int)

    def _predict(self, X: Array) -> Array:
        raise NotImplementedError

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


class KTLUPIRegressor(TransferRegressor, Rule):
    """Knowledge transfer: regress on the features plus estimates of the privileged ones.

    Parameters
    ----------
    regressor, scale, priv_transformer, random_state
        As in `KTLUPIClassifier`.
    final_regressor : regressor or None, default=None
        None is RBF kernel ridge regression on the centred target, tuned by cross-validation.
        It is tuned on at most 1,000 rows, and past 2,000 is a Nyström approximation of that rank.
    C, gamma : float, sequence of float or None, default=None
        Its inverse ridge and kernel coefficient: a value, a grid, or None for a default grid.
    cv : int, splitter or list of (train, test), default=6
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

    def __init__(
        self,
        regressor: Any = "linear",
        *,
        final_regressor: Any = None,
        C: Grid = None,
        gamma: Grid = None,
        cv: Any = 6,
        scoring: Any = None,
        scale: bool = True,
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

    def _fit_final(self, X: Array, data: TrainingSet) -> None:
        if self.final_regressor is None:
            model = TunedKernelRidge(
                self.C, gamma=self.gamma, cv=data.cv, scoring=self.scoring, verbose=self.verbose
            )
        else:
            model = seeded_clone(self.final_regressor, self.random_state)
        self.final_regressor_ = fit_delegate(model, X, data.y, data.sample_weight, data.groups)
        self.best_params_ = dict(getattr(model, "best_params_", {}))

    def _predict(self, X: Array) -> Array:
        return np.ravel(self.final_regressor_.predict(self._augment(X)))


class SKTLUPIRegressor(TransferRegressor, FoldEnsemble):
    """Split knowledge transfer: an ensemble of transfers that each learn from one fold.

    Parameters
    ----------
    regressor, final_regressor, C, gamma, cv, scoring, scale, priv_transformer
        As in `KTLUPIRegressor`, for every rule.
    n_folds, transfer_on, n_jobs, random_state, verbose
        As in `SKTLUPIClassifier`.
    combiner : {"mean", "median"} or callable, default="mean"
        Combines the rules' predictions. A callable maps a (rules, rows) array to (rows,).

    Attributes
    ----------
    estimators_ : list of KTLUPIRegressor
        The rules. Each predicts from raw ``X``.
    folds_, best_params_, transfer_scores_, priv_feature_names_in_, priv_transformer_
        As in `SKTLUPIClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> from sidelearn import SKTLUPIRegressor
    >>> from sidelearn.datasets import make_diagonal
    >>> X, X_priv, _ = make_diagonal(80, random_state=0)
    >>> model = SKTLUPIRegressor(random_state=0).fit(X, np.sin(3 * X_priv[:, 0]), X_priv=X_priv)
    >>> model.predict([[0.25, 0.25]]).round(1)
    array([1.])
    """

    _rule_type = KTLUPIRegressor

    def __init__(
        self,
        regressor: Any = "linear",
        *,
        final_regressor: Any = None,
        C: Grid = None,
        gamma: Grid = None,
        cv: Any = 6,
        scoring: Any = None,
        scale: bool = True,
        priv_transformer: Any = None,
        n_folds: int = 5,
        transfer_on: str = "fold",
        combiner: Any = "mean",
        n_jobs: int | None = None,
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
        self.n_folds = n_folds
        self.transfer_on = transfer_on
        self.combiner = combiner
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit_checked(self, data: TrainingSet) -> None:
        check_combiner(self.combiner, FOR_VALUES)
        super()._fit_checked(data)

    def _predict(self, X: Array) -> Array:
        return combine_values(
            np.stack([rule._predict(X) for rule in self.estimators_]), self.combiner
        )
