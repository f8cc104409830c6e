"""Split knowledge transfer for regression."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_random_state

from sidelearn._checks.features import check_new_rows
from sidelearn._checks.parameters import check_option
from sidelearn._core.base import Estimator, PrivilegedMixin, fresh_fit, takes_only_X
from sidelearn._core.children import draw_seed
from sidelearn._core.scoring import labeled_r2
from sidelearn._runtime.parallel import parallel_map
from sidelearn._typing import Array, Data, Grid, Seed
from sidelearn.lupi._combiners import FOR_VALUES, check_combiner, combine_values
from sidelearn.lupi._folds import (
    chosen_by_rule,
    deal_rule_folds,
    fit_on_fold,
    mean_estimates,
    score_transfers,
)
from sidelearn.lupi._kt_regressor import KTLUPIRegressor
from sidelearn.lupi._options import drops_privileged, rule_allows_nan


class SKTLUPIRegressor(PrivilegedMixin, RegressorMixin, Estimator):
    """Split knowledge transfer: an ensemble of transfers that each learn from one fold.

    Parameters
    ----------
    regressor : {"ridge", "linear", "kernel_ridge", "drop"} or regressor, default="ridge"
        The transfer: ridge or RBF kernel ridge tuned for each column, least squares ("linear"),
        or any regressor. A ``FrozenEstimator`` reads raw rows. "drop" ignores ``X_priv``, which
        gives the baseline.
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
    scale : {"auto", "robust"} or bool, default="auto"
        "robust" scales ``X`` by quantiles, True standardises, and False changes
        nothing. "auto" is "robust", or True where ``gamma`` is given.
    priv_transformer : transformer or None, default=None
        Fitted to the training rows of ``X_priv``, for example to encode text.
    n_folds : int, default=5
        Number of folds, and of rules.
    transfer_on : {"fold", "rest"}, default="fold"
        "fold" follows the paper's text. "rest" follows its Algorithm 1, which learns the
        transfer from the same rows as the classifier.
    n_jobs : int or None, default=None
        Rules fitted at once, through joblib.
    random_state : int, RandomState or None, default=None
        Seeds the folds, and any regressor that has no seed of its own.
    verbose : int, default=0
        Whether to show a progress bar.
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
        """Deal the rows into folds, and fit a rule for each.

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
        check_option(self.transfer_on, "transfer_on", ("fold", "rest"))
        check_combiner(self.combiner, FOR_VALUES)
        rows = self._new_rule(self.random_state)._read(X, y, X_priv, sample_weight, groups)
        if not drops_privileged(self.regressor):
            self._warn_if_missing(X_priv)
        self._record_inputs(rows)
        self._record_privileged(rows)

        rng = check_random_state(self.random_state)
        self.folds_ = deal_rule_folds(rows, self.n_folds, rng)
        rules = [self._new_rule(draw_seed(rng)) for _ in range(self.n_folds)]
        self.estimators_ = parallel_map(
            fit_on_fold,
            [(rule, rows, self.folds_, k, self.transfer_on) for k, rule in enumerate(rules)],
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            label="Folds",
        )
        self.best_params_ = chosen_by_rule(self.estimators_)
        self.transfer_scores_ = score_transfers(
            self.estimators_, rows, self.folds_, self.transfer_on
        )
        return self

    def _new_rule(self, seed: Seed) -> KTLUPIRegressor:
        return KTLUPIRegressor(
            self.regressor,
            final_regressor=self.final_regressor,
            C=self.C,
            gamma=self.gamma,
            cv=self.cv,
            scoring=self.scoring,
            scale=self.scale,
            priv_transformer=self.priv_transformer,
            random_state=seed,
        )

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
            Columns in the order of ``transfer_scores_``. The rules are averaged. A column is
            NaN if no transfer had two measured values of it to learn from.
        """
        X = check_new_rows(self, X)
        return mean_estimates(self.estimators_, X)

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
        X = check_new_rows(self, X)
        predictions = np.stack([rule._predict(X) for rule in self.estimators_])
        return combine_values(predictions, self.combiner)
