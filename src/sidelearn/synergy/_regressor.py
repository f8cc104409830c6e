"""Synergy for regression."""

from typing import Any, Self

from sidelearn._checks.parameters import check_option
from sidelearn._core.base import Regressor, fresh_fit
from sidelearn._core.targets.amounts import Amounts
from sidelearn._typing import Array, Data, Seed
from sidelearn.synergy._base import Synergy


class SynergyRegressor(Synergy, Regressor):
    """A weighted blend of rules, from whatever data there is.

    Linear, kernel and tree members learn from ``X``. With ``X_priv``, knowledge transfer and the
    students of a privileged teacher join them; with unlabelled rows, T-ELM does. The weights come
    from rows whose label no stage saw. After Vapnik and Izmailov, "Synergy of Monotonic Rules".

    Tables may hold text, categories, booleans and gaps. It takes up to 50,000 labelled rows, and
    learns from a sample of 3,000 unlabelled ones.

    Parameters
    ----------
    extra_estimators : list of (name, regressor) or None, default=None
        More members. Each gets the encoded ``X``, or the raw table if it has a
        ``ColumnTransformer``; and ``X_priv``, unlabelled rows, weights and groups if it takes them.
        A ``FrozenEstimator`` must have been fitted on other rows.
    target : {"auto", "real", "positive", "count"}, default="auto"
        A "positive" target or a "count" gets more members, on a log scale, and no negative
        prediction. "auto" takes a target with no negative value that is skewed to the right for
        one of these: for a count if it has whole numbers that start below 100.
    cv : int, splitter, list of splits or None, default=None
        The splits of the labelled rows that weigh the members. None is five folds, or three past
        2,500 labels.
    n_jobs : int or None, default=None
        Members and splits fitted at once, through joblib.
    random_state : int, RandomState or None, default=None
        Seeds the forests, T-ELM, and any extra estimator that has no seed of its own.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    estimators_ : dict of str to estimator
        The members, fitted to all rows. They read ``encoder_.transform(X)``.
    weights_ : dict of str to float
        Their weights, which are not negative and sum to 1.
    held_out_scores_ : dict of str to float
        Their negated squared error on the held-out rows: higher is better.
    target_ : {"real", "positive", "count"}
        How ``y`` was read.
    transduction_ : ndarray of shape (n_samples,)
        The given target of each labelled row, and the prediction for the others.
    encoder_ : transformer
        Turns ``X`` into numbers.

    Examples
    --------
    >>> import numpy as np
    >>> from sidelearn import SynergyRegressor
    >>> from sidelearn.datasets import make_diagonal
    >>> X, X_priv, _ = make_diagonal(80, random_state=0)
    >>> few = np.where(np.arange(80) < 30, X.sum(axis=1), np.nan)
    >>> model = SynergyRegressor(random_state=0).fit(X, few, X_priv=X_priv)
    >>> model.predict([[0.5, 0.4]]).round(1)
    array([0.9])
    """

    def __init__(
        self,
        extra_estimators: Any = None,
        *,
        target: str = "auto",
        cv: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.extra_estimators = extra_estimators
        self.target = target
        self.cv = cv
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
        check_option(self.target, "target", ("auto", "real", "positive", "count"))
        target = Amounts(self.target)
        rows, answers = self._fit_blend(
            X, y, X_priv, target, sample_weight=sample_weight, groups=groups
        )
        self.target_ = target.kind
        self.transduction_ = rows.y.copy()
        self.transduction_[~rows.labeled] = answers[:, 0]
        return self

    def _check_and_predict(self, X: Data) -> Array:
        return self._answer(X)[:, 0]
