"""Synergy for classification."""

from collections.abc import Callable
from typing import Any, Self

from sidelearn._core.base import ProbabilisticClassifier, fresh_fit
from sidelearn._data.targets import Classes
from sidelearn._learners.markers import check_minus_one
from sidelearn._typing import Array, ClassWeight, Data, Seed
from sidelearn.synergy._base import Synergy
from sidelearn.synergy._conformal import Sets, require_scores


class SynergyClassifier(Synergy, ProbabilisticClassifier):
    """A weighted blend of calibrated rules, from whatever data there is.

    Linear, kernel and tree members learn from ``X``. With ``X_priv``, knowledge transfer and the
    students of a privileged teacher join them; with unlabelled rows, T-ELM does. The weights come
    from rows whose label no stage saw. After Vapnik and Izmailov, "Synergy of Monotonic Rules".

    Tables may hold text, categories, dates and gaps. It takes up to 50,000 labelled rows and
    100 classes, and learns from a sample of 3,000 unlabelled ones.

    Parameters
    ----------
    extra_estimators : list of (name, classifier) or None, default=None
        More members. Each gets the encoded ``X``, or the raw table if it has a
        ``ColumnTransformer``; and ``X_priv``, unlabelled rows, weights and groups if it takes them.
        A ``FrozenEstimator`` must have been fitted on other rows.
    cv : int, splitter, list of splits or None, default=None
        The splits of the labelled rows that weigh the members. None is five folds, or three past
        2,500 labels.
    unlabeled : "auto", None or label, default="auto"
        Missing values of ``y`` always mark unlabelled rows; this names one more marker. "auto"
        is -1, unless the labels are -1 and 1, or missing or other negative ones occur. It is
        refused if ``X`` tells those rows apart as it would a class.
    class_weight : dict, "balanced" or None, default=None
        Weighs the members' losses, their calibration and their scores.
    n_jobs : int or None, default=None
        Members and splits fitted at once, through joblib.
    random_state : int, RandomState or None, default=None
        Seeds the forests, T-ELM, and any extra estimator that has no seed of its own.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    estimators_ : dict of str to estimator
        The members, fitted to all rows. They read ``encoder_.transform(X)``, and are uncalibrated.
    weights_ : dict of str to float
        Their weights, which are not negative and sum to 1.
    held_out_scores_ : dict of str to float
        Their negated Brier score on the held-out rows: higher is better.
    held_out_score_ : float
        The same for the blend, each row under weights that its own error did not help to choose.
    transduction_ : ndarray of shape (n_samples,)
        The given label of each labelled row, and the prediction for the others.
    encoder_ : transformer
        Turns ``X`` into numbers.

    Examples
    --------
    >>> import numpy as np
    >>> from sidelearn import SynergyClassifier
    >>> from sidelearn.datasets import make_diagonal
    >>> X, X_priv, y = make_diagonal(80, random_state=0)
    >>> few = np.where(np.arange(80) < 30, y, np.nan)
    >>> model = SynergyClassifier(random_state=0).fit(X, few, X_priv=X_priv)
    >>> model.predict([[0.5, 0.4], [-0.9, 0.1]])
    array([ 1., -1.])
    """

    def __init__(
        self,
        extra_estimators: Any = None,
        *,
        cv: Any = None,
        unlabeled: Any = "auto",
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.extra_estimators = extra_estimators
        self.cv = cv
        self.unlabeled = unlabeled
        self.class_weight = class_weight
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
        rows, proba = self._fit_blend(
            X,
            y,
            X_priv,
            Classes(allow_unlabeled=True, unlabeled=self.unlabeled),
            sample_weight=sample_weight,
            groups=groups,
            class_weight=self.class_weight,
        )
        check_minus_one(rows)
        codes = rows.y.copy()
        codes[~rows.labeled] = proba.argmax(axis=1)
        self.transduction_ = rows.by_given_row(self.classes_[codes])
        self._sets_ = Sets().fit(rows, self._blend_.tested_, self._blend_.answers_)
        return self

    def predict_set(self, X: Data, confidence_level: float = 0.9) -> Array:
        """Return for each row a set of classes that holds the true one with the given chance.

        It comes from the held-out probabilities of the fit, and always holds the likeliest class.
        The chance is an average over rows like the labelled ones; with ``groups``, over new groups.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        confidence_level : float, default=0.9
            Between 0 and 1. A level of 0.9 needs 9 labels or groups, and 0.99 needs 99.

        Returns
        -------
        ndarray of bool, of shape (n_samples, n_classes)
            Columns in the order of ``classes_``.
        """
        proba = self._answer(X)
        return require_scores(self, "_sets_", "predict_set").predict(proba, confidence_level)

    def _map_proba(self, X: Data, convert: Callable[[Array], Array]) -> Array:
        return convert(self._answer(X))
