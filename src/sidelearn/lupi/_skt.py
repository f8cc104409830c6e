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

A *rule* is the pair (Phi_k, F_k), held in one KT estimator. The paper's symbols are::

    X*       X_priv
    K        n_folds
    A        regressor
    Phi_k    estimators_[k].transfer_
    X_bar_k  augmented, in `_fit_rule`
    F_k      estimators_[k].classifier_, or final_regressor_

The defaults are not the paper's. Its experiments have ``regressor="linear"`` or ``"kernel_ridge"``,
``guards=False``, ``C=2**np.arange(-5, 5.5, 0.5)`` and ``gamma=2**np.arange(-6, 6.5, 0.5)``.
"""

from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import Tags, check_random_state

from sidelearn._base.estimators import (
    PRIVILEGED_REQUESTED,
    Estimator,
    ProbabilisticClassifier,
    Regressor,
    fresh_fit,
    takes_only_X,
)
from sidelearn._base.held_out import fold_groups
from sidelearn._base.rows import Rows
from sidelearn._base.scorers import Scoring, UserTable, keep_user_table, warn_if_unweighted
from sidelearn._runtime import parallel_map
from sidelearn._solvers.arrays import or_ones
from sidelearn._splitting.splits import deal_folds, restrict_cv
from sidelearn._typing import Array, ClassWeight, Data, Grid, Scale, Seed
from sidelearn._validation.features import check_new_rows
from sidelearn._validation.parameters import check_count, check_option, draw_seed
from sidelearn._validation.privileged import Privileged
from sidelearn.lupi import _combiners
from sidelearn.lupi._base import SupportsFit
from sidelearn.lupi._combiners import Combiner
from sidelearn.lupi._kt import (
    BaseKT,
    KTLUPIClassifier,
    KTLUPIRegressor,
    by_column_name,
    split_off_privileged,
    takes_missing_values,
)
from sidelearn.lupi._regressors import RegressorName
from sidelearn.lupi._thresholds import apply_threshold, check_threshold, has_threshold
from sidelearn.lupi._transfer import RowRoles
from sidelearn.lupi._transfer_scores import column_r2

# From this many rows an SVM spends its time in compiled code. Threads need no start-up or copies.
_MIN_ROWS_FOR_THREADS = 1000


class BaseSKT(Estimator):
    """The SKT algorithm. Each of its rules is a KT estimator, of a class that a subclass names."""

    __metadata_request__fit = PRIVILEGED_REQUESTED
    _takes_unlabeled: ClassVar[bool] = True
    _rule_class: ClassVar[type[BaseKT]]

    regressor: RegressorName | SupportsFit
    scoring: Scoring
    n_folds: int
    transfer_on: Literal["fold", "rest"]
    n_jobs: int | None
    random_state: Seed
    verbose: int

    def _final_model(self) -> SupportsFit | None:
        """Return the user's final model, if there is one."""
        raise NotImplementedError

    def _check_combination(self) -> None:
        """Refuse parameters under which the rules' predictions cannot be combined."""
        raise NotImplementedError

    def _prefers_threads(self, n_rows: int) -> bool:
        """Tell whether the rules spend their time in compiled code."""
        return False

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
        # Check the input. `rows` holds X, y, X_priv, the weights and the groups, row for row.
        if self.regressor == "drop":
            X_priv = Privileged.WITHHELD  # as None, but without the warning
        rows = self._check_input(X, y, X_priv, sample_weight=sample_weight, groups=groups)
        self._warn_if_missing(X_priv)
        warn_if_unweighted(self.scoring, sample_weight)

        # Only a callable `scoring` reads this table: it gets X as the user passed it.
        check = partial(check_new_rows, self)
        rows, user_table = keep_user_table(rows, X, scoring=self.scoring, check=check)
        rows, X_priv = split_off_privileged(rows)

        # Partition the training set into K folds.
        rng = check_random_state(self.random_state)
        folds = _assign_folds(rows, self.n_folds, rng)
        self.folds_ = rows.by_given_row(folds)  # the checks may have dropped or repeated rows

        # For each fold k, learn Phi_k and F_k: see `_fit_rule`.
        rules = self._new_rules(rng)
        roles = [self._assign_roles(rule, rows, folds, k) for k, rule in enumerate(rules)]
        tasks = [
            (rule, rows, X_priv, role, user_table) for rule, role in zip(rules, roles, strict=True)
        ]

        prefer = None
        if self._prefers_threads(len(rows)):
            prefer = "threads"
        self.estimators_: list[Any] = parallel_map(
            _fit_rule,
            tasks,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            label="Folds",
            prefer=prefer,
        )

        self.best_params_ = _list_best_params(self.estimators_)
        self.transfer_scores_ = _score_transfers(self.estimators_, rows, X_priv, roles)
        return self

    @takes_only_X
    def predict_privileged(self, X: Data) -> Array:
        """Estimate the privileged features of new rows, in their own units.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Standard features.

        Returns
        -------
        ndarray of shape (n_samples, n_privileged)
            Columns in the order of ``transfer_scores_``. The rules are averaged. A column is NaN
            if no transfer had two measured values of it to learn from.
        """
        X = check_new_rows(self, X)
        transfers = [rule.transfer_ for rule in self.estimators_]

        # A column is averaged over the transfers that learned it.
        total = sum(np.where(t.learned_, t.estimate(X), 0) for t in transfers)
        counts = np.sum([t.learned_ for t in transfers], axis=0)
        return total / np.where(counts > 0, counts, np.nan)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = takes_missing_values(self.regressor, self._final_model())
        return tags

    def _check_input(
        self,
        X: Data,
        y: Data,
        X_priv: Data,
        *,
        sample_weight: Data,
        groups: Data,
    ) -> Rows:
        """Check our own parameters, and let a rule check the others and the data.

        This also sets ``n_features_in_``, ``classes_`` and the other attributes of the input.
        """
        self._check_combination()
        check_option(self.transfer_on, "transfer_on", ("fold", "rest"))
        check_count(self.n_folds, "n_folds", 2)

        rule = self._new_rule()
        rows = rule._check_input(X, y, X_priv, sample_weight=sample_weight, groups=groups)
        self._record_inputs(rows)
        self._record_privileged(rows)
        return rows

    def _assign_roles(self, rule: BaseKT, rows: Rows, folds: Array, k: int) -> RowRoles:
        """Return the rows from which Phi_k and F_k learn, and those on which Phi_k is scored."""
        fold = folds == k  # the paper's X_k
        rest = (folds >= 0) & ~fold  # its X_{-k}; a row of fold -1 has no label or no weight
        final = rule._final_mask(rows, rest)

        # The transfer needs no labels, so it also learns from every unlabelled row.
        if self.transfer_on == "fold":
            return RowRoles(transfer=fold | ~rows.labeled, final=final, test=rest)
        return RowRoles(transfer=rest | ~rows.labeled, final=final, test=fold)

    def _new_rule(self) -> BaseKT:
        """Return an unfitted KT estimator. Each of its parameters is ours of the same name."""
        rule = self._rule_class()
        shared = {name: getattr(self, name) for name in rule.get_params(deep=False)}
        return rule.set_params(**shared)

    def _new_rules(self, rng: np.random.RandomState) -> list[BaseKT]:
        """Return an unfitted rule for each fold, with its own seed and share of the workers."""
        rules = []
        for n_jobs in _share_workers(self.n_jobs, self.n_folds):
            rule = self._new_rule().set_params(random_state=draw_seed(rng), verbose=0)
            if "n_jobs" in rule.get_params(deep=False):
                rule.set_params(n_jobs=n_jobs)
            rules.append(rule)
        return rules


def _fit_rule(
    rule: BaseKT,
    rows: Rows,
    X_priv: Array,
    roles: RowRoles,
    user_table: UserTable,
) -> BaseKT:
    """Fit one rule: the body of the loop in the paper's Algorithm 1.

    These are the steps of `BaseKT.fit`, which cannot be called since it takes no ``roles``.
    """
    # 1. Fit Phi_k to fold k (or with transfer_on="rest" to the others), and get Phi_k(X_{-k}).
    estimates = rule._fit_transfer(rows, X_priv, roles)

    # 2. X_bar_k = [X_{-k}, Phi_k(X_{-k})]
    rest = rows[roles.final]
    augmented = rule.transfer_.append(rest.X, estimates)

    # 3. Fit F_k to X_bar_k and y_{-k}.
    rule._fit_final(augmented, rest, user_table)

    # The rule is a KT estimator in its own right, which predicts from raw X. If its cv is a list
    # of splits, they are renumbered for the labelled rows of its final model.
    rule._record_input_attributes(rows)
    labeled = np.flatnonzero(roles.final & rows.labeled)
    return rule.set_params(cv=restrict_cv(rows.cv, labeled, len(rows)))


def _assign_folds(rows: Rows, n_folds: int, rng: np.random.RandomState) -> Array:
    """Return the fold of each row; -1 for a row of weight 0 or without a label.

    The folds are shuffled and stratified, and keep a group, or duplicate rows, together.
    """
    has_weight = or_ones(rows.sample_weight, len(rows)) > 0
    in_a_fold = rows.labeled & has_weight
    usable = rows[in_a_fold]

    if usable.groups is None:
        count, unit = len(usable), "rows"
    else:
        count, unit = len(np.unique(usable.groups)), "groups"
    if n_folds > count:
        raise ValueError(
            f"n_folds={n_folds} is more than the {count} {unit} (n_samples={len(usable)}). "
            "Lower n_folds, or use KT, which has no folds."
        )

    folds = np.full(len(rows), -1)
    folds[in_a_fold] = deal_folds(usable.strata, fold_groups(usable, n_folds), n_folds, rng)
    return folds


def _share_workers(n_jobs: int | None, n_rules: int) -> list[int]:
    """Return each rule's own ``n_jobs``, so that no worker is idle while the last rules run.

    With 4 workers and 6 rules, the first four get one each, and the last two get two each.
    """
    shares = [1] * n_rules
    if n_jobs:
        n_workers = effective_n_jobs(n_jobs)
        n_left_over = n_rules % n_workers
        for k in range(n_rules - n_left_over, n_rules):
            shares[k] = n_workers // n_left_over
    return shares


def _list_best_params(rules: list[Any]) -> dict[str, list[Any]]:
    """Return what each rule chose; None for one that saw a single class, and chose nothing."""
    chosen = [rule.best_params_ for rule in rules]
    names = max(chosen, key=len)
    return {name: [params.get(name) for params in chosen] for name in names}


def _score_transfers(
    rules: list[Any],
    rows: Rows,
    X_priv: Array,
    roles: list[RowRoles],
) -> dict[str, float]:
    """Return each privileged column's R², over the test rows of all the transfers."""
    tests = []
    estimates = []
    for rule, role in zip(rules, roles, strict=True):
        assert role.test is not None
        test = np.flatnonzero(role.test)
        tests.append(test)
        estimates.append(rule.transfer_.estimate(rows.X[test]))

    r2 = column_r2(X_priv, np.vstack(estimates), rows.sample_weight, np.concatenate(tests))
    return by_column_name(rows, r2)


class SKTLUPIClassifier(BaseSKT, ProbabilisticClassifier):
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
        None is `TunedSVC`. One without ``predict_proba`` is Platt-scaled. The threshold of a
        ``FixedThresholdClassifier`` applies to the combined probabilities.
    C : float, sequence of float or None, default=None
        The default classifier's penalty: a value, a grid to search, or None for a default grid.
    gamma : float, sequence of float or None, default=None
        Its kernel coefficient, likewise.
    cv : int, splitter or list of splits, default=6
        The splits that tune and calibrate the classifier.
    scoring : str, scorer or None, default=None
        The metric that tunes the default classifier. None is as in `TunedSVC`: the Brier score,
        or accuracy, as in the papers, without guards or if ``C`` or ``gamma`` is given.
    scale : {"auto", "robust"} or bool, default="auto"
        "robust" scales ``X`` by quantiles, True standardises, and False changes
        nothing. "auto" is "robust", or True where ``gamma`` is given. It leaves wide rows of
        length 1, such as TF-IDF weights, as they are.
    guards : "auto" or bool, default="auto"
        Whether to add our safeguards to the published method. Chiefly, they weigh each estimate by
        how well ``X`` predicts its column, and how well that column predicts ``y``. With False,
        every estimate is appended as it is, scaled as ``X`` is, and ``scale="auto"`` standardises.
        Each SVM is then tuned as by ``GridSearchCV``, but the default grids are not the paper's.
        "auto" is True, except for ``regressor="linear"`` or ``"kernel_ridge"`` together with
        ``scale=True``, ``scale=False``, or ``scale="auto"`` and a given ``gamma``.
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
        "mean" averages the probabilities, which is the paper's synergy method, and "vote" counts
        the votes. A callable maps a (rules, rows, classes) array to (rows, classes) values, which
        are rescaled to sum to 1.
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

    _rule_class = KTLUPIClassifier

    def __init__(
        self,
        regressor: RegressorName | SupportsFit = "ridge",
        *,
        classifier: SupportsFit | None = None,
        C: Grid = None,
        gamma: Grid = None,
        cv: Any = 6,
        scoring: Scoring = None,
        scale: Scale = "auto",
        guards: bool | Literal["auto"] = "auto",
        priv_transformer: SupportsFit | None = None,
        n_folds: int = 5,
        transfer_on: Literal["fold", "rest"] = "fold",
        combiner: Literal["mean", "vote"] | Combiner = "mean",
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

    @takes_only_X
    def predict(self, X: Data) -> Array:
        """Return each row's most probable class, or the one that the classifier's threshold gives.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        if has_threshold(self.classifier):
            return apply_threshold(self.classifier, self.predict_proba(X), self.classes_)
        return super().predict(X)

    def _final_model(self) -> SupportsFit | None:
        return self.classifier

    def _check_combination(self) -> None:
        _combiners.find_combiner(self.combiner, _combiners.FOR_PROBABILITIES)
        check_threshold(self.classifier, "classifier")
        if self.combiner == "vote" and has_threshold(self.classifier):
            raise ValueError(
                'classifier has a threshold on probabilities, but combiner="vote" gives shares of '
                'votes. Use combiner="mean".'
            )

    def _prefers_threads(self, n_rows: int) -> bool:
        is_compiled = self.classifier is None and self.regressor in ("ridge", "linear", "drop")
        return is_compiled and n_rows >= _MIN_ROWS_FOR_THREADS

    def _proba(self, X: Array) -> Array:
        """Combine ``F_k(x, Phi_k(x))`` over k. The inherited methods that predict end here."""
        by_rule = np.stack([rule._proba(X) for rule in self.estimators_])
        return _combiners.combine_probabilities(by_rule, self.combiner)


class SKTLUPIRegressor(BaseSKT, Regressor):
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
        Whether to add our safeguards to the published method. Chiefly, they weigh each estimate by
        how well ``X`` predicts its column, and how well that column predicts ``y``. With False,
        every estimate is appended as it is, scaled as ``X`` is, and ``scale="auto"`` standardises.
        "auto" is True, except for ``regressor="linear"`` or ``"kernel_ridge"`` together with
        ``scale=True``, ``scale=False``, or ``scale="auto"`` and a given ``gamma``.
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

    _rule_class = KTLUPIRegressor

    def __init__(
        self,
        regressor: RegressorName | SupportsFit = "ridge",
        *,
        final_regressor: SupportsFit | None = None,
        C: Grid = None,
        gamma: Grid = None,
        cv: Any = 6,
        scoring: Scoring = None,
        scale: Scale = "auto",
        guards: bool | Literal["auto"] = "auto",
        priv_transformer: SupportsFit | None = None,
        n_folds: int = 5,
        transfer_on: Literal["fold", "rest"] = "fold",
        combiner: Literal["mean", "median"] | Combiner = "mean",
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

    def _final_model(self) -> SupportsFit | None:
        return self.final_regressor

    def _check_combination(self) -> None:
        _combiners.find_combiner(self.combiner, _combiners.FOR_VALUES)

    def _predict(self, X: Array) -> Array:
        by_rule = np.stack([rule._predict(X) for rule in self.estimators_])
        return _combiners.combine_values(by_rule, self.combiner)
