"""Knowledge transfer for classification."""

from typing import Any, Self

import numpy as np

from sidelearn._core.base import ProbabilisticClassifier, fresh_fit
from sidelearn._core.children import fit_probabilistic
from sidelearn._core.search import HINGE
from sidelearn._data.parameters import seeded_clone
from sidelearn._data.rows import Rows
from sidelearn._data.targets import Classes
from sidelearn._solvers.arrays import spread_columns
from sidelearn._typing import Array, ClassWeight, Data, Grid, Seed
from sidelearn.lupi._rules import TransferMixin
from sidelearn.svm._tuned import TunedSVC


class KTLUPIClassifier(TransferMixin, ProbabilisticClassifier):
    """Knowledge transfer: classify on the features plus estimates of the privileged ones.

    Each privileged column is regressed on ``X``. The estimates, which new rows have too, are
    appended to ``X``, and the classifier learns from both. After Vapnik and Izmailov, "Knowledge
    Transfer in SVM and Neural Networks".

    Parameters
    ----------
    regressor : {"ridge", "linear", "kernel_ridge", "drop"} or regressor, default="ridge"
        The transfer: ridge or RBF kernel ridge tuned for each column, least squares ("linear"),
        or any regressor. A ``FrozenEstimator`` reads raw rows. "drop" ignores ``X_priv``, which
        gives the baseline.
    classifier : classifier or None, default=None
        None is `TunedSVC`. One without ``predict_proba`` is Platt-scaled.
    C : float, sequence of float or None, default=None
        The default classifier's penalty: a value, a grid to search, or None for a default grid.
    gamma : float, sequence of float or None, default=None
        Its kernel coefficient, likewise.
    cv : int, splitter or list of splits, default=6
        The splits that tune and calibrate the classifier.
    scoring : str, scorer or None, default=None
        The metric that tunes the default classifier. None is the hinge loss under robust
        scaling, and else accuracy, as in the papers.
    scale : {"auto", "robust"} or bool, default="auto"
        "robust" scales ``X`` by quantiles, True standardises, and False changes
        nothing. "auto" is "robust", or True where ``gamma`` is given.
    priv_transformer : transformer or None, default=None
        Fitted to the training rows of ``X_priv``, for example to encode text.
    unlabeled : "auto", None or label, default="auto"
        Missing values of ``y`` always mark unlabelled rows; this names one more marker. "auto"
        is -1, unless the labels are -1 and 1, or missing or other negative ones occur. It is
        refused if ``X`` tells those rows apart as it would a class.
    class_weight : dict, "balanced" or None, default=None
        Weighs the classifier's loss, default score and calibration.
    n_jobs : int or None, default=None
        Threads that tune the default classifier.
    random_state : int, RandomState or None, default=None
        Seeds any regressor or classifier that has no seed of its own.
    verbose : int, default=0
        Whether to show a progress bar while the default classifier is tuned.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    transfer_ : estimator
        Its ``estimators_`` are the fitted regressors, and ``columns_`` what each estimates.
    classifier_ : classifier
        Fitted to the augmented features.
    scaler_ : transformer
        The scaling of ``X``.
    best_params_ : dict
        What the classifier's search chose; empty if it has none.
    priv_feature_names_in_ : ndarray of str
        The columns of ``X_priv``: "priv0", "priv1" and so on where it has no names.
    priv_transformer_ : transformer or None
        The fitted ``priv_transformer``.
    transfer_scores_ : dict of str to float
        Held-out R² of each privileged column. Near 0 or below, ``X`` does not predict it.

    Examples
    --------
    >>> from sidelearn import KTLUPIClassifier
    >>> from sidelearn.datasets import make_diagonal
    >>> X, X_priv, y = make_diagonal(60, random_state=0)
    >>> model = KTLUPIClassifier().fit(X, y, X_priv=X_priv)
    >>> model.predict([[0.5, 0.4], [-0.9, 0.1]])
    array([ 1, -1])
    >>> round(model.transfer_scores_["priv0"], 2)
    1.0
    """

    _final_parameter = "classifier"

    def __init__(
        self,
        regressor: Any = "ridge",
        *,
        classifier: Any = None,
        C: Grid = None,
        gamma: Grid = None,
        cv: Any = 6,
        scoring: Any = None,
        scale: bool | str = "auto",
        priv_transformer: Any = None,
        unlabeled: Any = "auto",
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.regressor = regressor
        self.classifier = classifier
        self.C = C
        self.gamma = gamma
        self.cv = cv
        self.scoring = scoring
        self.scale = scale
        self.priv_transformer = priv_transformer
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
        target = Classes(allow_unlabeled=True, unlabeled=self.unlabeled)
        rows = self._read(
            X,
            y,
            X_priv,
            target,
            sample_weight=sample_weight,
            groups=groups,
            class_weight=self.class_weight,
        )
        self._fit_rule(rows, np.ones(len(rows), dtype=bool), rows.labeled)
        return self

    def _fit_rule(
        self, rows: Rows, transfer_rows: Array, final_rows: Array, test_rows: Array | None = None
    ) -> None:
        """Fit the transfer and the final model, each to its rows; see `Transfer.fit_augment`."""
        augmented = self._fit_transfer(rows, transfer_rows, final_rows, test_rows)
        self.classifier_ = self._fit_classifier(augmented.with_class_weight(self.class_weight))
        self.best_params_ = dict(getattr(self.classifier_, "best_params_", {}))

    def _fit_classifier(self, rows: Rows) -> Any:
        if self.classifier is not None:
            return fit_probabilistic(seeded_clone(self.classifier, self.random_state), rows)
        class_weight = None
        if rows.class_weights is not None:
            class_weight = dict(zip(self.classes_.tolist(), rows.class_weights, strict=True))
        svm = TunedSVC(
            self.C,
            gamma=self.gamma,
            cv=rows.cv,
            scoring=HINGE if self.scoring is None and self._has_own_defaults() else self.scoring,
            scale=False,
            class_weight=class_weight,
            n_jobs=self.n_jobs,
            random_state=self.random_state,
            verbose=self.verbose,
        )
        return fit_probabilistic(svm, rows.with_class_weight(None))

    def _proba(self, X: Array) -> Array:
        augmented = self.transfer_.transform(X)
        if type(self.classifier_) is TunedSVC and self.classifier is None:  # needs no second check
            proba = self.classifier_._proba(augmented)
            return spread_columns(proba, self.classifier_.classes_, self.classes_)
        return Classes(self.classes_).predictions_of(self.classifier_, augmented)
