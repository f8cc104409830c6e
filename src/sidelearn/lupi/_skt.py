"""Split knowledge transfer for classification."""

from typing import Any

import numpy as np

from sidelearn._typing import Array, ClassWeight, Grid, Seed
from sidelearn.lupi._folds import FoldEnsemble
from sidelearn.lupi._kt import KTLUPIClassifier, TransferClassifier
from sidelearn.lupi._rule import TrainingSet
from sidelearn.lupi._synergy import FOR_PROBABILITIES, check_combiner, combine


class SKTLUPIClassifier(TransferClassifier, FoldEnsemble):
    """Split knowledge transfer: an ensemble of transfers that each learn from one fold.

    Rule k learns its transfer on fold k, and its classifier on the other folds, where the
    estimates are as imperfect as they will be on new rows. The rules' probabilities are then
    combined. After Gauraha, Söderdahl and Spjuth, "Split Knowledge Transfer in Learning Under
    Privileged Information Framework".

    Parameters
    ----------
    regressor, classifier, C, gamma, cv, scoring, scale, priv_transformer, class_weight
        As in `KTLUPIClassifier`, for every rule.
    n_folds : int, default=5
        Number of stratified folds, and of rules.
    transfer_on : {"fold", "rest"}, default="fold"
        "fold" follows the paper's text. "rest" follows its Algorithm 1, which learns the
        transfer from the same rows as the classifier.
    combiner : {"mean", "vote"} or callable, default="mean"
        Averages the probabilities or counts the votes. A callable maps a (rules, rows, classes)
        array to (rows, classes) values, which are rescaled to sum to 1.
    n_jobs : int or None, default=None
        Rules fitted at once, through joblib.
    random_state : int, RandomState or None, default=None
        Seeds the folds, and any regressor or classifier that has no seed of its own.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    estimators_ : list of KTLUPIClassifier
        The rules. Each predicts from raw ``X``, and gives 0 to a class that it never saw.
    folds_ : ndarray of shape (n_samples,)
        The fold of each training row; -1 for a row of weight 0.
    best_params_ : dict of str to list
        What each rule's search chose.
    priv_feature_names_in_, priv_transformer_
        As in `KTLUPIClassifier`.
    transfer_scores_ : dict of str to float
        R² of each privileged column, over the rows that each rule's transfer did not see.

    Examples
    --------
    >>> from sidelearn import SKTLUPIClassifier
    >>> from sidelearn.datasets import make_diagonal
    >>> X, X_priv, y = make_diagonal(60, random_state=0)
    >>> model = SKTLUPIClassifier(random_state=0).fit(X, y, X_priv=X_priv)
    >>> model.predict([[0.5, 0.4], [-0.9, 0.1]])
    array([ 1, -1])
    >>> len(model.estimators_)
    5
    """

    _rule_type = KTLUPIClassifier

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
        n_folds: int = 5,
        transfer_on: str = "fold",
        combiner: Any = "mean",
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
        self.n_folds = n_folds
        self.transfer_on = transfer_on
        self.combiner = combiner
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit_checked(self, data: TrainingSet) -> None:
        check_combiner(self.combiner, FOR_PROBABILITIES)
        super()._fit_checked(data)

    def _prefer(self, data: TrainingSet) -> str | None:
        # A large SVM spends its time in compiled code, and threads need no start-up or copies.
        compiled = self.classifier is None and self.regressor in ("linear", "drop")
        return "threads" if compiled and len(data.X) >= 1000 else None

    def _proba(self, X: Array) -> Array:
        return combine(np.stack([rule._proba(X) for rule in self.estimators_]), self.combiner)
