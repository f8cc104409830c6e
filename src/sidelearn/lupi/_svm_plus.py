"""SVM+: privileged features that explain the slack of a support vector machine.

An SVM gives each training row a free slack. SVM+ requires the slacks to be a smooth function of the
privileged features, the *correcting function* ``xi(x*) = <v, x*> + d``. With labels y of +1 and -1,
and inner products taken in the two kernels' feature spaces, the hinge form is::

    minimize    |w|² / 2 + priv_penalty |v|² / 2 + C sum_i xi(x*_i)
    subject to  y_i (<w, x_i> + b) >= 1 - xi(x*_i)  and  xi(x*_i) >= 0

The squared form has ``C sum_i xi(x*_i)² / 2`` as its loss, drops the last constraint, and also
penalises b and d. Prediction needs only w and b. The dual problems are solved in
`sidelearn._solvers.svm_plus`.
"""

from dataclasses import replace
from itertools import chain, groupby
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sidelearn._base.estimators import ProbabilisticClassifier, fresh_fit
from sidelearn._base.rows import Rows
from sidelearn._base.search import Search, list_candidates
from sidelearn._learners.kernel_ridge import rounded_kernel_ridge
from sidelearn._meta.transformers import transform_privileged
from sidelearn._runtime import parallel_map, require_memory
from sidelearn._solvers.arrays import class_scores, signed_targets
from sidelearn._solvers.kernels import LINEAR, expansion, gram, reference_gamma
from sidelearn._solvers.ridge import solve_exact
from sidelearn._solvers.scaling import fit_scaler
from sidelearn._solvers.svm_plus import held_out_decisions, solve_machines
from sidelearn._typing import Array, ClassWeight, Data, Grid, Scale, Seed, Splits
from sidelearn._validation import privileged
from sidelearn._validation.parameters import check_grid, check_option, resolve_scale
from sidelearn.lupi._base import PrivilegedMixin
from sidelearn.svm._tuned import default_grid, held_out_scores, setting_risks

_MAX_TUNING_ROWS = 600  # each candidate solves a problem of this size on each split

_MAX_KERNEL_RATIO = 1e9  # beyond, the kernel of X is lost in the rounding of P / priv_penalty


class SVMPlusClassifier(PrivilegedMixin, ProbabilisticClassifier):
    """SVM+: a support vector machine whose slacks are a function of the privileged features.

    The hinge form is from Vapnik and Vashist, "A New Learning Paradigm: Learning Using
    Privileged Information"; the squared form from Li, Dai, Tan, Xu and Van Gool, "Fast Algorithms
    for Linear and Kernel SVM+". Several classes are learned one against the rest.

    For ``C``, ``gamma``, ``priv_gamma`` and ``priv_penalty``, a number fixes the setting, a
    sequence is searched, and None lets the estimator choose. Past 600 rows the search runs on a
    stratified sample of that size.

    Parameters
    ----------
    C : float, sequence of float or None, default=None
        Penalty on the slacks.
    gamma : float, sequence of float or None, default=None
        RBF coefficient for ``X``. None takes the one that suits the plain SVM best.
    kernel : {"rbf", "linear"}, default="rbf"
        The kernel of ``X``.
    priv_kernel : {"rbf", "linear"}, default="rbf"
        The kernel of ``X_priv``.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        The form of the problem.
    priv_gamma : float, sequence of float or None, default=None
        RBF coefficient for ``X_priv``.
    priv_penalty : float, sequence of float or None, default=None
        Penalty on the correcting function's norm. 0 frees the slacks, which gives the plain SVM.
        The default grid includes it, since coarse privileged features can ruin SVM+.
    cv : int, splitter or list of splits, default=6
        A number gives stratified folds, which keep the copies of a row together.
    scoring : str, scorer or None, default=None
        The metric to maximise. None is accuracy, weighted by ``class_weight``. If all settings
        are None too, the choice is by the Brier score, as in `TunedSVC`.
    class_weight : dict, "balanced" or None, default=None
        Weighs the loss, the default score and the calibration.
    scale : {"auto", "robust"} or bool, default="auto"
        "robust" scales ``X`` and ``X_priv`` by quantiles, True standardises, and False leaves
        ``X`` as it is, and ``X_priv`` too if ``priv_gamma`` or ``priv_penalty`` is given. "auto" is
        "robust", or True where ``gamma`` is given.
    priv_transformer : transformer or None, default=None
        Fitted to the training rows of ``X_priv``, for example to encode text.
    keep_privileged : bool, default=False
        Whether to keep the rows of ``X_priv``, which `correcting_function` needs, and the exact
        solution, whose margins are a function of them. Giving ``priv_penalty`` also keeps the
        exact solution. Otherwise its difference from the plain SVM is rounded.
    n_jobs : int or None, default=None
        Pairs of kernel widths searched at once, through joblib.
    random_state : int, RandomState or None, default=None
        Seeds the sample that large data is tuned on.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    best_params_ : dict
        The chosen value of each setting that applies.
    cv_results_ : dict
        Scores by candidate, named as in ``GridSearchCV``, and ``mean_test_hinge``.
    support_ : ndarray of shape (n_support,)
        The training rows with a non-zero coefficient.
    support_vectors_ : ndarray of shape (n_support, n_features)
        Those rows, scaled.
    dual_coef_ : ndarray of shape (n_machines, n_support)
        Their coefficients: in the exact solution, multipliers times labels, at a margin of 1.
        Two classes have one machine.
    intercept_, dual_objective_ : ndarray of shape (n_machines,)
        Each machine's intercept, and the optimum of its dual problem.
    scaler_ : transformer
        The scaling of ``X``.
    priv_feature_names_in_ : ndarray of str
        The columns of ``X_priv``: "priv0", "priv1" and so on where it has no names.
    priv_transformer_ : transformer or None
        The fitted ``priv_transformer``.

    Examples
    --------
    >>> from sidelearn import SVMPlusClassifier
    >>> from sidelearn.datasets import make_diagonal
    >>> X, X_priv, y = make_diagonal(60, random_state=0)
    >>> model = SVMPlusClassifier(keep_privileged=True).fit(X, y, X_priv=X_priv)
    >>> model.predict([[0.5, 0.4], [-0.9, 0.1]])
    array([ 1, -1])
    >>> model.correcting_function(X_priv).shape
    (60,)
    """

    def __init__(
        self,
        C: Grid = None,
        *,
        gamma: Grid = None,
        kernel: Literal["rbf", "linear"] = "rbf",
        loss: Literal["squared_hinge", "hinge"] = "squared_hinge",
        priv_gamma: Grid = None,
        priv_kernel: Literal["rbf", "linear"] = "rbf",
        priv_penalty: Grid = None,
        cv: Any = 6,
        scoring: Any = None,
        scale: Scale = "auto",
        priv_transformer: Any = None,
        keep_privileged: bool = False,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.kernel = kernel
        self.loss = loss
        self.priv_gamma = priv_gamma
        self.priv_kernel = priv_kernel
        self.priv_penalty = priv_penalty
        self.cv = cv
        self.scoring = scoring
        self.scale = scale
        self.priv_transformer = priv_transformer
        self.keep_privileged = keep_privileged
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
        """Choose the settings, solve, and calibrate.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Standard features.
        y : array-like of shape (n_samples,)
            Target.
        X_priv : array-like of shape (n_samples, n_privileged) or (n_samples,), optional
            Privileged features, row for row with ``X``. A missing value takes its column's mean.
            Without them, fit warns and learns from ``X`` alone.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the loss, the score and the calibration.
        groups : array-like of shape (n_samples,), optional
            Rows of one group stay on one side of every inner split.
        """
        check_option(self.kernel, "kernel", ("rbf", "linear"))
        check_option(self.priv_kernel, "priv_kernel", ("rbf", "linear"))
        check_option(self.loss, "loss", ("hinge", "squared_hinge"))
        rows = self._read_rows(X, y, X_priv, sample_weight=sample_weight, groups=groups)
        used = np.flatnonzero(rows.weights)
        remedy = "Use KTLUPIClassifier, with classifier=ELMClassifier() for the most rows."
        require_memory(56 * len(used) ** 2, f"SVM+ on {len(used):,} rows", remedy)
        rows = self._scale(rows)

        search = Search.plan(rows, _MAX_TUNING_ROWS, self.scoring, self.random_state)
        settings = (self.C, self.gamma, self.priv_gamma, self.priv_penalty, self.scoring)
        is_default = all(setting is None for setting in settings)
        candidates = list_candidates(self._grids(search, is_default))
        held_out = score_candidates(self.loss, candidates, search, self.n_jobs, self.verbose)
        risks = self._risks(candidates, rows)
        best, self.cv_results_ = search.choose(candidates, held_out, is_default, risks)
        self.best_params_ = candidates[best]

        self._fit_machines(rows[used], used if rows.sources is None else rows.sources[used])
        self._platt_ = search.calibrate(held_out, best, self._scores(search.rows.X))
        if not self.keep_privileged:
            del self._priv_means_, self._priv_scaler_
        return self

    def _risks(self, candidates: list[dict[str, float]], rows: Rows) -> Array:
        """Return those of the plain SVM's settings. Tying the slacks is one risk more."""
        risks = setting_risks(candidates, rows, C=self.C, gamma=self.gamma, scoring=self.scoring)
        if self.priv_penalty is None and self.scoring is None:
            risks += [candidate.get("priv_penalty", 0) > 0 for candidate in candidates]
        return risks

    def _scale(self, rows: Rows) -> Rows:
        """Fit the scalers, and return the rows through them, with privileged gaps filled."""
        scale = resolve_scale(self.scale, self.gamma)
        priv_scale = scale is True or resolve_scale(self.scale, self.priv_gamma)
        if self.priv_gamma is None and self.priv_penalty is None:  # nothing refers to its units
            priv_scale = priv_scale or "robust"
        self.scaler_ = fit_scaler(scale, rows.X, rows.sample_weight, self.kernel)
        self._priv_means_ = privileged.measured_means(rows.X_priv, rows.sample_weight)
        priv = np.where(np.isnan(rows.X_priv), self._priv_means_, rows.X_priv)
        self._priv_scaler_ = fit_scaler(priv_scale, priv, rows.sample_weight, self.priv_kernel)
        priv = self._priv_scaler_.transform(priv)
        return replace(rows, X=self.scaler_.transform(rows.X), X_priv=priv)

    def _fit_machines(self, rows: Rows, positions: Array) -> None:
        """Solve at the chosen settings, for the rows of positive weight."""
        targets = signed_targets(rows.y, rows.n_classes)
        problem = Problem.of(self.best_params_)
        K, P = problem.kernels(rows)
        costs = problem.C * rows.weights
        machines = solve_machines(self.loss, K, P, targets, costs, problem.priv_penalty)
        if P is not None and not self.keep_privileged and self.priv_penalty is None:
            costs = self._best_plain_C() * rows.weights
            plain = solve_machines(self.loss, K, None, targets, costs, 0.0)
            machines = _round_machines(machines, plain, K, rows, problem.gamma)
        support = machines.coef.any(axis=0)
        self.support_ = positions[support]
        self.support_vectors_ = rows.X[support]
        self.dual_coef_ = machines.coef[:, support]
        self.intercept_ = machines.intercept
        self.dual_objective_ = machines.objective
        if not self.keep_privileged:
            return
        self._priv_centers_ = rows.X_priv
        self._priv_coef_ = machines.priv_coef
        self._priv_intercept_ = machines.priv_intercept
        if rows.has_privileged and P is None:
            # The slacks were free, so a correcting function is fitted to them by kernel ridge.
            slacks = np.maximum(1 - targets * self._scores(rows.X)[:, -targets.shape[1] :], 0)
            self._priv_intercept_ = slacks.mean(axis=0)
            slacks -= self._priv_intercept_
            P = gram(rows.X_priv, self.best_params_.get("priv_gamma", LINEAR), np.float64)
            self._priv_coef_ = solve_exact(P, slacks, np.ones(len(P)), np.ones(slacks.shape[1])).T

    def _best_plain_C(self) -> float:
        """Return the C of the search's best plain SVM, which is a candidate with free slacks."""
        names = ("mean_test_hinge", "rank_test_score", "param_priv_penalty")  # the last leads
        best = np.lexsort([self.cv_results_[name] for name in names])[0]
        return self.cv_results_["params"][best]["C"]

    def _grids(self, search: Search, by_brier: bool) -> dict[str, Array]:
        """Return the grid of each setting that applies. Defaults follow the kernels' scales."""
        priv = search.rows.X_priv
        Cs, gammas = default_grid(search.rows, self.kernel)
        priv_gamma = reference_gamma(priv)
        unit = 1.0 if self.kernel == "rbf" else reference_gamma(search.rows.X)
        unit /= 1.0 if self.priv_kernel == "rbf" else priv_gamma
        penalties = unit * np.array([0, 0.1, 1, 10, 100])
        grids = {"C": check_grid(self.C, "C", Cs[::2]), "gamma": check_grid(self.gamma, "gamma", 1)}
        widths = priv_gamma * np.array([0.25, 1, 4])
        grids["priv_gamma"] = check_grid(self.priv_gamma, "priv_gamma", widths)
        penalties = check_grid(self.priv_penalty, "priv_penalty", penalties, allow_zero=True)
        if priv.size:
            grids["priv_penalty"] = penalties
        if self.kernel == "linear":
            del grids["gamma"]
        elif self.gamma is None:
            plain = list_candidates({"C": Cs, "gamma": gammas})
            held_out = held_out_scores(search, Cs, gammas)
            best, _ = search.choose(plain, held_out, by_brier, self._risks(plain, search.rows))
            grids["gamma"] = np.array([plain[best]["gamma"]])
        if self.priv_kernel == "linear" or not priv.size:
            del grids["priv_gamma"]
        return grids

    def correcting_function(self, X_priv: Data) -> Array:
        """Return the slack that the model allows rows with these privileged features.

        It is about 0 for easy rows, and above 1 where a row may be misclassified. It needs a fit
        with ``keep_privileged=True``.

        Parameters
        ----------
        X_priv : array-like of shape (n_samples, n_privileged) or (n_samples,)
            Privileged features, in the form given to `fit`.

        Returns
        -------
        ndarray of shape (n_samples,), or (n_samples, n_classes) for several classes
        """
        check_is_fitted(self)
        if not hasattr(self, "_priv_centers_"):
            raise ValueError(
                "correcting_function needs the training rows of X_priv, which this model has not "
                "kept. Fit it with keep_privileged=True, and guard it as you would those rows."
            )
        table = privileged.as_table(X_priv)
        privileged.check_privileged_columns(table, self.priv_feature_names_in_.tolist())
        priv = transform_privileged(table, self.priv_transformer_)
        priv = self._priv_scaler_.transform(np.where(np.isnan(priv), self._priv_means_, priv))
        gamma = self.best_params_.get("priv_gamma", LINEAR)
        slack = expansion(priv, self._priv_centers_, gamma, self._priv_coef_.T)
        slack += self._priv_intercept_
        return slack[:, 0] if slack.shape[1] == 1 else slack

    def _scores(self, X: Array) -> Array:
        gamma = self.best_params_.get("gamma", LINEAR)
        decisions = expansion(X, self.support_vectors_, gamma, self.dual_coef_.T)
        return class_scores(decisions + self.intercept_)

    def _proba(self, X: Array) -> Array:
        return self._platt_.predict_proba(self._scores(self.scaler_.transform(X)))


class Problem(NamedTuple):
    """The settings that matter. Free slacks ignore ``priv_gamma``, so candidates can share one."""

    gamma: float
    priv_gamma: float
    priv_penalty: float
    C: float

    @classmethod
    def of(cls, settings: dict[str, float]) -> Self:
        penalty = settings.get("priv_penalty", 0.0)
        priv_gamma = settings.get("priv_gamma", LINEAR) if penalty else np.inf
        return cls(settings.get("gamma", LINEAR), priv_gamma, penalty, settings["C"])

    def kernels(self, rows: Rows) -> tuple[Array, Array | None]:
        """Return the kernel matrix of ``X``, and unless the slacks are free that of ``X_priv``."""
        P = gram(rows.X_priv, self.priv_gamma, np.float64) if self.priv_penalty else None
        if P is not None and not P.diagonal().max() / self.priv_penalty < _MAX_KERNEL_RATIO:
            raise ValueError(
                f"The kernel of X_priv reaches {P.diagonal().max():.2g}, which makes the problem "
                f"singular at priv_penalty={self.priv_penalty:.2g}. Use scale=True, or a larger "
                "priv_penalty."
            )
        return gram(rows.X, self.gamma), P


def _round_machines(machines: Any, plain: Any, K: Array, rows: Rows, gamma: float) -> Any:
    """Return the plain SVM's machines, plus a rounded fit to what SVM+ adds to their decisions.

    The margin of a support vector of SVM+ is 1 less the correcting function of its privileged
    values, so the exact decisions sort the rows by those values.
    """
    exact, known = (K @ m.coef.T + m.intercept for m in (machines, plain))
    slopes = (exact * known).sum(axis=0) / np.maximum((known**2).sum(axis=0), 1e-300)
    centers, added, offsets = rounded_kernel_ridge(rows, gamma, exact - slopes * known)
    coef = slopes[:, None] * plain.coef
    coef[:, centers] += added.T
    return machines._replace(coef=coef, intercept=slopes * plain.intercept + offsets)


def score_candidates(
    loss: str, candidates: list[dict[str, float]], search: Search, n_jobs: int | None, verbose: int
) -> list[Array]:
    """Return per split the (candidates, test rows, classes) scores."""
    problems = [Problem.of(candidate) for candidate in candidates]
    distinct = sorted(set(problems))
    batches = [list(batch) for _, batch in groupby(distinct, attrgetter("gamma", "priv_gamma"))]
    tasks = [(loss, batch, search.rows, search.splits) for batch in batches]
    results = parallel_map(_score_batch, tasks, n_jobs=n_jobs, verbose=verbose, label="Tuning")
    decisions = dict(zip(distinct, chain.from_iterable(results), strict=True))
    by_split = zip(*(decisions[problem] for problem in problems), strict=True)
    return [np.array([class_scores(values) for values in split]) for split in by_split]


def _score_batch(loss: str, batch: list[Problem], rows: Rows, splits: Splits) -> list[list[Array]]:
    """Return by problem and split the decision values, for problems that share kernels."""
    K, P = batch[0].kernels(rows)
    targets = signed_targets(rows.y, rows.n_classes)
    settings = [(problem.C, problem.priv_penalty) for problem in batch]
    if loss == "squared_hinge" and all(len(set(train)) == len(train) for train, _ in splits):
        return list(held_out_decisions(K, P, targets, rows.weights, settings, splits))
    decisions: list[list[Array]] = [[] for _ in batch]
    for train, test in splits:
        within = np.ix_(train, train)
        kernels = (K[within], None if P is None else P[within])
        across = K[np.ix_(test, train)].astype(np.float64)
        for found, (C, g) in zip(decisions, settings, strict=True):
            machines = solve_machines(loss, *kernels, targets[train], C * rows.weights[train], g)
            found.append(across @ machines.coef.T + machines.intercept)
    return decisions
