"""Split knowledge transfer for classification.

Split knowledge transfer for regression.

The steps of split knowledge transfer. A rule is a KT classifier or regressor.

The synergy of several rules: one answer from theirs.

After Vapnik and Izmailov, "Synergy of Monotonic Rules".
"""

from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import check_random_state

from sidelearn._core.base import ProbabilisticClassifier, Regressor, fresh_fit
from sidelearn._data.held_out import fold_groups
from sidelearn._data.labels import or_ones, take
from sidelearn._data.parameters import check_count, check_option, draw_seed
from sidelearn._data.rows import Rows
from sidelearn._data.splits import deal_folds, restrict_cv
from sidelearn._data.targets import Classes, Values
from sidelearn._runtime import parallel_map
from sidelearn._typing import Array, ClassWeight, Data, Grid, Seed
from sidelearn.lupi._kt import KTLUPIClassifier, KTLUPIRegressor, TransferMixin
from sidelearn.lupi._transfer import by_name, pooled_r2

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


def _deal_folds(rows: Rows, n_folds: int, rng: np.random.RandomState) -> Array:
    """Return the fold of each row; -1 for a row of weight 0 or without a label."""
    check_count(n_folds, "n_folds", 2)
    used = np.flatnonzero(or_ones(rows.sample_weight, len(rows)) * rows.labeled)
    groups = take(rows.groups, used)
    count = len(used if groups is None else np.unique(groups))
    if n_folds > count:
        unit = "rows" if groups is None else "groups"
        raise ValueError(
            f"n_folds={n_folds} is more than the {count} {unit} (n_samples={len(used)}). "
            "Lower n_folds, or use KT, which has no folds."
        )
    folds = np.full(len(rows), -1)
    folds[used] = deal_folds(rows.strata[used], fold_groups(rows[used], n_folds), n_folds, rng)
    return folds


def _threads_by_rule(n_rules: int, n_jobs: int | None) -> list[int]:
    """Let the rules of a last, incomplete round share out the workers that would stand idle."""
    n_workers = effective_n_jobs(n_jobs) if n_jobs else 1
    n_late = n_rules % n_workers
    return [1] * (n_rules - n_late) + [n_workers // max(n_late, 1)] * n_late


def fit_rules(
    model: Any, kind: type, rows: Rows, prefer: str | None = None
) -> tuple[Array, list[Any]]:
    """Deal the folds of an SKT ``model``, and return them with a fitted KT ``kind`` for each."""
    check_option(model.transfer_on, "transfer_on", ("fold", "rest"))
    rng = check_random_state(model.random_state)
    folds = _deal_folds(rows, model.n_folds, rng)
    tasks = []
    for k, n_threads in enumerate(_threads_by_rule(model.n_folds, model.n_jobs)):
        own = {"random_state": draw_seed(rng), "n_jobs": n_threads, "verbose": 0}
        params = vars(model) | own
        rule = kind(**{name: params[name] for name in kind().get_params()})
        tasks.append((rule, rows, folds, k, model.transfer_on))
    options = {"n_jobs": model.n_jobs, "verbose": model.verbose, "prefer": prefer}
    return folds, parallel_map(_fit_on_fold, tasks, label="Folds", **options)


def _fit_on_fold(rule: Any, rows: Rows, folds: Array, k: int, transfer_on: str) -> Any:
    """Fit rule k, whose final model learns from the other folds."""
    rest = (folds != k) & (folds >= 0)
    unseen = _unseen_rows(folds, k, transfer_on)
    rule.set_params(cv=restrict_cv(rows.cv, np.flatnonzero(rest), len(rows)))
    rule._record_inputs(rows)
    rule._record_privileged(rows)
    rule._fit_rule(rows, ~unseen & ((folds >= 0) | ~rows.labeled), rest, unseen)
    return rule


def score_transfers(
    rules: list[Any], rows: Rows, folds: Array, transfer_on: str
) -> dict[str, float]:
    """Return each privileged column's R², over the rows that each rule's transfer did not see."""
    unseen = [np.flatnonzero(_unseen_rows(folds, k, transfer_on)) for k in range(len(rules))]
    held_out = (
        (test, rule.transfer_.estimate(rows.X[test]))
        for rule, test in zip(rules, unseen, strict=True)
    )
    return by_name(rows, pooled_r2(rows.X_priv, rows.sample_weight, held_out))


def _unseen_rows(folds: Array, k: int, transfer_on: str) -> Array:
    """Mark the labelled rows that the transfer of rule k does not learn from."""
    return ((folds == k) == (transfer_on == "rest")) & (folds >= 0)


def chosen_by_rule(rules: list[Any]) -> dict[str, list[Any]]:
    """Return for each setting the value that each rule's search chose."""
    chosen = [rule.best_params_ for rule in rules]
    return {name: [settings.get(name) for settings in chosen] for name in max(chosen, key=len)}


def _mean(probabilities: Array) -> Array:
    return probabilities.mean(axis=0)


def _vote(probabilities: Array) -> Array:
    votes = probabilities.argmax(axis=2)[..., None] == np.arange(probabilities.shape[2])
    # The small term settles a tied vote by the evidence, not by the order of the labels.
    return votes.mean(axis=0) + 1e-12 * _mean(probabilities)


FOR_PROBABILITIES = {"mean": _mean, "vote": _vote}
FOR_VALUES = {"mean": _mean, "median": lambda values: np.median(values, axis=0)}


def check_combiner(combiner: Any, named: dict[str, Any]) -> None:
    if not callable(combiner):
        check_option(combiner, "combiner, unless a callable,", named)


def combine_values(answers: Array, combiner: Any, named: dict[str, Any] = FOR_VALUES) -> Array:
    """Reduce the rules' answers, which are stacked along the first axis, to one."""
    check_combiner(combiner, named)
    combined = np.asarray((combiner if callable(combiner) else named[combiner])(answers), float)
    if combined.shape != answers.shape[1:]:
        raise ValueError(
            f"combiner returned shape {combined.shape}, not {answers.shape[1:]}. Reduce over "
            "axis 0, as np.median(answers, axis=0) does."
        )
    return combined


def combine(probabilities: Array, combiner: Any) -> Array:
    """Reduce a (rules, rows, classes) array to rows of probabilities that sum to 1."""
    combined = combine_values(probabilities, combiner, FOR_PROBABILITIES)
    if not (np.isfinite(combined) & (combined >= 0)).all():
        raise ValueError("combiner returned negative or non-finite values. Return probabilities.")
    combined = np.where(combined.any(axis=1, keepdims=True), combined, 1.0)
    return combined / combined.sum(axis=1, keepdims=True)
