"""The two-stage classifier and regressor. `sidelearn.two_stage._base` has what they share."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from sidelearn._base import estimators as base
from sidelearn._base.rows import Rows
from sidelearn._meta.probabilities import own_cutoff
from sidelearn._typing import Array, Data, Seed
from sidelearn._validation import class_labels, labels
from sidelearn.synergy._synergy import SynergyClassifier, SynergyRegressor
from sidelearn.two_stage._base import TwoStage
from sidelearn.two_stage._decision import Decision, positive_code
from sidelearn.two_stage._priced_tests import Tests


class TwoStageClassifier(ClassifierMixin, TwoStage):
    """Classifies from ``X``, and says which tests are worth buying for each row.

    A row that comes with privileged values is predicted from both tables.

    Parameters
    ----------
    estimator : classifier or None, default=None
        The model of all stages: one of sidelearn's, a pipeline, a search, or any scikit-learn
        classifier. None is `SynergyClassifier`.
    tests : dict or None, default=None
        What can be bought, as in ``{"TSH": 22.78, "blood count": (7.18, ["white", "red"])}``: the
        price of a column of ``X_priv``, or a test's price and its columns. Each column must be in
        one test. None is a single test of all columns, named "X_priv".
    budget : float, default=0.2
        The mean cost of a row, as a share of the price of all tests. With a single test, that is
        the share of rows measured. It can be changed without a refit.
    cutoff : float or None, default=None
        For two classes, the probability of ``pos_label`` from which you act. It is what `predict`
        then decides by, and says that missing that class costs ``(1 - cutoff) / cutoff`` times as
        much as a false alarm. None is the estimator's own threshold, if it has one, and else
        predicts the likeliest class. A new cutoff needs a refit.
    pos_label : label or None, default=None
        The class on which you act. None is 1 or True; with other labels, a cutoff needs it.
    cv : int, splitter or list of splits, default=5
        The splits that give held-out predictions. A Synergy estimator of yours uses its own.
    n_jobs : int or None, default=None
        Splits, or the default estimator's members, fitted at once through joblib.
    random_state : int, RandomState or None, default=None
        Seeds whatever in the estimator has no seed of its own.
    verbose : int, default=0
        Whether to show a progress bar for the first stage, which takes most of the time.

    Attributes
    ----------
    first_stage_ : classifier
        Predicts from ``X`` alone; of a search, it is the best estimator.
    second_stage_ : classifier or None
        The estimator, or its last step, fitted to the encoded columns of ``X`` and all of
        ``X_priv``. It holds privileged values, so hand over only `without_second_stage`.
    second_weight_ : float
        Its share in the prediction of a row that has all tests, from 0 to 1.
    prices_ : dict
        Each test's price, by name.
    test_order_ : list
        The tests' names, in the order in which they are offered. Those after the fifth are bought
        together.
    priv_feature_names_in_ : ndarray of str
        The columns of ``X_priv``.
    classes_ : ndarray of shape (n_classes,)
        The labels.

    Examples
    --------
    >>> import numpy as np
    >>> from sidelearn import TwoStageClassifier
    >>> from sidelearn.datasets import load_breast_cancer_privileged
    >>> X, X_priv, y = load_breast_cancer_privileged()
    >>> model = TwoStageClassifier(random_state=0).fit(X[::4], y[::4], X_priv=X_priv[::4])
    >>> chosen = model.should_measure(X)
    >>> measured = np.where(chosen[:, None], X_priv, np.nan)
    >>> model.predict(X, X_priv=measured).shape
    (569,)
    """

    _default = SynergyClassifier
    score = TwoStage.score

    def __init__(
        self,
        estimator: Any = None,
        *,
        tests: Tests = None,
        budget: float = 0.2,
        cutoff: float | None = None,
        pos_label: Any = None,
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.tests = tests
        self.budget = budget
        self.cutoff = cutoff
        self.pos_label = pos_label
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def predict_proba(self, X: Data, *, X_priv: Data = None) -> Array:
        """Return each row's probability of each class, in the order of ``classes_``.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        X_priv : table or array-like of shape (n_samples, n_privileged), optional
            Their privileged features, row for row. Any cell or row may be missing.
        """
        return self._predictions(X, X_priv)

    def decision_function(self, X: Data, *, X_priv: Data = None) -> Array:
        """Return the logit of the second class less the cutoff's, or several log probabilities.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        X_priv : table or array-like of shape (n_samples, n_privileged), optional
            Their privileged features, row for row. Any cell or row may be missing.
        """
        decision = self._decision()
        logits = base.logit(self._predictions(X, X_priv))
        if decision.cutoff is None:
            return logits

        of_first, of_second = decision.costs(2)
        return logits + np.log(of_second / of_first)

    def predict(self, X: Data, *, X_priv: Data = None) -> Array:
        """Return each row's likeliest class; with a ``cutoff``, ``pos_label`` from that risk on.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        X_priv : table or array-like of shape (n_samples, n_privileged), optional
            Their privileged features, row for row. Any cell or row may be missing.
        """
        chosen = self._decision().choose(self._predictions(X, X_priv))
        return self.classes_[chosen]

    def _check_decision(self, rows: Rows) -> None:
        super()._check_decision(rows)
        positive_code(rows.classes, self.pos_label, self.cutoff)

    def _new_decision(self, rows: Rows) -> Decision:
        positive = positive_code(rows.classes, self.pos_label, self.cutoff)
        if self.cutoff is not None or rows.n_classes > 2:
            return Decision(classify=True, cutoff=self.cutoff, positive=positive)

        cutoff = own_cutoff(self.first_stage_, rows[rows.labeled].X)  # which is of the second class
        if cutoff is not None and positive == 0:
            cutoff = 1 - cutoff
        return Decision(classify=True, cutoff=cutoff, positive=positive)

    def _decision_settings(self) -> dict[str, Any]:
        return super()._decision_settings() | {"pos_label": self.pos_label}

    def _read_truth(self, y: Data, n_rows: int) -> tuple[Array, Array]:
        classes = self.classes_.tolist()
        given = class_labels.read_known_labels(y, n_rows, [*classes, self._marker_])
        labeled = ~class_labels.is_unlabeled(given, self._marker_)

        known = given[labeled].tolist()
        unknown = [label for label in known if label not in classes]
        if unknown:
            raise ValueError(f"y has {unknown[0]!r}, which fit did not see. Use only {classes}.")

        codes = np.full(n_rows, -1)
        codes[labeled] = [classes.index(label) for label in known]
        return codes, labeled


class TwoStageRegressor(RegressorMixin, TwoStage):
    """Predicts a number from ``X``, and says which tests are worth buying for each row.

    A row that comes with privileged values is predicted from both tables.

    Parameters
    ----------
    estimator : regressor or None, default=None
        The model of all stages: one of sidelearn's, a pipeline, a search, or any scikit-learn
        regressor. None is `SynergyRegressor`.
    tests : dict or None, default=None
        What can be bought, as in ``{"TSH": 22.78, "blood count": (7.18, ["white", "red"])}``: the
        price of a column of ``X_priv``, or a test's price and its columns. Each column must be in
        one test. None is a single test of all columns, named "X_priv".
    budget : float, default=0.2
        The mean cost of a row, as a share of the price of all tests. With a single test, that is
        the share of rows measured. It can be changed without a refit.
    cutoff : float or None, default=None
        The value above which you act. Rows are then ranked, and budgets scored, by wrong decisions.
        None ranks by the expected fall in squared error, which with few labels is seldom better
        than a random choice. A new cutoff needs a refit.
    cv : int, splitter or list of splits, default=5
        The splits that give held-out predictions. A Synergy estimator of yours uses its own.
    n_jobs : int or None, default=None
        Splits, or the default estimator's members, fitted at once through joblib.
    random_state : int, RandomState or None, default=None
        Seeds whatever in the estimator has no seed of its own.
    verbose : int, default=0
        Whether to show a progress bar for the first stage, which takes most of the time.

    Attributes
    ----------
    first_stage_ : regressor
        Predicts from ``X`` alone; of a search, it is the best estimator.
    second_stage_ : regressor or None
        The estimator, or its last step, fitted to the encoded columns of ``X`` and all of
        ``X_priv``. It holds privileged values, so hand over only `without_second_stage`.
    second_weight_ : float
        Its share in the prediction of a row that has all tests, from 0 to 1.
    prices_ : dict
        Each test's price, by name.
    test_order_ : list
        The tests' names, in the order in which they are offered. Those after the fifth are bought
        together.
    priv_feature_names_in_ : ndarray of str
        The columns of ``X_priv``.

    Examples
    --------
    >>> from sidelearn import TwoStageRegressor
    >>> from sidelearn.datasets import make_diagonal
    >>> X, X_priv, _ = make_diagonal(60, random_state=0)
    >>> model = TwoStageRegressor(cutoff=0, random_state=0)
    >>> model = model.fit(X[:, :1], X.sum(axis=1), X_priv=X_priv)
    >>> model.should_measure([[0.0], [0.95]])
    array([ True, False])
    """

    _default = SynergyRegressor
    score = TwoStage.score

    def __init__(
        self,
        estimator: Any = None,
        *,
        tests: Tests = None,
        budget: float = 0.2,
        cutoff: float | None = None,
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.tests = tests
        self.budget = budget
        self.cutoff = cutoff
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def predict(self, X: Data, *, X_priv: Data = None) -> Array:
        """Predict the target.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_samples, n_features)
            Rows to predict.
        X_priv : table or array-like of shape (n_samples, n_privileged), optional
            Their privileged features, row for row. Any cell or row may be missing.
        """
        return self._predictions(X, X_priv)[:, 0]

    def _new_decision(self, rows: Rows) -> Decision:
        return Decision(classify=False, cutoff=self.cutoff)

    def _read_truth(self, y: Data, n_rows: int) -> tuple[Array, Array]:
        values = labels.read_targets(y, n_rows, multi_output=False, allow_missing=True)
        return values, labels.has_target(values)
