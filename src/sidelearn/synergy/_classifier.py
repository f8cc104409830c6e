"""Synergy for classification."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from sidelearn._checks.features import take_rows
from sidelearn._core.base import ProbabilisticClassifier, fresh_fit
from sidelearn._core.scoring import labeled_accuracy
from sidelearn._typing import Array, ClassWeight, Data, Seed
from sidelearn.synergy._blend import BUILT_IN, Blend
from sidelearn.synergy._extras import SynergyMixin, check_extras
from sidelearn.synergy._reading import read_new_table, read_tables


class SynergyClassifier(SynergyMixin, ProbabilisticClassifier):
    """A weighted blend of calibrated rules, from whatever data there is.

    Linear, kernel and tree members learn from ``X``. With ``X_priv``, knowledge transfer and the
    students of a privileged teacher join them; with unlabelled rows, T-ELM does. The weights come
    from rows whose label no stage saw. After Vapnik and Izmailov, "Synergy of Monotonic Rules".

    Tables may hold text, categories, booleans and gaps. It takes up to 50,000 labelled rows and
    100 classes, and learns from a sample of 3,000 unlabelled ones.

    Parameters
    ----------
    extra_estimators : list of (name, classifier) or None, default=None
        More members. Each gets the encoded ``X``, or the raw table if it has a
        ``ColumnTransformer``; and ``X_priv``, unlabelled rows, weights and groups if it takes them.
        A ``FrozenEstimator`` must have been fitted on other rows.
    cv : int, splitter, list of splits or None, default=None
        The splits of the labelled rows that weigh the members. None is five folds.
    unlabeled : "auto", None or label, default="auto"
        Missing values of ``y`` always mark unlabelled rows; this names one more marker. "auto"
        is -1, provided two other labels occur, and unless missing values occur beside it.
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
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
        """Encode the tables, fit every member that has its data, and weigh them.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Standard features, of labelled and unlabelled rows together.
        y : array-like of shape (n_samples,)
            Labels, with unlabelled rows missing or marked as ``unlabeled`` says.
        X_priv : table or array-like of shape (n_samples, n_privileged) or (n_samples,), optional
            Privileged features, row for row with ``X``. Any cell or row may be missing.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs each row's loss. A row of weight 0 is left out, and only predicted.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side of every inner split.

        Returns
        -------
        self
        """
        extras = check_extras(
            self.extra_estimators, True, [*BUILT_IN, *self.get_params(deep=False)]
        )
        raw, rows, self.encoder_ = read_tables(
            X,
            y,
            X_priv,
            target="labels",
            sample_weight=sample_weight,
            groups=groups,
            cv=self.cv,
            unlabeled=self.unlabeled,
            class_weight=self.class_weight,
        )
        self._record_inputs(raw)
        self._marker_ = rows.header.marker
        self._blend_ = Blend().fit(
            raw,
            rows,
            extras,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        self.estimators_ = self._blend_.members_
        self.weights_ = self._blend_.weights_
        self.held_out_scores_ = self._blend_.scores_

        y = rows.y.copy()
        unlabeled = np.flatnonzero(~rows.labeled)
        if len(unlabeled):
            y[unlabeled] = self._blend_.predict(
                take_rows(raw.X, unlabeled), rows.X[unlabeled]
            ).argmax(axis=1)
        self.transduction_ = self.classes_[y]
        return self

    def _map_proba(self, X: Data, convert: Callable[[Array], Array]) -> Array:
        table = read_new_table(self, X)
        return convert(self._blend_.predict(table, self.encoder_.transform(table)))

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the accuracy on the labelled rows, read as ``fit`` read them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to predict.
        y : array-like of shape (n_samples,)
            Their labels. Unlabelled rows are ignored.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the rows.

        Returns
        -------
        float
        """
        return labeled_accuracy(self.predict(X), y, sample_weight, self._marker_)
