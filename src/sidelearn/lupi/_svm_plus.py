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
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sidelearn._base.estimators import PRIVILEGED_REQUESTED, ProbabilisticClassifier, fresh_fit
from sidelearn._base.rows import Rows
from sidelearn._base.scorers import Scoring, keep_user_table, warn_if_unweighted
from sidelearn._base.search import Search, Settings, list_candidates
from sidelearn._learners.kernel_ridge import rounded_kernel_ridge
from sidelearn._meta.transformers import transform_privileged
from sidelearn._runtime import require_memory
from sidelearn._solvers.arrays import class_scores, signed_targets
from sidelearn._solvers.kernels import LINEAR, expansion, gram, reference_gamma
from sidelearn._solvers.ridge import solve_exact
from sidelearn._solvers.scaling import fit_scaler
from sidelearn._solvers.svm_plus import solve_machines
from sidelearn._targets.classes import Classes
from sidelearn._typing import Array, ClassWeight, Data, Grid, Scale, Seed
from sidelearn._validation import privileged
from sidelearn._validation.features import check_new_rows
from sidelearn._validation.parameters import check_grid, check_option, resolve_scale
from sidelearn.lupi._base import SupportsFit, read_privileged_rows
from sidelearn.lupi._svm_plus_grid import Problem, refit_candidate, score_candidates
from sidelearn.svm._grid import default_grid, held_out_scores, refit_scores, setting_risks

_MAX_TUNING_ROWS = 600  # each candidate solves a problem of this size on each split
_BYTES_PER_KERNEL_CELL = 56  # for the two kernels, and the solver's copies of them

# The default grids, relative to the scales of the kernels.
_PRIV_GAMMAS = np.array([0.25, 1, 4])
_PRIV_PENALTIES = np.array([0, 0.1, 1, 10, 100])


class SVMPlusClassifier(ProbabilisticClassifier):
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

    __metadata_request__fit = PRIVILEGED_REQUESTED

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
        scoring: Scoring = None,
        scale: Scale = "auto",
        priv_transformer: SupportsFit | None = None,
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
        rows = self._check_input(X, y, X_priv, sample_weight=sample_weight, groups=groups)
        self._warn_if_missing(X_priv)

        check = partial(check_new_rows, self)
        rows, table = keep_user_table(rows, X, scoring=self.scoring, check=check)
        rows = self._fit_scalers(rows)

        search = Search.plan(
            rows,
            _MAX_TUNING_ROWS,
            scoring=self.scoring,
            random_state=self.random_state,
            table=table.followed_by(self.scaler_.transform),
        )
        warn_if_unweighted(self.scoring, sample_weight)
        candidates = list_candidates(self._grids(search))
        held_out = score_candidates(
            self.loss,
            candidates,
            search,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        best, self.cv_results_ = search.choose(
            candidates,
            held_out,
            by_brier=self._has_default_settings(),
            risks=self._risks(candidates, rows),
            refit=partial(refit_candidate, self.loss, candidates, search),
        )
        self.best_params_ = candidates[best]

        self._fit_machines(rows[rows.weights > 0])
        self._platt_ = search.calibrate(held_out, best, self._scores(search.rows.X))

        if not self.keep_privileged:
            del self._priv_means_, self._priv_scaler_
        return self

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
        X_priv = transform_privileged(table, self.priv_transformer_)
        X_priv = self._priv_scaler_.transform(self._impute(X_priv))

        gamma = self.best_params_.get("priv_gamma", LINEAR)
        slack = expansion(X_priv, self._priv_centers_, gamma, self._priv_coef_.T)
        slack += self._priv_intercept_
        if len(self.classes_) == 2:
            return slack[:, 0]
        return slack

    def _check_input(
        self,
        X: Data,
        y: Data,
        X_priv: Data,
        *,
        sample_weight: Data,
        groups: Data,
    ) -> Rows:
        check_option(self.kernel, "kernel", ("rbf", "linear"))
        check_option(self.priv_kernel, "priv_kernel", ("rbf", "linear"))
        check_option(self.loss, "loss", ("hinge", "squared_hinge"))

        rows = read_privileged_rows(
            X,
            y,
            X_priv,
            target=Classes(),
            sample_weight=sample_weight,
            groups=groups,
            cv=self.cv,
            class_weight=self.class_weight,
            priv_transformer=self.priv_transformer,
            random_state=self.random_state,
            parts={},
            allow_nan=False,
        )
        self._record_inputs(rows)
        self._record_privileged(rows)

        n_used = int(np.count_nonzero(rows.weights))
        require_memory(
            _BYTES_PER_KERNEL_CELL * n_used**2,
            f"SVM+ on {n_used:,} rows",
            "Use KTLUPIClassifier, with classifier=ELMClassifier() for the most rows.",
        )
        return rows

    def _fit_scalers(self, rows: Rows) -> Rows:
        """Return the scaled rows, with missing privileged values filled in."""
        weights = rows.sample_weight
        scale = resolve_scale(self.scale, self.gamma)
        self.scaler_ = fit_scaler(scale, rows.X, weights, self.kernel)

        self._priv_means_ = privileged.measured_means(rows.X_priv, weights)
        X_priv = self._impute(rows.X_priv)
        self._priv_scaler_ = fit_scaler(self._priv_scale(), X_priv, weights, self.priv_kernel)

        return replace(
            rows,
            X=self.scaler_.transform(rows.X),
            X_priv=self._priv_scaler_.transform(X_priv),
        )

    def _priv_scale(self) -> bool | Literal["robust"]:
        if resolve_scale(self.scale, self.gamma) is True:
            return True

        scale = resolve_scale(self.scale, self.priv_gamma)
        units_matter = self.priv_gamma is not None or self.priv_penalty is not None
        if scale or units_matter:
            return scale
        return "robust"

    def _impute(self, X_priv: Array) -> Array:
        return np.where(np.isnan(X_priv), self._priv_means_, X_priv)

    def _has_default_settings(self) -> bool:
        settings = (self.C, self.gamma, self.priv_gamma, self.priv_penalty, self.scoring)
        return all(setting is None for setting in settings)

    def _grids(self, search: Search) -> dict[str, Array]:
        """Return the grid of each setting that applies. Defaults follow the kernels' scales."""
        rows = search.rows
        default_Cs, default_gammas = default_grid(rows, self.kernel)
        priv_reference = reference_gamma(rows.X_priv)

        # A linear kernel has the size of 1 / gamma, and the penalty weighs one against the other.
        penalty_unit = 1.0
        if self.kernel == "linear":
            penalty_unit = reference_gamma(rows.X)
        if self.priv_kernel == "linear":
            penalty_unit /= priv_reference

        Cs = check_grid(self.C, "C", default_Cs[::2])
        gammas = check_grid(self.gamma, "gamma", 1)
        priv_gammas = check_grid(self.priv_gamma, "priv_gamma", priv_reference * _PRIV_GAMMAS)
        penalties = check_grid(
            self.priv_penalty,
            "priv_penalty",
            penalty_unit * _PRIV_PENALTIES,
            allow_zero=True,
        )

        grids = {"C": Cs}
        if self.kernel == "rbf":
            if self.gamma is None:
                gammas = np.array([self._best_plain_gamma(search, default_Cs, default_gammas)])
            grids["gamma"] = gammas
        if rows.has_privileged:
            if self.priv_kernel == "rbf":
                grids["priv_gamma"] = priv_gammas
            grids["priv_penalty"] = penalties
        return grids

    def _best_plain_gamma(self, search: Search, Cs: Array, gammas: Array) -> float:
        """Return the gamma that suits the plain SVM best, which is far quicker to search."""
        candidates = list_candidates({"C": Cs, "gamma": gammas})
        best, _ = search.choose(
            candidates,
            held_out_scores(search, Cs, gammas),
            by_brier=self._has_default_settings(),
            risks=self._risks(candidates, search.rows),
            refit=partial(refit_scores, search, candidates),
        )
        return candidates[best]["gamma"]

    def _risks(self, candidates: list[Settings], rows: Rows) -> Array:
        """Return those of the plain SVM's settings. Tying the slacks is one risk more."""
        risks = setting_risks(candidates, rows, C=self.C, gamma=self.gamma, scoring=self.scoring)
        if self.priv_penalty is None and self.scoring is None:
            penalties = np.array([candidate.get("priv_penalty", 0) for candidate in candidates])
            risks[penalties > 0] += 1
        return risks

    def _fit_machines(self, rows: Rows) -> None:
        """Solve at the chosen settings, for rows of positive weight."""
        problem = Problem.of(self.best_params_)
        targets = signed_targets(rows.y, rows.n_classes)
        K, P = problem.kernels(rows)
        costs = problem.C * rows.weights
        machines = solve_machines(self.loss, K, P, targets, costs, problem.priv_penalty)

        keeps_exact_solution = self.keep_privileged or self.priv_penalty is not None
        if P is not None and not keeps_exact_solution:
            plain_costs = self._best_plain_C() * rows.weights
            plain = solve_machines(self.loss, K, None, targets, plain_costs, 0.0)
            machines = _round_machines(machines, plain, K, rows, problem.gamma)

        assert rows.sources is not None
        is_support = machines.coef.any(axis=0)
        self.support_ = rows.sources[is_support]
        self.support_vectors_ = rows.X[is_support]
        self.dual_coef_ = machines.coef[:, is_support]
        self.intercept_ = machines.intercept
        self.dual_objective_ = machines.objective

        if self.keep_privileged:
            self._priv_centers_ = rows.X_priv
            self._priv_coef_ = machines.priv_coef
            self._priv_intercept_ = machines.priv_intercept
            if rows.has_privileged and P is None:
                self._fit_to_free_slacks(rows, targets)

    def _fit_to_free_slacks(self, rows: Rows, targets: Array) -> None:
        """Fit a correcting function to the slacks of the plain SVM, by kernel ridge."""
        slacks = np.maximum(1 - targets * self._decisions(rows.X), 0)
        self._priv_intercept_ = slacks.mean(axis=0)

        n_rows, n_machines = slacks.shape
        P = gram(rows.X_priv, self.best_params_.get("priv_gamma", LINEAR), np.float64)
        coef = solve_exact(P, slacks - self._priv_intercept_, np.ones(n_rows), np.ones(n_machines))
        self._priv_coef_ = coef.T

    def _best_plain_C(self) -> float:
        """Return the C of the search's best plain SVM, which is a candidate with free slacks."""
        results = self.cv_results_
        # The last key leads.
        keys = (
            results["mean_test_hinge"],
            results["rank_test_score"],
            results["param_priv_penalty"],
        )
        best = np.lexsort(keys)[0]
        return results["params"][best]["C"]

    def _decisions(self, X: Array) -> Array:
        """Return each machine's decision values for scaled rows."""
        gamma = self.best_params_.get("gamma", LINEAR)
        return expansion(X, self.support_vectors_, gamma, self.dual_coef_.T) + self.intercept_

    def _scores(self, X: Array) -> Array:
        return class_scores(self._decisions(X))

    def _proba(self, X: Array) -> Array:
        scores = self._scores(self.scaler_.transform(X))
        return self._platt_.predict_proba(scores)


def _round_machines(machines: Any, plain: Any, K: Array, rows: Rows, gamma: float) -> Any:
    """Return the plain SVM's machines, plus a rounded fit to what SVM+ adds to their decisions.

    The margin of a support vector of SVM+ is 1 less the correcting function of its privileged
    values, so the exact decisions sort the rows by those values.
    """
    exact = K @ machines.coef.T + machines.intercept
    known = K @ plain.coef.T + plain.intercept
    slopes = (exact * known).sum(axis=0) / np.maximum((known**2).sum(axis=0), 1e-300)

    centers, added, offsets = rounded_kernel_ridge(rows, gamma, exact - slopes * known)
    coef = slopes[:, None] * plain.coef
    coef[:, centers] += added.T
    return machines._replace(coef=coef, intercept=slopes * plain.intercept + offsets)
