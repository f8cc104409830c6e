"""Split knowledge transfer for regression."""

from typing import Any, Self

import numpy as np

from sidelearn._core.base import Regressor, fresh_fit
from sidelearn._data.targets import Values
from sidelearn._typing import Array, Data, Grid, Seed
from sidelearn.lupi._combiners import FOR_VALUES, check_combiner, combine_values
from sidelearn.lupi._folds import chosen_by_rule, fit_rules, score_transfers
from sidelearn.lupi._kt_regressor import KTLUPIRegressor
from sidelearn.lupi._rules import TransferMixin


class SKTLUPIRegressor(TransferMixin, Regressor):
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
        Any other, like a ``regressor``, learns its target standardised, unless ``scale=False``.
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
    folds_ : ndarray of shape (n_samples,)
        The fold of each training row; -1 for an unlabelled row, and for one of weight 0.
    best_params_ : dict of str to list
        What each rule's search chose.
    transfer_scores_ : dict of str to float
        R² of each privileged column, over the rows that each rule's transfer did not see.
    priv_feature_names_in_ : ndarray of str
        The columns of ``X_priv``: "priv0", "priv1" and so on where it has no names.
    priv_transformer_ : transformer or None
        The fitted ``priv_transformer``.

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

    _final_parameter = "final_regressor"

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
        check_combiner(self.combiner, FOR_VALUES)
        target = Values(allow_unlabeled=True)
        rows = self._read(X, y, X_priv, target, sample_weight=sample_weight, groups=groups)
        folds, self.estimators_ = fit_rules(self, KTLUPIRegressor, rows)
        self.best_params_ = chosen_by_rule(self.estimators_)
        self.transfer_scores_ = score_transfers(self.estimators_, rows, folds, self.transfer_on)
        self.folds_ = rows.by_given_row(folds)
        return self

    def _predict(self, X: Array) -> Array:
        predictions = np.stack([rule._predict(X) for rule in self.estimators_])
        return combine_values(predictions, self.combiner)
