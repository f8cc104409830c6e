"""Split knowledge transfer (SKT), for classification and regression.

In knowledge transfer (`sidelearn.lupi._kt`) the regressions Phi, from the standard features X to
the privileged ones X*, are fitted to the same rows as the final model. Their estimates are then
better on those rows than they will be on new ones, and the final model trusts them too much.
SKT gives the two steps different rows. It splits the training rows into K folds, and for each k::

    1. Phi_k   = regressions of X*[fold k] on X[fold k]
    2. X_bar_k = [X[other folds], Phi_k(X[other folds])]
    3. F_k     = classifier or regressor of y[other folds] on X_bar_k

The prediction for a new row x is the mean over k of ``F_k(x, Phi_k(x))``. For a classifier these
are probabilities.

See section 3 of Gauraha, Söderdahl and Spjuth, "Split Knowledge Transfer in Learning Under
Privileged Information Framework". Their Algorithm 1 differs from their text: it fits Phi_k to the
other folds too, which is ``transfer_on="rest"``. Averaging the rules follows Vapnik and Izmailov,
"Synergy of Monotonic Rules".
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import check_random_state

from sidelearn import _runtime
from sidelearn._base.estimators import ProbabilisticClassifier, Regressor, fresh_fit
from sidelearn._base.held_out import fold_groups
from sidelearn._base.rows import Rows
from sidelearn._solvers.arrays import or_ones, take
from sidelearn._splitting.splits import deal_folds, restrict_cv
from sidelearn._typing import Array, ClassWeight, Data, Grid, Scale, Seed
from sidelearn._validation.parameters import check_count, check_option, draw_seed
from sidelearn.lupi._kt import KTLUPIClassifier, KTLUPIRegressor, KTMixin
from sidelearn.lupi._transfer import by_name, column_r2

# From here an SVM spends its time in compiled code, and threads need no start-up or copies.
_MIN_ROWS_FOR_THREADS = 1000


class SKTMixin(KTMixin):
    """The SKT algorithm. Each of its rules is a fitted KT estimator.

    A subclass names that estimator in ``_rule_class``, and the choices of ``combiner`` in
    ``_combiners``.
    """

    _combiners: ClassVar[dict[str, Any]]
    combiner: Any
    transfer_on: str
    n_folds: int
    random_state: Seed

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
        """Learn a transfer and a final model for each fold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Standard features.
        y : array-like of shape (n_samples,)
            Target. A missing value marks an unlabelled row, from which the transfer learns, and
            a semi-supervised final model too.
        X_priv : array-like of shape (n_samples, n_privileged) or (n_samples,), optional
            Privileged features, row for row with ``X``. NaN means "not measured". Without
            them, fit warns and learns from ``X`` alone.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the rows in the transfer and in the final model.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side of every inner split.
        """
        _find_combiner(self.combiner, self._combiners)
        check_option(self.transfer_on, "transfer_on", ("fold", "rest"))
        X_priv = self._check_parameters(X_priv)
        rows = self._read_rows(X, y, X_priv, sample_weight=sample_weight, groups=groups)
        rng = check_random_state(self.random_state)
        folds = _assign_folds(rows, self.n_folds, rng)

        tasks = []
        tested = []
        for k, rule in enumerate(self._new_rules(rng)):
            fold = folds == k
            rest = (folds >= 0) & ~fold
            # The transfer learns from fold k, and is scored on the rest, from which the final
            # model learns. Rows in no fold have no label or no weight.
            transfer_rows, test_rows = (fold, rest) if self.transfer_on == "fold" else (rest, fold)
            # The transfer needs no labels, so it also learns from every unlabelled row.
            tasks.append((rule, rows, transfer_rows | ~rows.labeled, rest, test_rows))
            tested.append(np.flatnonzero(test_rows))
        self.estimators_ = self._fit_rules(tasks, len(rows))

        self.folds_ = rows.by_given_row(folds)
        chosen = [rule.best_params_ for rule in self.estimators_]
        self.best_params_ = {name: [c.get(name) for c in chosen] for name in max(chosen, key=len)}
        pairs = zip(self.estimators_, tested, strict=True)
        estimates = np.vstack([rule.transfer_.estimate(rows.X[test]) for rule, test in pairs])
        scores = column_r2(rows.X_priv, estimates, rows.sample_weight, np.concatenate(tested))
        self.transfer_scores_ = by_name(rows, scores)
        return self

    def _new_rules(self: Any, rng: np.random.RandomState) -> Iterator[Any]:
        """Yield an unfitted KT estimator for each fold, with our parameters and its own seed."""
        # Rules run n_workers at a time. Those of a last, incomplete round share the idle workers.
        n_workers = effective_n_jobs(self.n_jobs) if self.n_jobs else 1
        n_late = self.n_folds % n_workers
        for k in range(self.n_folds):
            n_jobs = 1 if k < self.n_folds - n_late else n_workers // n_late
            params = vars(self) | {"random_state": draw_seed(rng), "n_jobs": n_jobs, "verbose": 0}
            rule = self._rule_class()
            yield rule.set_params(**{name: params[name] for name in rule.get_params()})

    def _fit_rules(self: Any, tasks: list[Any], n_rows: int) -> list[Any]:
        """Run `_fit_rule` on each task: in threads, where the time is spent in compiled code."""
        is_svm = "classifier" in self._children and self.classifier is None
        is_compiled = is_svm and self.regressor in ("ridge", "linear", "drop")
        prefer = "threads" if is_compiled and n_rows >= _MIN_ROWS_FOR_THREADS else None
        options = self.n_jobs, self.verbose, "Folds"
        return _runtime.parallel_map(_fit_rule, tasks, *options, prefer=prefer)


def _fit_rule(
    rule: Any, rows: Rows, transfer_rows: Array, final_rows: Array, test_rows: Array
) -> Any:
    """Fit a KT estimator to rows that are already checked, so that it also predicts alone."""
    rule.set_params(cv=restrict_cv(rows.cv, np.flatnonzero(final_rows), len(rows)))
    rule._record_inputs(rows)
    rule._record_privileged(rows)
    rule._fit_rule(rows, transfer_rows, final_rows, test_rows)
    return rule


def _assign_folds(rows: Rows, n_folds: int, rng: np.random.RandomState) -> Array:
    """Return the fold of each row; -1 for a row of weight 0 or without a label."""
    check_count(n_folds, "n_folds", 2)
    used = np.flatnonzero(or_ones(rows.sample_weight, len(rows)) * rows.labeled)
    groups = take(rows.groups, used)
    count = len(used if groups is None else np.unique(groups))
    if n_folds > count:
        counted = "rows" if groups is None else "groups"
        raise ValueError(
            f"n_folds={n_folds} is more than the {count} {counted} (n_samples={len(used)}). "
            "Lower n_folds, or use KT, which has no folds."
        )
    folds = np.full(len(rows), -1)
    folds[used] = deal_folds(rows.strata[used], fold_groups(rows[used], n_folds), n_folds, rng)
    return folds


def _vote(probabilities: Array) -> Array:
    votes = probabilities.argmax(axis=2)[..., None] == np.arange(probabilities.shape[2])
    # The small term settles a tied vote by the evidence, not by the order of the labels.
    return votes.mean(axis=0) + 1e-12 * probabilities.mean(axis=0)


def _find_combiner(combiner: Any, named: dict[str, Any]) -> Any:
    if callable(combiner):
        return combiner
    check_option(combiner, "combiner, unless a callable,", named)
    return named[combiner]


def _combine(predictions: Array, combiner: Any, named: dict[str, Any]) -> Array:
    """Reduce the rules' predictions, which are stacked along the first axis, to one."""
    combined = np.asarray(_find_combiner(combiner, named)(predictions), float)
    if combined.shape != predictions.shape[1:]:
        raise ValueError(
            f"combiner returned shape {combined.shape}, not {predictions.shape[1:]}. Reduce over "
            "axis 0, as np.median(predictions, axis=0) does."
        )
    return combined


class SKTLUPIClassifier(SKTMixin, ProbabilisticClassifier):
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
        The metric that tunes the default classifier. None is as in `TunedSVC`: the Brier score,
        or accuracy, as in the papers, if ``C`` or ``gamma`` is given.
    scale : {"auto", "robust"} or bool, default="auto"
        "robust" scales ``X`` by quantiles, True standardises, and False changes
        nothing. "auto" is "robust", or True where ``gamma`` is given.
    guards : "auto" or bool, default="auto"
        False is exactly the paper: every estimate is appended as it is, scaled only as ``X`` is,
        and ``scale="auto"`` standardises. Each SVM is tuned as by ``GridSearchCV``. True has every
        guard. "auto" is False for ``regressor="linear"`` or ``"kernel_ridge"`` unless the
        scaling is robust, and else True.
    priv_transformer : transformer or None, default=None
        Fitted to the training rows of ``X_priv``, for example to encode text.
    unlabeled : "auto", None or label, default="auto"
        Missing values of ``y`` always mark unlabelled rows; this names one more marker, and None
        names none. "auto" names none either, but refuses a label that may be one, such as "NA",
        or -1 beside 0 and 1.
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

    _children = ("regressor", "classifier")
    _rule_class = KTLUPIClassifier
    _combiners: ClassVar = {"mean": partial(np.mean, axis=0), "vote": _vote}

    def __init__(
        self,
        regressor: Any = "ridge",
        *,
        classifier: Any = None,
        C: Grid = None,
        gamma: Grid = None,
        cv: Any = 6,
        scoring: Any = None,
        scale: Scale = "auto",
        guards: bool | Literal["auto"] = "auto",
        priv_transformer: Any = None,
        n_folds: int = 5,
        transfer_on: Literal["fold", "rest"] = "fold",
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
        self.guards = guards
        self.priv_transformer = priv_transformer
        self.n_folds = n_folds
        self.transfer_on = transfer_on
        self.combiner = combiner
        self.unlabeled = unlabeled
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _proba(self, X: Array) -> Array:
        by_rule = np.stack([rule._proba(X) for rule in self.estimators_])
        proba = _combine(by_rule, self.combiner, self._combiners)
        if not (np.isfinite(proba) & (proba >= 0)).all():
            raise ValueError("combiner gave negative or non-finite values. Return probabilities.")
        proba = np.where(proba.any(axis=1, keepdims=True), proba, 1.0)
        return proba / proba.sum(axis=1, keepdims=True)


class SKTLUPIRegressor(SKTMixin, Regressor):
    """Split knowledge transfer: an ensemble of transfers that each learn from one fold.

    Parameters
    ----------
    regressor : {"ridge", "linear", "kernel_ridge", "drop"} or regressor, default="ridge"
        The transfer: ridge or RBF kernel ridge tuned for each column, least squares ("linear"),
        or any regressor. A ``FrozenEstimator`` reads raw rows. "drop" ignores ``X_priv``, which
        gives the baseline.
    final_regressor : regressor or None, default=None
        None is RBF kernel ridge regression on the centred target, tuned by cross-validation.
        With default settings it averages the best model of each kernel width, by their errors.
        It is tuned on at most 1,000 rows, and past 2,000 is a Nyström approximation of that rank.
        Any other learns its target standardised, unless ``scale=False``.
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
    guards : "auto" or bool, default="auto"
        False is exactly the paper: every estimate is appended as it is, scaled only as ``X`` is,
        and ``scale="auto"`` standardises. True has every guard. "auto" is False for
        ``regressor="linear"`` or ``"kernel_ridge"`` unless the
        scaling is robust, and else True.
    priv_transformer : transformer or None, default=None
        Fitted to the training rows of ``X_priv``, for example to encode text.
    n_folds : int, default=5
        Number of folds, and of rules.
    transfer_on : {"fold", "rest"}, default="fold"
        "fold" follows the paper's text. "rest" follows its Algorithm 1, which learns the
        transfer from the same rows as the final regressor.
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

    _children = ("regressor", "final_regressor")
    _rule_class = KTLUPIRegressor
    _combiners: ClassVar = {"mean": partial(np.mean, axis=0), "median": partial(np.median, axis=0)}

    def __init__(
        self,
        regressor: Any = "ridge",
        *,
        final_regressor: Any = None,
        C: Grid = None,
        gamma: Grid = None,
        cv: Any = 6,
        scoring: Any = None,
        scale: Scale = "auto",
        guards: bool | Literal["auto"] = "auto",
        priv_transformer: Any = None,
        n_folds: int = 5,
        transfer_on: Literal["fold", "rest"] = "fold",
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
        self.guards = guards
        self.priv_transformer = priv_transformer
        self.n_folds = n_folds
        self.transfer_on = transfer_on
        self.combiner = combiner
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _predict(self, X: Array) -> Array:
        by_rule = np.stack([rule._predict(X) for rule in self.estimators_])
        return _combine(by_rule, self.combiner, self._combiners)
