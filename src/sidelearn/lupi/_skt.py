"""Split knowledge transfer for classification."""

from typing import Any, Self

import numpy as np

from sidelearn._core.base import ProbabilisticClassifier, fresh_fit
from sidelearn._data.targets import Classes
from sidelearn._typing import Array, ClassWeight, Data, Grid, Seed
from sidelearn.lupi._combiners import FOR_PROBABILITIES, check_combiner, combine
from sidelearn.lupi._folds import chosen_by_rule, fit_rules, score_transfers
from sidelearn.lupi._kt import KTLUPIClassifier
from sidelearn.lupi._rules import TransferMixin

# From here an SVM spends its time in compiled code, and threads need no start-up or copies.
_MIN_ROWS_FOR_THREADS = 1000


class SKTLUPIClassifier(TransferMixin, ProbabilisticClassifier):
    """Split knowledge transfer: an ensemble of transfers that each learn from one fold.

    Rule k learns its transfer on fold k, and its classifier on the other folds, where the
    estimates are as imperfect as they will be on new rows. The rules' probabilities are then
    combined. After Gauraha, Söderdahl and Spjuth, "Split Knowledge Transfer in Learning Under
    Privileged Information Framework".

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
        The fold of each training row; -1 for a row of weight 0, and for an unlabelled row, which
        every rule's transfer learns from.
    best_params_ : dict of str to list
        What each rule's search chose.
    priv_feature_names_in_ : ndarray of str
        The columns of ``X_priv``: "priv0", "priv1" and so on where it has no names.
    priv_transformer_ : transformer or None
        The fitted ``priv_transformer``.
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
        n_folds: int = 5,
        transfer_on: str = "fold",
        combiner: Any = "mean",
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
        self.n_folds = n_folds
        self.transfer_on = transfer_on
        self.combiner = combiner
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
        check_combiner(self.combiner, FOR_PROBABILITIES)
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
        folds, self.estimators_ = fit_rules(
            self, KTLUPIClassifier, rows, self._preferred_workers(len(rows))
        )
        self.best_params_ = chosen_by_rule(self.estimators_)
        self.transfer_scores_ = score_transfers(self.estimators_, rows, folds, self.transfer_on)
        self.folds_ = rows.by_given_row(folds)
        return self

    def _preferred_workers(self, n_rows: int) -> str | None:
        compiled = self.classifier is None and self.regressor in ("ridge", "linear", "drop")
        return "threads" if compiled and n_rows >= _MIN_ROWS_FOR_THREADS else None

    def _proba(self, X: Array) -> Array:
        return combine(np.stack([rule._proba(X) for rule in self.estimators_]), self.combiner)
