"""Synergy for regression."""

from typing import Any, Self

from sidelearn._core.base import Regressor, fresh_fit
from sidelearn._data.parameters import check_option
from sidelearn._data.targets import Amounts
from sidelearn._typing import Array, Data, Seed
from sidelearn.synergy._base import Synergy
from sidelearn.synergy._conformal import Intervals, require_scores


class SynergyRegressor(Synergy, Regressor):
    """A weighted blend of rules, from whatever data there is.

    Linear, kernel and tree members learn from ``X``. With ``X_priv``, knowledge transfer and the
    students of a privileged teacher join them; with unlabelled rows, T-ELM does. The weights come
    from rows whose label no stage saw. After Vapnik and Izmailov, "Synergy of Monotonic Rules".

    Tables may hold text, categories, dates and gaps. It takes up to 50,000 labelled rows, and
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
    held_out_score_ : float
        The same for the blend, each row under weights that its own error did not help to choose.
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
        completed = rows.y.copy()
        completed[~rows.labeled] = answers[:, 0]
        self.transduction_ = rows.by_given_row(completed)
        tested, held_out = rows[self._blend_.tested_], self._blend_.answers_[:, 0]
        self._intervals_ = Intervals().fit(tested, held_out, is_amount=target.kind != "real")
        return self

    def predict_interval(self, X: Data, confidence_level: float = 0.9) -> Array:
        """Return for each row an interval that holds its target with the given chance.

        It comes from the held-out errors of the fit, and is wider where those were larger and away
        from the labelled rows. The chance is an average over rows like the labelled ones; with
        ``groups``, over new groups.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        confidence_level : float, default=0.9
            Between 0 and 1. A level of 0.9 needs 9 labels or groups, and 0.99 needs 99.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and the upper ends. For a positive target or a count, none is negative.
        """
        table = self._check_table(X)
        intervals = require_scores(self, "_intervals_", "predict_interval")
        encoded, missing = self.encoder_.read(table)
        answers, deviations = self._impute_and_answer(table, encoded, missing)
        return intervals.predict(encoded, answers[:, 0], deviations[:, 0], confidence_level)

    def _check_and_predict(self, X: Data) -> Array:
        return self._answer(X)[:, 0]
