"""SVM+: privileged features that explain the slack of a support vector machine."""

from itertools import groupby
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sidelearn._base import ProbabilisticClassifier, fresh_fit
from sidelearn._kernels import LINEAR, expansion, gram, reference_gamma
from sidelearn._parameters import check_grid, check_option
from sidelearn._platt import class_scores, signed_targets
from sidelearn._resources import interruptibly, parallel_map, require_memory
from sidelearn._scaling import Standardizer
from sidelearn._tuning import Search, list_candidates
from sidelearn._typing import Array, ClassWeight, Data, Grid, Seed
from sidelearn.lupi._privileged import PrivilegedEstimator, fill_missing, measured_means
from sidelearn.lupi._svm_plus_solver import SOLVERS, Machine
from sidelearn.svm._grid import default_grid, held_out_scores

_MAX_TUNING_ROWS = 600


class SVMPlusClassifier(ProbabilisticClassifier, PrivilegedEstimator):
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
    kernel, priv_kernel : {"rbf", "linear"}, default="rbf"
        The kernels of ``X`` and of ``X_priv``.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        The form of the problem.
    priv_gamma : float, sequence of float or None, default=None
        RBF coefficient for ``X_priv``.
    priv_penalty : float, sequence of float or None, default=None
        Penalty on the correcting function's norm. 0 frees the slacks, which gives the plain SVM.
        The default grid includes it, since coarse privileged features can ruin SVM+.
    cv, scoring, class_weight
        As in `TunedSVC`.
    scale : bool, default=True
        Whether to standardise ``X`` and ``X_priv``.
    priv_transformer : transformer or None, default=None
        Fitted to the training rows of ``X_priv``, for example to encode text.
    n_jobs : int or None, default=None
        Splits searched at once, through joblib.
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
        Scores by candidate, as in `TunedSVC`.
    support_ : ndarray of shape (n_support,)
        The training rows with a non-zero multiplier.
    support_vectors_ : ndarray of shape (n_support, n_features)
        Those rows, standardised.
    dual_coef_ : ndarray of shape (n_machines, n_support)
        Multipliers times labels, at a margin of 1. Two classes have one machine.
    intercept_, dual_objective_ : ndarray of shape (n_machines,)
        Each machine's intercept, and the optimum of its dual problem.
    priv_feature_names_in_, priv_transformer_, scaler_
        As in `KTLUPIClassifier`.

    Examples
    --------
    >>> from sidelearn import SVMPlusClassifier
    >>> from sidelearn.datasets import make_diagonal
    >>> X, X_priv, y = make_diagonal(60, random_state=0)
    >>> model = SVMPlusClassifier().fit(X, y, X_priv=X_priv)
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
        kernel: str = "rbf",
        loss: str = "squared_hinge",
        priv_gamma: Grid = None,
        priv_kernel: str = "rbf",
        priv_penalty: Grid = None,
        cv: Any = 6,
        scoring: Any = None,
        scale: bool = True,
        priv_transformer: Any = None,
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
        X, y, X_priv, sample_weight, groups
            As in `KTLUPIClassifier.fit`. A missing privileged value takes its column's mean.

        Returns
        -------
        self
        """
        check_option(self.kernel, "kernel", ("rbf", "linear"))
        check_option(self.priv_kernel, "priv_kernel", ("rbf", "linear"))
        check_option(self.loss, "loss", SOLVERS)
        check_option(self.scale, "scale", (True, False))
        rows = self._read_rows(X, y, sample_weight, groups)
        priv, _ = self._read_privileged(X_priv, X, y, len(rows.X))
        used = np.flatnonzero(rows.weights)
        require_memory(
            56 * len(used) ** 2,
            f"SVM+ on {len(used):,} rows",
            "Use KTLUPIClassifier, with classifier=ELMClassifier() for the most rows.",
        )
        self.scaler_ = Standardizer(self.scale).fit(rows.X, rows.sample_weight)
        rows = rows._replace(X=self.scaler_.transform(rows.X))
        self._priv_means_ = measured_means(priv, rows.sample_weight)
        priv = fill_missing(priv, self._priv_means_)
        self._priv_scaler_ = Standardizer(self.scale).fit(priv, rows.sample_weight)
        priv = self._priv_scaler_.transform(priv)

        search = Search.plan(self, rows, _MAX_TUNING_ROWS)
        candidates = list_candidates(self._grids(search, priv[search.rows]))
        tasks = [
            (self.loss, search, priv[search.rows], candidates, *split) for split in search.splits
        ]
        held_out = parallel_map(
            _held_out, tasks, n_jobs=self.n_jobs, verbose=self.verbose, label="Tuning"
        )
        best, self.cv_results_ = search.choose(candidates, held_out)
        self.best_params_ = candidates[best]

        targets = signed_targets(rows.codes[used], len(self.classes_))
        kernels = _kernels(rows.X[used], priv[used], self.best_params_)
        machines = _solve(self.loss, *kernels, targets, rows.weights[used], self.best_params_)
        support = machines.coef.any(axis=0)
        self.support_, self.support_vectors_ = used[support], rows.X[used[support]]
        self.dual_coef_, self.intercept_ = machines.coef[:, support], machines.intercept
        self.dual_objective_, self._priv_centers_ = machines.objective, priv[used]
        self._priv_coef_, self._priv_intercept_ = machines.priv_coef, machines.priv_intercept
        if priv.size and not self.best_params_["priv_penalty"]:
            self._describe_slacks(rows.X[used], targets, kernels[1])
        self._platt_ = search.calibrate(held_out, best, self._scores(search.X))
        return self

    def _describe_slacks(self, X: Array, targets: Array, P: Any) -> None:
        """Give free slacks a correcting function after the fact, by kernel ridge regression."""
        slacks = np.maximum(1 - targets * self._scores(X)[:, -targets.shape[1] :], 0)
        self._priv_intercept_ = slacks.mean(axis=0)
        system, centered = P + np.eye(len(P)), slacks - self._priv_intercept_
        self._priv_coef_ = interruptibly(lambda: np.linalg.solve(system, centered), len(P)).T

    def _grids(self, search: Search, priv: Array) -> dict[str, Array]:
        """Return the grid of each setting that applies. Defaults follow the kernels' scales."""
        Cs, gammas = default_grid(search.X, search.weights, self.kernel)
        grids = {
            "C": check_grid(self.C, "C", Cs[::2]),
            "gamma": check_grid(self.gamma, "gamma", 1),
            "priv_gamma": check_grid(
                self.priv_gamma, "priv_gamma", np.array([0.25, 1, 4]) * reference_gamma(priv)
            ),
        }
        unit = 1.0 if self.kernel == "rbf" else reference_gamma(search.X)
        unit /= 1.0 if self.priv_kernel == "rbf" else reference_gamma(priv)
        grids["priv_penalty"] = check_grid(
            self.priv_penalty,
            "priv_penalty",
            unit * np.array([0, 0.1, 1, 10, 100]),
            allow_zero=True,
        )
        if self.kernel == "linear":
            del grids["gamma"]
        elif self.gamma is None:
            plain = list_candidates({"C": Cs, "gamma": gammas})
            best, _ = search.choose(plain, held_out_scores(search, Cs, gammas))
            grids["gamma"] = np.array([plain[best]["gamma"]])
        if self.priv_kernel == "linear" or not priv.size:
            del grids["priv_gamma"]
        if not priv.size:
            del grids["priv_penalty"]
        return grids

    def correcting_function(self, X_priv: Data) -> Array:
        """Return the slack that the model allows rows with these privileged features.

        It is about 0 for easy rows, and above 1 where a row may be misclassified.

        Parameters
        ----------
        X_priv : array-like of shape (n_samples, n_privileged) or (n_samples,)
            Privileged features, in the form given to `fit`.

        Returns
        -------
        ndarray of shape (n_samples,), or (n_samples, n_classes) for several classes
        """
        check_is_fitted(self)
        priv = fill_missing(self._read_new_privileged(X_priv), self._priv_means_)
        gamma = self.best_params_.get("priv_gamma", LINEAR)
        slack = expansion(
            self._priv_scaler_.transform(priv), self._priv_centers_, gamma, self._priv_coef_.T
        )
        slack += self._priv_intercept_
        return slack[:, 0] if slack.shape[1] == 1 else slack

    def _scores(self, X: Array) -> Array:
        gamma = self.best_params_.get("gamma", LINEAR)
        return class_scores(
            expansion(X, self.support_vectors_, gamma, self.dual_coef_.T) + self.intercept_
        )

    def _proba(self, X: Array) -> Array:
        return self._platt_.predict_proba(self._scores(self.scaler_.transform(X)))


def _kernels(X: Array, priv: Array, settings: dict[str, float]) -> tuple[Array, Array | None]:
    P = gram(priv, settings.get("priv_gamma", LINEAR), np.float64) if priv.size else None
    return gram(X, settings.get("gamma", LINEAR)), P


def _solve(
    loss: str, K: Array, P: Array | None, targets: Array, weights: Array, settings: dict[str, float]
) -> Any:
    """Return a `Machine` whose fields are stacked over the target columns."""
    g = settings.get("priv_penalty", 0.0)
    machines = SOLVERS[loss](K, P if g else None, targets, settings["C"] * weights, g)
    return Machine._make(map(np.array, zip(*machines, strict=True)))


def _held_out(
    loss: str,
    search: Search,
    priv: Array,
    candidates: list[dict[str, float]],
    train: Array,
    test: Array,
) -> Array:
    """Return each candidate's class scores on one split."""

    def widths(k: int) -> tuple[float, float]:
        return candidates[k].get("gamma", LINEAR), candidates[k].get("priv_gamma", LINEAR)

    targets = signed_targets(search.codes[train], len(search.classes))
    scores = np.empty((len(candidates), len(test), len(search.classes)))
    for (gamma, _), group in groupby(sorted(range(len(candidates)), key=widths), widths):
        members = list(group)
        kernels = _kernels(search.X[train], priv[train], candidates[members[0]])
        for k in members:
            machines = _solve(loss, *kernels, targets, search.weights[train], candidates[k])
            decisions = expansion(search.X[test], search.X[train], gamma, machines.coef.T)
            scores[k] = class_scores(decisions + machines.intercept)
    return scores
