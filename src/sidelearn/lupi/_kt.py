"""Knowledge transfer for classification."""

from typing import Any

import numpy as np

from sidelearn._base import ProbabilisticClassifier
from sidelearn._delegation import seeded_clone
from sidelearn._parameters import check_classifier, check_grid, check_unused
from sidelearn._targets import class_factors, encode_labels, loss_weights, read_labels
from sidelearn._typing import Array, ClassWeight, Data, Grid, Seed
from sidelearn.lupi._calibrated import fit_probabilistic, spread_columns
from sidelearn.lupi._rule import Rule, TrainingSet
from sidelearn.svm._tuned import TunedSVC


class TransferClassifier(ProbabilisticClassifier):
    """How KT and SKT read labels, and check the parameters of their classifier."""

    classifier: Any
    C: Grid
    gamma: Grid
    class_weight: ClassWeight

    def _read_target(
        self, y: Data, n_rows: int, sample_weight: Array | None
    ) -> tuple[Array, Array]:
        if self.classifier is not None:
            check_classifier(self.classifier, "classifier")
            check_unused(self, "classifier", ("C", "gamma"))
        check_grid(self.C, "C", 1)
        check_grid(self.gamma, "gamma", 1)
        self.classes_, codes = encode_labels(read_labels(y, n_rows))
        loss_weights(self.class_weight, self.classes_, codes, sample_weight)
        return self.classes_[codes], codes


class KTLUPIClassifier(TransferClassifier, Rule):
    """Knowledge transfer: classify on the features plus estimates of the privileged ones.

    Each privileged column is regressed on ``X``. The estimates, which new rows have too, are
    appended to ``X``, and the classifier learns from both. After Vapnik and Izmailov, "Knowledge
    Transfer in SVM and Neural Networks".

    Parameters
    ----------
    regressor : {"linear", "kernel_ridge", "drop"} or regressor, default="linear"
        The transfer: least squares, RBF kernel ridge tuned for each column, or any regressor.
        "drop" ignores ``X_priv``, which gives the baseline.
    classifier : classifier or None, default=None
        None is `TunedSVC`. One without ``predict_proba`` is Platt-scaled.
    C, gamma : float, sequence of float or None, default=None
        For the default classifier: a value, a grid to search, or None for a default grid.
    cv : int, splitter or list of (train, test), default=6
        The splits that tune and calibrate the classifier.
    scoring : str, scorer or None, default=None
        The metric that tunes the default classifier. None is accuracy.
    scale : bool, default=True
        Whether to standardise ``X`` and the estimates.
    priv_transformer : transformer or None, default=None
        Fitted to the training rows of ``X_priv``, for example to encode text.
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
        The standardisation of ``X``.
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

    def __init__(
        self,
        regressor: Any = "linear",
        *,
        classifier: Any = None,
        C: Grid = None,
        gamma: Grid = None,
        cv: Any = 6,
        scoring: Any = None,
        scale: bool = True,
        priv_transformer: Any = None,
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
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit_final(self, X: Array, data: TrainingSet) -> None:
        weights, class_weight = data.sample_weight, None
        if self.class_weight is not None:
            totals = np.bincount(data.strata, weights, len(self.classes_))
            factors = class_factors(self.class_weight, self.classes_, totals)
            class_weight = dict(zip(self.classes_.tolist(), factors.tolist(), strict=True))
        if self.classifier is None:
            classifier = TunedSVC(
                self.C,
                gamma=self.gamma,
                cv=data.cv,
                scoring=self.scoring,
                scale=False,
                class_weight=class_weight,
                n_jobs=self.n_jobs,
                random_state=self.random_state,
                verbose=self.verbose,
            )
        else:
            classifier = seeded_clone(self.classifier, self.random_state)
            if class_weight is not None:
                weights = factors[data.strata] * (1 if weights is None else weights)
        self.classifier_ = fit_probabilistic(classifier, X, data.y, weights, data.groups, data.cv)
        self.best_params_ = dict(getattr(self.classifier_, "best_params_", {}))

    def _proba(self, X: Array) -> Array:
        proba = self.classifier_.predict_proba(self._augment(X))
        return spread_columns(proba, self.classifier_, self.classes_)
